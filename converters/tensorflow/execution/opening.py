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


def _traced(path: str, suffix: str, generation: int, trusted: bool, shapes: Mapping[str, Any]) -> Stored:
    from .keras_model import import_keras, load_model, trace

    keras = import_keras(generation)
    return trace(keras, load_model(keras, path, suffix, trusted), shapes).stored()
