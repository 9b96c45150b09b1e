"""The two models of a comparison, made to speak of the same tensors in the same layout."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Tensors
from ..core.errors import RejectedInputs
from ..core.options import Options, ReadOptions
from ..core.signature import Perm, Preprocessing, Signature, Source, WrittenModel
from ..formats.access import open_runner
from ..formats.base import Format, GraphTarget
from ..formats.registry import format_of
from ..formats.runner import NestingRunner, Runner, Step, Trait
from ..weights.layouts import permutation
from . import deadline
from .flow import Flow

IN, OUT, INNER = "in/", "out/", "inner/"
TO_NCHW, TO_NHWC = permutation("NHWC", "NCHW"), permutation("NCHW", "NHWC")


class Place(NamedTuple):
    tensor: str
    perm: Perm | None = None
    """Takes the source's layout to this side's."""
    dtype: np.dtype[np.generic] | None = None
    """What an input must be given as, where that may not be the source's type."""

    def stored(self, value: Array) -> Array:
        return np.asarray(value.transpose(self.perm) if self.perm else value, self.dtype, order="C")

    def restored(self, value: Array) -> Array:
        return restored(value, self.perm)


@dataclass
class ModelUnderTest:
    format: Format
    runner: Runner
    places: dict[str, Place]
    fixed_inputs: Tensors = field(default_factory=dict)
    preprocessing: Preprocessing | None = None
    unsettled: set[str] = field(default_factory=set)
    """Keys whose layout only their values can tell."""

    @property
    def description(self) -> str:
        return self.runner.description

    @cached_property
    def flow(self) -> Flow:
        steps = self.runner.steps([*self.tensors(IN), *self.fixed_inputs], self.tensors(OUT))
        return Flow([step._replace(traits=self._traits(step.op)) for step in steps], self.fixed_inputs)

    def _traits(self, op_type: str) -> Trait:
        return self.format.op_traits().get(op_type, Trait.PLAIN)

    @cached_property
    def approximated(self) -> set[str]:
        """The results of a sigmoid or the like, wherever they are moved to."""
        found: set[str] = set()
        for step in self.flow.steps:
            moves_one = step.has(Trait.MOVES) and not found.isdisjoint(step.inputs[:1])
            if moves_one or step.has(Trait.APPROXIMATED):
                found.update(step.outputs)
        return found

    @cached_property
    def gated(self) -> set[str]:
        """The tensors that are computed from a sigmoid, be it inside an LSTM or a loop."""
        inside = self.runner.ops_inside() if isinstance(self.runner, NestingRunner) else {}
        found = {tensor for tensor, body in inside.items() if any(Trait.GATED in self._traits(op) for op in body)}
        for step in self.flow.steps:
            if step.has(Trait.GATED) or not found.isdisjoint(step.inputs):
                found.update(step.outputs)
        return found

    def keys(self, kind: str) -> list[str]:
        return [key for key in self.places if key.startswith(kind)]

    def tensors(self, kind: str) -> list[str]:
        return [self.places[key].tensor for key in self.keys(kind)]

    def keys_by_tensor(self, keys: Iterable[str]) -> dict[str, str]:
        return {self.places[key].tensor: key for key in keys if key in self.places}

    def span(self, key: str, known: Collection[str]) -> list[Step]:
        """The steps that compute the values of `key` from the nearest of the `known` tensors before it."""
        steps = self.flow.span(self.places[key].tensor, known)
        return [step for step in steps if step.outputs[0] not in self.flow.constants] or steps

    def is_constant(self, key: str) -> bool:
        tensor = self.places[key].tensor
        is_stored = tensor not in self.flow.writers and tensor not in self.tensors(IN)
        return is_stored or tensor in self.flow.constants

    def layer_of(self, key: str) -> str:
        step = self.flow.writers.get(self.places[key].tensor)
        return step.name if step else name_of(key)

    def run(self, inputs: Tensors) -> dict[str, Array]:
        """The outputs for these inputs, both by `TensorSpec.name` and in the source's layout."""
        return unkeyed(OUT, self.compute(keyed(IN, inputs), self.keys(OUT)))

    def compute(self, given: Tensors, keys: Iterable[str]) -> dict[str, Array]:
        """Inner tensors that are given take the place of what the model would have computed."""
        places = {key: self.places[key] for key in keys}
        results = self._fetch(given, [place.tensor for place in places.values()])
        return {key: place.restored(np.asarray(results[place.tensor])) for key, place in places.items()}

    def _fetch(self, given: Tensors, tensors: Iterable[str]) -> dict[str, Array]:
        """By the runner's own names, and in its own layout."""
        deadline.watch(self.runner)
        feeds, wanted = self.feeds(given), list(dict.fromkeys(tensors))
        computed = [name for name in wanted if name not in feeds]
        with np.errstate(all="ignore"):
            results = self.runner.run(feeds, computed) if computed else {}
        return {name: feeds[name] if name in feeds else results[name] for name in wanted}

    def tap(self, given: Tensors, tensors: Sequence[str]) -> dict[str, Array]:
        """As many of the tensors as the model computes before it fails. They must be in the order of its steps."""
        results: dict[str, Array] = {}
        working, failing, count = 0, len(tensors) + 1, len(tensors)
        while count > working:
            try:
                results, working = self._fetch(given, tensors[:count]), count
            except RejectedInputs:
                failing = count
            count = (working + failing) // 2
        return {name: np.asarray(item) for name, item in results.items() if isinstance(item, np.ndarray | np.generic)}

    def feeds(self, given: Tensors) -> dict[str, Array]:
        values = {key: value for key, value in given.items() if key in self.places}
        if self.preprocessing and (key := IN + self.preprocessing.input) in values:
            values[key] = self.preprocessing(values[key])
        return {
            **self.fixed_inputs,
            **{self.places[key].tensor: self.places[key].stored(values[key]) for key in values},
        }


def source_side(source: Source, signature: Signature, options: Options) -> ModelUnderTest:
    places = {IN + spec.name: Place(spec.tensor) for spec in signature.inputs}
    places |= {OUT + spec.name: Place(spec.tensor) for spec in signature.outputs}
    runner = open_runner(source, options.reading, options.parity.reference_python)
    return ModelUnderTest(format_of(source), runner, places, signature.fixed_inputs, signature.preprocessing)


def target_runner(files: Source, options: Options, source: Source | None = None) -> Runner:
    """Opens the target without the options that are for `source`. It must run without plugins, for one."""
    python, target, reading = options.parity.reference_python, format_of(files), options.reading
    is_for_source = source is not None and format_of(source).takes_reference_python
    if python and is_for_source and not (isinstance(target, GraphTarget) and target.is_installed_in(python)):
        python = None
    shared = ReadOptions(assume=reading.assume, signature=reading.signature, trust_source=reading.trust_source)
    return open_runner(files, shared, python)


def written_side(
    written: WrittenModel, signature: Signature, options: Options, source: Source | None = None
) -> ModelUnderTest:
    places = {
        kind + spec.name: Place(spec.name, TO_NCHW if spec.name in written.channels_first else None)
        for kind, specs in ((IN, signature.inputs), (OUT, signature.outputs))
        for spec in specs
    }
    runner = target_runner(written.files, replace(options, reading=ReadOptions()), source)
    return ModelUnderTest(format_of(written.files), runner, places)


def restored(value: Array, perm: Perm | None) -> Array:
    """Back in the source's layout."""
    return value.transpose(np.argsort(perm)) if perm and len(perm) == value.ndim else value


def keyed(kind: str, tensors: Tensors) -> dict[str, Array]:
    return {kind + name: value for name, value in tensors.items()}


def unkeyed(kind: str, tensors: Tensors) -> dict[str, Array]:
    return {key.removeprefix(kind): value for key, value in tensors.items() if key.startswith(kind)}


def name_of(key: str) -> str:
    return key.partition("/")[2]
