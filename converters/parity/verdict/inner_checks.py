"""Chooses inner tensors to compare along with the outputs, since a saturated softmax would hide their errors."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...core.errors import RejectedInputs, listed
from ..case import Case
from ..inputs.values import NOISE
from ..matching.pairs import Matched
from ..models.model import ModelUnderTest
from ..tensor_ids import INNER, OUT, name_of
from .error_stats import ErrorStats


def inner_checks(source: ModelUnderTest, target: ModelUnderTest) -> dict[str, list[str]]:
    """Returns, for each output, the inner tensors that are compared along with it."""
    return {output: _inner_checks_of(source, target, output) for output in source.ids(OUT)}


def injected_cases(
    matched: Matched, checks: Mapping[str, Sequence[str]], base: Case, stats: ErrorStats
) -> Iterator[Case]:
    """Yields cases with noise in place of the inner tensors of a constant output, to try the layers after them."""
    random = np.random.default_rng(0)
    for output, inner in checks.items():
        if stats.varies(output) or not (earliest := _earliest(matched.source, inner)):
            continue
        noise = {
            tensor_id: NOISE.draw(random, value.shape).astype(value.dtype)
            for tensor_id, value in matched.target.compute(base.inputs, earliest).items()
            if value.dtype.kind == "f" and value.shape == base.expected[tensor_id].shape and stats.varies(tensor_id)
        }
        if not noise:
            continue
        try:
            expected = matched.source.compute(base.inputs | noise, [output])
        except RejectedInputs:
            continue
        yield Case(f"noise in place of {listed(map(name_of, noise), 3)}", base.inputs | noise, expected)


def _earliest(source: ModelUnderTest, inner: Sequence[str]) -> list[str]:
    """Returns those of the inner tensors that are not computed from another."""
    ids = source.ids_by_tensor(inner)
    return [tensor_id for tensor, tensor_id in ids.items() if not source.graph.nearest(tensor, ids)]


def hidden_ids(model: ModelUnderTest, output: str) -> list[str]:
    """Returns the inner tensors whose errors this output may hide."""
    ids = model.ids_by_tensor(model.ids(INNER))
    return [ids[name] for name in model.graph.hidden_by(model.bindings[output].tensor, ids)]


def _inner_checks_of(source: ModelUnderTest, target: ModelUnderTest, output: str) -> list[str]:
    in_source, in_target = set(hidden_ids(source, output)), set(hidden_ids(target, output))
    certain = (in_source | in_target) - target.unknown_layouts
    # A guessed pair must be put to the same use in both models.
    likely = in_source & in_target & (_read_directly(source, output) | _read_directly(target, output))
    return [tensor_id for tensor_id in target.ids(INNER) if tensor_id in certain or tensor_id in likely]


def _read_directly(model: ModelUnderTest, output: str) -> set[str]:
    """Returns the inner tensors that a softmax or the like reads with no step between."""
    read = {name for step in model.graph.hiding_steps(model.bindings[output].tensor) for name in step.inputs}
    return {tensor_id for tensor_id in model.ids(INNER) if model.bindings[tensor_id].tensor in read}
