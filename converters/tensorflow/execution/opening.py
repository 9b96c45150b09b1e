"""One way in for every kind of file. Its arguments are plain data, so that they can be sent to another interpreter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .session import Executor
from .stored import Stored, load


def open_stored(kind: str, **where: Any) -> Stored:
    return _traced(**where) if kind == "keras" else load(kind=kind, **where)


def open_executor(rules: Mapping[str, Sequence[str]], kind: str, **where: Any) -> Any:
    if kind == "tflite":
        from .lite import LiteExecutor

        return LiteExecutor(rules=rules, **where)
    return Executor(open_stored(kind, **where), rules)


def _traced(path: str, suffix: str, version: str, trusted: bool, shapes: Mapping[str, Any]) -> Stored:
    from .keras_loading import import_keras, load_model
    from .keras_tracing import trace

    keras = import_keras(version)
    return trace(keras, load_model(keras, path, suffix, version, trusted), shapes).stored()
