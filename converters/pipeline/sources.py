"""Tells what a command was given as its source: files, or a model object."""

import os
from collections.abc import Iterable
from dataclasses import replace

from ..core.errors import InputError
from ..core.options import ModelLike, Options
from ..core.signature import Source
from ..formats.registry import FORMATS, format_of, identify
from ..weights.layouts import permutation
from .preparation import signature_of


def identify_model(model: ModelLike, options: Options) -> tuple[Source, Options]:
    """Returns the source, and the options with the example inputs of a model object as plain data."""
    for known in FORMATS:
        if adopted := known.adopt(model, options.examples.data):
            source, data = adopted
            is_example = source.in_memory is not None and source.in_memory.example is not None
            is_used = options.parity.verify or options.compression.precision == "fp16" or not is_example
            return source, replace(options, examples=replace(options.examples, data=data if is_used else None))
    if not isinstance(model, os.PathLike | Iterable):
        raise InputError(f"A {type(model).__name__} is no model. Pass the paths of its files, or a torch.nn.Module.")
    return identify(model), options


def sized_like(source: Source, other: Source, options: Options) -> Source:
    """Tells a model object, which declares no inputs, those of the model that it is to match.

    `options` are for reading the other model.
    """
    if source.in_memory is None:
        return source
    order, specs = permutation(format_of(other).image_layout, "NCHW"), []
    for spec in signature_of(other, replace(options, parity=replace(options.parity, verify=False))).inputs:
        dims = tuple(spec.dims[axis] for axis in order) if spec.dims and len(spec.dims) == len(order) else spec.dims
        specs.append(replace(spec, dims=dims))
    return replace(source, in_memory=replace(source.in_memory, like=tuple(specs)))
