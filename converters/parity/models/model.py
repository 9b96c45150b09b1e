"""A model that is ready to run, with its tensors under the ids and in the layout that both models share."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs
from ...core.outline import Outline
from ...core.signature import Perm, Preprocessing
from ...formats.base import Format
from ...formats.runner import NestingRunner, Runner, Step, Trait
from ...weights.layouts import permutation
from ..tensor_ids import IN, OUT, by_id, by_name, name_of
from . import deadline
from .dataflow import Dataflow

TO_NCHW, TO_NHWC = permutation("NHWC", "NCHW"), permutation("NCHW", "NHWC")


class Binding(NamedTuple):
    """Where a model keeps a tensor: under which name, and in which layout."""

    tensor: str
    perm: Perm | None = None
    """Takes the source's layout to this model's."""
    dtype: np.dtype[np.generic] | None = None
    """What an input must be given as, where that may not be the source's type."""
    is_detections: bool = False
    """True if a detection layer of either model makes it, so that its rows may be in any order."""

    def from_source(self, value: Array) -> Array:
        """Returns a value of the source's in this model's layout and type."""
        return np.asarray(value.transpose(self.perm) if self.perm else value, self.dtype, order="C")

    def to_source(self, value: Array) -> Array:
        """Returns a value of this model's in the source's layout."""
        return undo_perm(value, self.perm)


@dataclass
class ModelUnderTest:
    """The source or the target of a comparison. `bindings` maps each tensor id to the model's own tensor."""

    format: Format
    runner: Runner
    bindings: dict[str, Binding]
    fixed_inputs: Tensors = field(default_factory=dict)
    preprocessing: Preprocessing | None = None
    unknown_layouts: frozenset[str] = frozenset()
    """The ids of the tensors whose layout only their values can tell."""
    outline: Outline | None = None
    """Its graph with its constants, if modelport can read the model."""

    @property
    def description(self) -> str:
        return self.runner.description

    @cached_property
    def graph(self) -> Dataflow:
        steps = self.runner.steps([*self.tensors(IN), *self.fixed_inputs], self.tensors(OUT))
        return Dataflow([step._replace(traits=self._traits(step.op)) for step in steps], self.fixed_inputs)

    def _traits(self, op_type: str) -> Trait:
        return self.format.op_traits().get(op_type, Trait.PLAIN)

    @cached_property
    def approximated(self) -> set[str]:
        """The results of a sigmoid or the like, wherever they are moved to."""
        found: set[str] = set()
        for step in self.graph.steps:
            moves_one = step.has(Trait.MOVES) and not found.isdisjoint(step.inputs[:1])
            if moves_one or step.has(Trait.APPROXIMATED):
                found.update(step.outputs)
        return found

    @cached_property
    def gated(self) -> set[str]:
        """The tensors that are computed from a sigmoid, be it inside an LSTM or a loop."""
        found = self.holding(Trait.GATED)
        for step in self.graph.steps:
            if step.has(Trait.GATED) or not found.isdisjoint(step.inputs):
                found.update(step.outputs)
        return found

    def holding(self, trait: Trait) -> set[str]:
        """Returns the results of the loops and branches that hold an op with this trait."""
        inside = self.runner.ops_inside() if isinstance(self.runner, NestingRunner) else {}
        return {tensor for tensor, body in inside.items() if any(trait in self._traits(op) for op in body)}

    def ids(self, prefix: str) -> list[str]:
        """Returns the tensor ids that start with `prefix`: IN, OUT or INNER."""
        return [tensor_id for tensor_id in self.bindings if tensor_id.startswith(prefix)]

    def tensors(self, prefix: str) -> list[str]:
        """Returns the model's own names of the tensors whose ids start with `prefix`."""
        return [self.bindings[tensor_id].tensor for tensor_id in self.ids(prefix)]

    def ids_by_tensor(self, ids: Iterable[str]) -> dict[str, str]:
        """Returns those of the ids that the model has, by its own names for them."""
        return {self.bindings[tensor_id].tensor: tensor_id for tensor_id in ids if tensor_id in self.bindings}

    def subgraph(self, tensor_id: str, known: Collection[str]) -> list[Step]:
        """Returns the steps that compute a tensor's values from the nearest of the `known` tensors before it."""
        steps = self.graph.subgraph(self.bindings[tensor_id].tensor, known)
        return [step for step in steps if step.outputs[0] not in self.graph.constants] or steps

    def is_constant(self, tensor_id: str) -> bool:
        """True if the tensor does not depend on the values of the inputs."""
        tensor = self.bindings[tensor_id].tensor
        is_stored = tensor not in self.graph.writers and tensor not in self.tensors(IN)
        return is_stored or tensor in self.graph.constants

    def layer_of(self, tensor_id: str) -> str:
        """Returns the name of the layer that computes the tensor."""
        step = self.graph.writers.get(self.bindings[tensor_id].tensor)
        return step.name if step else name_of(tensor_id)

    def run(self, inputs: Tensors) -> dict[str, Array]:
        """Returns the outputs for these inputs, both by `TensorSpec.name` and in the source's layout."""
        return by_name(OUT, self.compute(by_id(IN, inputs), self.ids(OUT)))

    def compute(self, inputs: Tensors, ids: Iterable[str]) -> dict[str, Array]:
        """Returns the tensors `ids`. An inner tensor among `inputs` replaces what the model would have computed."""
        return self.compute_watching(inputs, ids, ())[0]

    def compute_watching(
        self, inputs: Tensors, ids: Iterable[str], watched: Sequence[str]
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Returns the tensors `ids`, and from the same run those that the model itself calls `watched`."""
        bindings = {tensor_id: self.bindings[tensor_id] for tensor_id in ids}
        results = self.fetch(self.feeds(inputs), [*(binding.tensor for binding in bindings.values()), *watched])
        computed = {
            tensor_id: binding.to_source(np.asarray(results[binding.tensor])) for tensor_id, binding in bindings.items()
        }
        return computed, {name: results[name] for name in watched}

    def can_fetch(self, tensor: str | None) -> bool:
        """True if a run can return the tensor of this name."""
        return tensor in self.graph.writers or tensor in self.tensors(IN)

    def fetch(self, feeds: Tensors, tensors: Iterable[str]) -> dict[str, Array]:
        """Returns tensors by the runner's own names, and in its own layout."""
        deadline.watch(self.runner)
        names = list(dict.fromkeys(tensors))
        computed = [name for name in names if name not in feeds]
        with np.errstate(all="ignore"):
            results = self.runner.run(feeds, computed) if computed else {}
        return {name: feeds[name] if name in feeds else results[name] for name in names}

    def fetch_until_failure(self, inputs: Tensors, tensors: Sequence[str]) -> dict[str, Array]:
        """Returns as many of the tensors, which must be in the order of the steps, as the model can compute."""
        results: dict[str, Array] = {}
        working, failing, count = 0, len(tensors) + 1, len(tensors)
        while count > working:
            try:
                results, working = self.fetch(self.feeds(inputs), tensors[:count]), count
            except RejectedInputs:
                failing = count
            count = (working + failing) // 2
        return {name: np.asarray(item) for name, item in results.items() if isinstance(item, np.ndarray | np.generic)}

    def feeds(self, inputs: Tensors) -> dict[str, Array]:
        """Returns the inputs as the runner takes them: preprocessed, by its names, and with the fixed ones."""
        values = {tensor_id: value for tensor_id, value in inputs.items() if tensor_id in self.bindings}
        if self.preprocessing and (tensor_id := IN + self.preprocessing.input) in values:
            values[tensor_id] = self.preprocessing(values[tensor_id])
        return {
            **self.fixed_inputs,
            **{
                self.bindings[tensor_id].tensor: self.bindings[tensor_id].from_source(values[tensor_id])
                for tensor_id in values
            },
        }


def undo_perm(value: Array, perm: Perm | None) -> Array:
    """Returns `value` with `perm` undone."""
    return value.transpose(np.argsort(perm)) if perm and len(perm) == value.ndim else value
