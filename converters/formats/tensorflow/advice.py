"""Refusals that the user can lift, with the command that does so."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ...core.errors import Problem, UnsupportedError
from ...core.options import ReadOptions
from ...core.signature import Signature, Source


class NeedsChoice(UnsupportedError):
    """No other engine could do better: a shape, a flag or an output has to come from the user, or the graph change."""

    def __init__(
        self,
        message: str,
        settings: Mapping[str, Any],
        problems: Sequence[Problem] = (),
        signature: Signature | None = None,
    ) -> None:
        super().__init__(message, problems, signature)
        self.settings = settings
        """The options to add, by name. Sizes that the user must fill in are words."""


@contextmanager
def advising(source: Source, options: ReadOptions) -> Iterator[None]:
    """Ends the message of a refusal with the command to run instead."""
    try:
        yield
    except NeedsChoice as choice:
        if choice.settings:
            choice.args = (f"{source}: {choice}:\n  {_command(source, options, choice.settings)}",)
        raise


def _command(source: Source, options: ReadOptions, settings: Mapping[str, Any]) -> str:
    """The conversion of `source`, with `settings` on top of the options that select a part of it."""
    words = ["modelport", "convert", *map(str, source.paths), "-o", "model.onnx"]
    if (signature := settings.get("signature", options.signature)) != ReadOptions().signature:
        words += ["--signature", signature]
    if shapes := {**options.inputs, **settings.get("inputs", {})}:
        words += ["--inputs", ",".join(name + _spelled(shape) for name, shape in shapes.items())]
    if outputs := settings.get("outputs", options.outputs):
        words += ["--outputs", ",".join(outputs)]
    for name, value in {**options.set, **settings.get("set", {})}.items():
        words += ["--set", f"{name}={json.dumps(value, default=lambda array: array.tolist())}"]
    return shlex.join(words)


def _spelled(shape: Sequence[int | str] | None) -> str:
    return "" if shape is None else f"[{','.join(map(str, shape))}]"
