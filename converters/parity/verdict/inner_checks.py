"""Chooses inner tensors to compare along with the outputs, since a saturated softmax would hide their errors."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Tensors
from ...core.errors import RejectedInputs, listed
from ..case import Case
from ..inputs.values import NOISE
from ..matching.by_value import match_by_value
from ..models.model import ModelUnderTest
from ..tensor_ids import INNER, OUT, name_of
from .error_stats import ErrorStats


class InnerChecks:
    """For each output, the inner tensors that are compared along with it."""

    def __init__(self, source: ModelUnderTest, target: ModelUnderTest, *, are_guessed: bool) -> None:
        self._source, self._target, self._are_guessed = source, target, are_guessed
        self.by_output = {output: _inner_checks_of(source, target, output) for output in source.ids(OUT)}
        inner = dict.fromkeys(tensor_id for ids in self.by_output.values() for tensor_id in ids)
        self.compared = [*self.by_output, *inner]
        """The ids of all outputs and of their inner tensors."""

    def check_guesses(self, inputs: Tensors) -> None:
        """Drops the tensors that differ only because they were matched wrongly, or are arranged otherwise."""
        if not self._are_guessed:
            return
        self._are_guessed = False
        bindings = self._target.bindings
        guessed = {tensor_id: bindings[tensor_id].tensor for tensor_id in self.compared}
        match_by_value(self._source, self._target, inputs)
        kept = {
            tensor_id
            for tensor_id, tensor in guessed.items()
            if tensor_id in bindings and bindings[tensor_id].tensor == tensor
        }
        for ids in (self.compared, *self.by_output.values()):
            # In place, so that cases still to be made leave them out.
            ids[:] = [tensor_id for tensor_id in ids if tensor_id in kept]

    def injected_cases(self, base: Case, stats: ErrorStats) -> Iterator[Case]:
        """Yields cases with noise in place of the inner tensors of a constant output, to try the layers after them."""
        random = np.random.default_rng(0)
        for output in self.by_output:
            if stats.varies(output) or not (earliest := self._earliest(output)):
                continue
            noise = {
                tensor_id: NOISE.draw(random, value.shape).astype(value.dtype)
                for tensor_id, value in self._target.compute(base.inputs, earliest).items()
                if value.dtype.kind == "f" and value.shape == base.expected[tensor_id].shape and stats.varies(tensor_id)
            }
            if not noise:
                continue
            try:
                expected = self._source.compute(base.inputs | noise, [output])
            except RejectedInputs:
                continue
            yield Case(f"noise in place of {listed(map(name_of, noise), 3)}", base.inputs | noise, expected)

    def _earliest(self, output: str) -> list[str]:
        """Returns those of an output's inner tensors that are not computed from another."""
        ids = self._source.ids_by_tensor(self.by_output[output])
        return [tensor_id for tensor, tensor_id in ids.items() if not self._source.graph.nearest(tensor, ids)]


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
