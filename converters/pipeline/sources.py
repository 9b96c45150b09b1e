"""Tells what a command was given as its source: files, or a model object."""

import os
from collections.abc import Iterable
from dataclasses import replace

from ..core.errors import InputError
from ..core.options import ModelLike, Options
from ..core.signature import Source
from ..formats.registry import FORMATS, identify


def identify_model(model: ModelLike, options: Options) -> tuple[Source, Options]:
    """Returns the source, and the options with the example inputs of a model object as plain data."""
    for known in FORMATS:
        if adopted := known.adopt(model, options.examples.data):
            source, data = adopted
            is_used = options.parity.verify or options.compression.precision == "fp16"
            return source, replace(options, examples=replace(options.examples, data=data if is_used else None))
    if not isinstance(model, os.PathLike | Iterable):
        raise InputError(f"A {type(model).__name__} is no model. Pass the paths of its files, or a torch.nn.Module.")
    return identify(model), options
