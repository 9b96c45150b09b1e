"""Judges a quantized or mixed-precision source layer by layer.

In such a model one value that rounds the other way spreads, so the outputs of two correct runtimes differ. Each layer
of the target is therefore run on the source's own inputs to it, and held to the precision of that layer.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array, Tensors
from ...formats.runner import Step, Trait
from ..matching.layouts import comparable, shaped_like
from ..metric.quantization import Tipped, eight_bit_step, grid_step, is_systematic, steps_apart
from ..metric.tensor_error import largest, mean_error
from ..models.model import ModelUnderTest
from ..models.sweep import sweep
from ..target_errors import error_at
from .faults import Suspect, describe_fault
from .locate import Finding, independent_groups, stretches
from .trace import Trace, compute_until_failure

_HALF_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}  # some ten units in the last place
_ONE_STEP = 1.05
_INT16_STEPS = 16  # a tanh or the like is then interpolated in a table: LiteRT's is up to 12 steps off
_TIE_WIDTH = 1e-6  # of the largest value: some units in the last place
_RUN_TIME_STEPS = 4  # where a layer quantizes inside, the rounding of many inputs adds up


class LowPrecision:
    """The layers of a source that compute in integers or in half precision."""

    def __init__(self, source: ModelUnderTest, inputs: Tensors) -> None:
        self._is_quantized = any(map(_quantizes, source.graph.steps))
        self._half = _half_tensors(source, inputs)
        self._tipped: dict[str, Tipped] = defaultdict(Tipped)
        self._grid = "a step of its quantization"

    def __bool__(self) -> bool:
        return self._is_quantized or bool(self._half)

    def explain(self, trace: Trace, failing: Sequence[str]) -> Finding:
        """Returns the first layer that is off by more than its precision, or else what is left of the errors."""
        left = 0.0
        for stretch in stretches(trace, trace.leading_to(failing)):
            results: dict[str, Array | None] = {}
            for group in independent_groups(trace, stretch):
                inputs = trace.case.inputs | _sources_inputs(trace, group)
                results |= dict.fromkeys(group) | compute_until_failure(trace.target, inputs, group)
            for tensor_id in filter(results.__contains__, stretch):
                actual, expected = results[tensor_id], trace.expected[tensor_id]
                error = math.inf if actual is None else trace.error_of(tensor_id, actual, expected)
                if error <= trace.tolerance:
                    left = max(left, error)
                    continue
                actual = None if actual is None else comparable(tensor_id, actual, expected)
                if actual is None or not self._is_rounding(trace, tensor_id, actual):
                    return self._describe(trace, Suspect(tensor_id, actual, expected, error, trace.case.inputs))
        precision = self._grid if self._is_quantized else "what half precision can hold"
        return Finding(
            errors=dict.fromkeys(failing, left),
            reason=f"on the source's own inputs to it, each layer agrees to within {precision}",
        )

    def _is_rounding(self, trace: Trace, tensor_id: str, actual: Array) -> bool:
        expected, steps = trace.expected[tensor_id], trace.source_subgraph(tensor_id)
        if actual.shape != expected.shape or expected.dtype.kind in "bOSU":
            return False
        is_degenerate = trace.case.is_degenerate  # one tie then repeats all over an image
        if half := [self._half[name] for step in steps for name in (*step.inputs, *step.outputs) if name in self._half]:
            return error_at(trace.target, tensor_id, actual, expected) <= max(half)
        if not self._is_quantized or _only_dequantizes(trace, tensor_id):
            return False
        both = [*steps, *trace.target_subgraph(tensor_id)]
        if expected.dtype.kind in "iu" and expected.dtype.itemsize > 2 and not any(map(_quantizes, steps[-1:])):
            return False  # indices
        if not any(map(_quantizes, both)):
            # A weight that lies on a tie of its own quantization may be a step off, which moves one channel a little.
            is_slight = steps_apart(actual, expected, eight_bit_step(expected)).max() <= _ONE_STEP
            is_rare = mean_error(actual, expected) <= trace.tolerance
            return any(step.has(Trait.WEIGHTED) for step in steps) and bool(is_slight) and is_rare
        if (step := grid_step(actual, expected)) is None:
            is_slight = steps_apart(actual, expected, eight_bit_step(expected)).max() <= _RUN_TIME_STEPS
            return bool(is_slight) and (is_degenerate or not is_systematic(actual, expected))
        apart = steps_apart(actual, expected, step)
        if expected.dtype == np.int16 and any(step.has(Trait.APPROXIMATED | Trait.SATURATES) for step in steps):
            self._grid = f"a step of its quantization, or {_INT16_STEPS} steps for a tanh or the like in 16 bits"
            return bool(apart.max() <= _INT16_STEPS)
        if not is_degenerate:
            self._tipped[tensor_id].add(apart, lambda: _is_tie(trace, tensor_id))
        return bool(apart.max() <= _ONE_STEP) and not self._tipped[tensor_id].is_too_many

    def _describe(self, trace: Trace, suspect: Suspect) -> Finding:
        fault, actual, expected = describe_fault(trace, suspect), suspect.actual, suspect.expected
        is_quantized = expected.dtype.kind in "iu" and any(map(_quantizes, trace.source_subgraph(suspect.tensor_id)))
        if is_quantized and actual is not None and actual.shape == expected.shape:
            apart = steps_apart(actual, expected, 1.0)
            how = f"{np.mean(apart > 0):.0%} of the values are off, by up to {apart.max():g} steps"
            fault = replace(fault, cause=f"{how}: a wrong scale or zero point")
        return Finding(fault)


def _quantizes(step: Step) -> bool:
    """Pooling over regions rounds coordinates, not values."""
    return step.has(Trait.QUANTIZES) and not step.has(Trait.POOLS_REGIONS)


def _is_tie(trace: Trace, tensor_id: str) -> Array | bool:
    """Tells which of the source's values the target would give, had a tie fallen the other way, as in x - 127.5."""
    target, rounding = trace.target, list(filter(_quantizes, trace.target_subgraph(tensor_id)))
    if not rounding or not rounding[-1].inputs:
        return False
    before, binding, expected = rounding[-1].inputs[0], target.bindings[tensor_id], trace.expected[tensor_id]
    feeds = target.feeds(trace.case.inputs | _sources_inputs(trace, [tensor_id]))
    real = target.fetch(feeds, [before])[before]
    if real.dtype.kind != "f":
        return False

    def agrees(nudge: float) -> Array:
        nudged = target.fetch(feeds | {before: (real + nudge).astype(real.dtype)}, [binding.tensor])[binding.tensor]
        return np.asarray(shaped_like(binding.to_source(nudged), expected) == expected)

    width = _TIE_WIDTH * largest(real)
    return agrees(-width) | agrees(width)


def _only_dequantizes(trace: Trace, tensor_id: str) -> bool:
    """True if one op makes floats of integers, which leaves nothing to round."""
    computing = [step for step in trace.source_subgraph(tensor_id) if not step.has(Trait.MOVES)]
    operands = [trace.zeros[earlier] for earlier in trace.before[tensor_id]] or trace.case.inputs.values()
    is_from_integers = all(value.dtype.kind in "iu" for value in operands)
    return len(computing) == 1 and is_from_integers and trace.zeros[tensor_id].dtype.kind == "f"


def _half_tensors(source: ModelUnderTest, inputs: Tensors) -> dict[str, float]:
    """Returns the tensors that are cast to half precision or computed from such, each with its tolerance."""
    casts = [name for step in source.graph.steps if step.has(Trait.CASTS) for name in step.outputs]
    values = sweep(source, inputs, casts)
    half = {name: limit for name, value in values if (limit := _HALF_TOLERANCES.get(value.dtype.name))}
    for step in source.graph.steps:
        if not step.has(Trait.CASTS) and (limits := [half[name] for name in step.inputs if name in half]):
            half |= dict.fromkeys(step.outputs, max(limits))
    return half


def _sources_inputs(trace: Trace, ids: Sequence[str]) -> dict[str, Array]:
    """Returns what the source computed these tensors from, in the target's shapes and types."""
    read = {earlier for tensor_id in ids for earlier in trace.before[tensor_id]}
    actual = {tensor_id: trace.actual[tensor_id] for tensor_id in trace.ids if tensor_id in read}
    return {
        tensor_id: np.asarray(shaped_like(trace.expected[tensor_id], value), value.dtype)
        for tensor_id, value in actual.items()
    }
