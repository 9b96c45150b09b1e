"""Draws inputs of given shapes, and runs the source on them."""

from collections.abc import Callable, Sequence

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs
from ...core.signature import Dims, TensorSpec
from ..case import Case
from ..models.model import ModelUnderTest
from ..tensor_ids import IN, OUT
from .probes import Probes, thresholds_in
from .roles import Role, purpose_of
from .shapes import Shapes, largest_shape
from .values import Context, Distribution, draw

_LENT = (Role.SETTING, Role.DIVISOR, Role.COUNT)


class Sampler:
    """Makes single cases, and keeps what they have reached."""

    def __init__(
        self,
        source: ModelUnderTest,
        target: ModelUnderTest | None,
        specs: Sequence[TensorSpec],
        ids: Sequence[str],
        example: Tensors | None,
    ) -> None:
        self.source, self.target, self.specs, self._ids, self._example = source, target, specs, ids, example
        self.models = [source] if target is None else [source, target]
        self.purposes = {spec.name: purpose_of(spec, len(specs) == 1, self.models) for spec in specs}
        self.bounds: dict[str, int] = {}
        """For each input whose integers the graph does not bound, or not rightly: the bound that the source showed."""
        self.rejection: str | None = None
        """What the source said to the first inputs that it did not take."""
        self.stretch = 1.0
        """How many times as long as the inputs an output has been along an open axis, as a voice is beside its text."""
        in_target = {each.value for each in thresholds_in(target.outline)} if target and target.outline else None
        self.probes = Probes.of_source(source, in_target)

    def draw(self, distribution: Distribution, shapes: Shapes, *, is_full: bool = False) -> dict[str, Array]:
        """Returns seeded inputs, by tensor id. With `is_full`, masks and lengths hide nothing."""
        random, largest = np.random.default_rng(list(distribution.label.encode())), largest_shape(shapes)
        image = (largest[1:3] if largest[3] <= 4 else largest[2:]) if len(largest) == 4 else (16, 16)
        values = {}
        for spec in self.specs:
            purpose, shape = self.purposes[spec.name], shapes[spec.name]
            if self._example and purpose.role in _LENT and self._example[spec.name].shape == shape:
                values[IN + spec.name] = self._example[spec.name]
                continue
            # Sequences run along whichever of the first two axes is not the batch, which the lengths have too.
            steps = largest[1] if len(largest) > 1 and shape[:1] in ((), largest[:1]) else (*largest, 1)[0]
            context = Context(image, steps, self.bounds.get(spec.name), is_full)
            values[IN + spec.name] = draw(spec, purpose, shape, distribution, context, random)
        return values

    def case(self, label: str, inputs: dict[str, Array], *, is_trial: bool = False) -> Case | None:
        """Returns the case of these inputs, or None if the source rejects them. A trial counts as reaching nothing."""
        try:
            expected, watched = self.source.compute_watching(inputs, self._ids, self.probes.tensors)
        except RejectedInputs as error:
            self.rejection = self.rejection or str(error)[:300]
            return None
        shape = largest_shape({name: value.shape for name, value in inputs.items()})
        case = Case(f"{label} {list(shape)}", inputs, expected)
        self.stretch = max(self.stretch, self._longest_output(expected) / max([1, *self._open_sizes(inputs)]))
        if not is_trial:
            self.probes.take_in(watched)
        return case

    def _open_sizes(self, inputs: Tensors) -> list[int]:
        return [size for spec in self.specs for size in _open(spec.dims, inputs.get(IN + spec.name))]

    def _longest_output(self, results: Tensors) -> int:
        outputs = self.source.outline.outputs if self.source.outline else ()
        pairs = zip(outputs, self.source.ids(OUT), strict=False)
        return max([0, *(size for output, key in pairs for size in _open(output.dims, results.get(key)))])


def _open(dims: Dims | None, value: Array | None) -> list[int]:
    """Returns a tensor's sizes along the axes that `dims` leaves open."""
    pairs = zip(dims or (), () if value is None else value.shape, strict=False)
    return [size for dim, size in pairs if isinstance(dim, str)]


def has_results(case: Case) -> bool:
    """True if no output is empty."""
    return all(value.size for tensor_id, value in case.expected.items() if tensor_id.startswith(OUT))


def largest_accepted(accepts: Callable[[int], bool], low: int, high: int) -> int:
    """Returns the largest number up to `high` that is accepted, given that `low` is. It is most often near `high`."""
    for tries in range(high - low):
        middle = high if tries < 3 else (low + high + 1) // 2
        low, high = (middle, high) if accepts(middle) else (low, middle - 1)
        if low == high:
            break
    return low
