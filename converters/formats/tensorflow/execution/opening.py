"""One way in for every kind of file. Its arguments are plain data, so that they can be sent to another interpreter."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .nodes import CannotRun
from .session import Executor
from .stored import Stored, load


def open_stored(kind: str, **where: Any) -> Stored:
    return _traced(**where) if kind == "keras" else load(kind=kind, **where)


def open_executor(rules: Mapping[str, Sequence[str]], kind: str, **where: Any) -> Any:
    if kind == "tflite":
        from ...tflite.interpreter import LiteExecutor

        return LiteExecutor(rules=rules, **where)
    return Executor(open_stored(kind, **where), rules)


def _traced(
    path: str,
    suffix: str,
    version: str,
    trusted: bool,
    bytecode_for: str | None,
    assumed: Mapping[str, str],
    shapes: Mapping[str, Any],
) -> Stored:
    from ...keras.execution.loading import default_settings, import_keras, load_model
    from ...keras.execution.tracing import trace
    from ...keras.execution.versions import Version, as_saved

    python = sys.implementation.cache_tag
    if bytecode_for not in (None, python):
        raise CannotRun(f"a Lambda holds bytecode for {bytecode_for}, and this Python is {python}")
    keras, saved_by = import_keras(version), Version(version)
    with default_settings(keras):
        model = load_model(keras, path, suffix, saved_by, trusted)
        with as_saved(model, saved_by, assumed):
            return trace(keras, model, shapes).stored()
