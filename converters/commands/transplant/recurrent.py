"""Frameworks split a recurrent layer's weights in different ways: by direction, and a bias into halves."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ...core.arrays import LazyArray, derive
from ...weights import Weight
from ...weights.cells import Cell
from ...weights.collection import THEANO
from ...weights.conventions import with_gates
from ...weights.layouts import rearrange

_BACKWARD = re.compile(r"_reverse$|backward")
_IN_STATE_DICT = re.compile(r"(?P<kind>weight|bias)_(?P<side>ih|hh)(_l\d+(_reverse)?)?$")


def fit_recurrent(parts: Mapping[str, Weight], slot: Weight) -> tuple[LazyArray, list[str]]:
    """Returns the slot's tensor, and a description of each change that it took.

    `parts` are a layer's tensors of the slot's role. Raises ValueError if they do not make the slot's tensor.
    """
    is_bias = str(slot.role).endswith("_bias")
    full = "RBO" if is_bias else "ROI"
    expected = _expanded(slot, full).shape
    directions: dict[bool, list[LazyArray]] = {}
    for name in sorted(parts, key=lambda name: (bool(_BACKWARD.search(name)), "_hh" in name)):
        if parts[name].layout is None or parts[name].gates is None:
            raise ValueError("the order of its gates is unknown")
        regated = _expanded(with_gates(parts[name], str(slot.gates)), full)
        directions.setdefault(bool(_BACKWARD.search(name)), []).append(regated)
    if any(len(arrays) > 1 + is_bias for arrays in directions.values()):
        raise ValueError("they belong to several cells; give each tensor its layer under [rename] in the map")
    tensor = _joined([_joined(arrays, 1) for arrays in directions.values()], 0)
    if is_bias and tensor.shape[1] != expected[1]:
        tensor = _with_halves(tensor, expected[1])
    if tensor.shape != expected:
        raise ValueError(f"it makes {list(tensor.shape)} as {full}, but {list(expected)} is needed")
    source = next(iter(parts.values())).gates
    steps = [f"gates from {source} to {slot.gates}"] if source != slot.gates else []
    own = "".join(filter(full.__contains__, str(slot.layout)))
    tensor = rearrange(tensor, "".join(letter if letter in own else "1" for letter in full), own)
    return tensor.reshape(slot.shape).astype(slot.dtype), steps


def whole_of(name: str, slot: Weight, siblings: Collection[str]) -> tuple[Weight, tuple[int, ...]] | None:
    """A state dict has a slot for each direction and half. Returns one slot for all, and the index of this one."""
    if slot.gates is None or not (match := _IN_STATE_DICT.search(name)):
        return None
    directions, direction = 1 + any(map(_BACKWARD.search, siblings)), int(name.endswith("_reverse"))
    is_bias = match["kind"] == "bias"
    shape = (directions, 2, *slot.shape) if is_bias else (directions, *slot.shape)
    blank = LazyArray.of(np.broadcast_to(np.zeros((), slot.dtype), shape))
    whole = replace(slot, tensor=blank, layout="RBO" if is_bias else "ROI")
    return whole, (direction, int(match["side"] == "hh")) if is_bias else (direction,)


def check_cell(weight: Weight, cell: Cell, expected: Cell, framework: str | None) -> None:
    """Raises ValueError if the architecture's cell would compute something else with this weight than `cell` does."""
    if weight.role == "gru_bias" and framework in ("tensorflow", THEANO):  # Keras has two halves only with reset_after
        cell = replace(cell, linear_before_reset=int("B" in str(weight.layout)))
    if differences := cell.differences(expected):
        raise ValueError(f"{'; '.join(differences)}. No weights make up for that, so change the architecture")


def _expanded(weight: Weight, full: str) -> LazyArray:
    """With an axis of size one for each letter of `full` that it lacks."""
    layout = "".join(letter if letter in str(weight.layout) else "1" for letter in full)
    return weight.to_layout(layout, **({"B": 2} if "B" in layout else {})).tensor


def _joined(arrays: list[LazyArray], axis: int) -> LazyArray:
    if len({array.shape for array in arrays}) > 1:
        raise ValueError("their shapes differ")
    shape = [size * len(arrays) if index == axis else size for index, size in enumerate(arrays[0].shape)]
    return derive(lambda *values: np.concatenate(values, axis), *arrays, shape=shape)


def _with_halves(bias: LazyArray, halves: int) -> LazyArray:
    """An LSTM adds the two halves; where a source has only one, the recurrent half is zero."""
    shape = (bias.shape[0], halves, bias.shape[2])
    if halves == 1:
        return derive(lambda values: values.sum(1, keepdims=True), bias, shape=shape)
    return derive(lambda values: np.pad(values, [(0, 0), (0, 1), (0, 0)]), bias, shape=shape)
