"""Makes up inputs that the source accepts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import UnverifiedError, listed
from ...core.signature import Signature, TensorSpec
from ...reporting.coverage import Coverage
from ..case import Case
from ..models.model import ModelUnderTest
from ..tensor_ids import IN, OUT, by_name
from .costly import is_costly, packed_cases
from .coverage import coverage_of
from .roles import Role
from .sampler import Sampler, has_results, largest_accepted
from .shapes import Shape, Shapes, candidates, elements, has_open_batch, resized
from .sizes import boundary_cases, size_cases
from .tables import TableSweep
from .thresholds import crossing_cases, landmark_cases
from .values import FURTHER_DISTRIBUTIONS, NOISE, USUAL_DISTRIBUTIONS, Distribution

GIVE_DATA = "Pass real inputs with --data"

_CHEAP_ELEMENTS = 1 << 16
_RETRIES = 4
_LONGEST_TABLE = 1 << 24  # float32 holds every index up to here
_BOUNDED = (Role.INDEX, Role.LENGTH, Role.COUNT, Role.INTEGER)


@dataclass
class InputGenerator:
    """Makes up cases. The graphs of both models say what to try, and the source has the last word on what is valid."""

    source: ModelUnderTest
    specs: Sequence[TensorSpec]
    ids: Sequence[str]
    """The tensors to compute."""
    target: ModelUnderTest | None = None
    example: Tensors | None = None
    """Real inputs, which lend their sizes and settings."""

    def __post_init__(self) -> None:
        self._shapes: Shapes | None = None
        """Those of the latest case."""
        self._first_shapes: Shapes | None = None
        self._unknown = [spec.name for spec in self.specs if not _can_be_drawn(spec)]
        self._sampler = Sampler(self.source, self.target, [] if self._unknown else self.specs, self.ids, self.example)
        self._single_batch: list[str] = []
        self._sweep = TableSweep(self._sampler)

    @property
    def is_cheap(self) -> bool:
        """True if the inputs are so small that further cases cost little."""
        return self._shapes is not None and elements(self._shapes) <= _CHEAP_ELEMENTS

    @property
    def obstacle(self) -> str | None:
        """Why no inputs could be made up, if none could."""
        if self._unknown:
            return f"the input {listed(self._unknown)} is no number, or of unknown rank"
        if self._sampler.rejection is None:
            return None
        return f"the source rejects made-up inputs ({self._sampler.rejection})"

    def cases(self, distributions: Sequence[Distribution]) -> Iterator[Case]:
        """Yields a case for each distribution: the first with a batch of two if it can, then other sizes."""
        if self._unknown:
            return
        if distributions == USUAL_DISTRIBUTIONS and is_costly(self._sampler):
            for packed in packed_cases(self._sampler, self._candidates((1,))[0]):
                self._first_shapes = {name: value.shape for name, value in by_name(IN, packed.inputs).items()}
                self._shapes = resized(self.specs, self._first_shapes, batch=1)
                yield packed
            if self._shapes is not None:
                return
        for distribution in distributions:
            if self._shapes is None:
                case = self._first(distribution)
                self._first_shapes = self._shapes
            else:
                others = self._other_shapes(self._shapes) if distribution is USUAL_DISTRIBUTIONS[1] else []
                case = self._search(distribution, [*others, self._shapes])
            if case is not None:
                yield case

    def aimed_cases(self) -> Iterator[Case]:
        """Yields cases for what the usual ones miss: special values, sizes, rows of tables, and thresholds."""
        if self._shapes is None or self._first_shapes is None:
            return
        shapes = self._first_shapes if self.is_cheap else self._shapes
        yield from self._larger_batch(self._first_shapes)
        yield from landmark_cases(self._sampler, shapes)
        yield from boundary_cases(self._sampler)
        yield from size_cases(self._sampler, self._shapes)
        yield from self._sweep.cases(shapes)
        yield from crossing_cases(self._sampler, shapes, self.is_cheap)

    def coverage(self) -> Coverage:
        """Returns what the cases so far have reached."""
        coverage = coverage_of(self.source.outline, self._sampler.probes, self._sweep.reached)
        coverage.single_batch = self._single_batch
        return coverage

    def _larger_batch(self, shapes: Shapes) -> Iterator[Case]:
        """Yields a case of several examples if there was none yet, or notes that the source takes none."""
        names = [spec.name for spec in self.specs if has_open_batch(spec, self.specs)]
        if names and all(shapes[name][0] == 1 for name in names):
            for batch in (2, 3, 4):
                for size in (None, batch):  # another open size may be the batch too, as in a recurrent state
                    inputs = self._sampler.draw(NOISE, resized(self.specs, shapes, batch=batch, size=size))
                    if case := self._sampler.case(NOISE.label, inputs):
                        yield case
                        return
            # With several inputs, an open size may follow from the batch in a way that was not tried.
            has_open_size = any(isinstance(size, str) for spec in self.specs for size in (spec.dims or ())[1:])
            if len(self.specs) == 1 or not has_open_size:
                self._single_batch = names

    def _first(self, distribution: Distribution) -> Case | None:
        sampler = self._sampler
        # Once every size has failed, it is the values that may stand in the way.
        tried = list(islice(self._candidates((2, 1)), _RETRIES if sampler.rejection else None))
        bounded = [name for name, purpose in sampler.purposes.items() if purpose.role in _BOUNDED]
        if not bounded:
            return self._search(distribution, tried)
        unknown = [name for name in bounded if sampler.purposes[name].role is Role.INDEX]
        unknown = [name for name in unknown if not sampler.purposes[name].lookups]
        if not unknown and (case := self._search(distribution, tried[:_RETRIES])):
            return case
        # Small integers tell whether it is the sizes that the source rejects.
        loose = [name for name in bounded if not sampler.purposes[name].lookups]
        for names, bound in ((loose, 2), (bounded, 2), (bounded, 1)):
            sampler.bounds = dict.fromkeys(names, bound)
            if case := self._search(distribution, tried):
                break
        if case is None or self._shapes is None:
            return None
        for name in names:
            least = sampler.bounds.pop(name)
            if name in unknown or not self._accepts(distribution, self._shapes, name):
                accepts = partial(self._accepts, distribution, self._shapes, name)
                dtype = case.inputs[IN + name].dtype
                most = min(_LONGEST_TABLE, np.iinfo(dtype.name).max) if dtype.kind in "iu" else _LONGEST_TABLE
                is_index = sampler.purposes[name].role is Role.INDEX
                sampler.bounds[name] = largest_accepted(accepts, least, most if is_index else 5)
        return self._search(distribution, [self._shapes]) or case

    def _accepts(self, distribution: Distribution, shapes: Shapes, name: str, bound: int | None = None) -> bool:
        """True if the source takes an input's own values, or else the last integer below `bound`."""
        inputs = self._sampler.draw(distribution, shapes)
        if bound is not None:
            inputs[IN + name] = np.full_like(inputs[IN + name], bound - 1)
        return self._sampler.case("", inputs, is_trial=True) is not None

    def _other_shapes(self, present: Shapes) -> list[Shapes]:
        """Returns a few shapes with other sizes, and then the same sizes with a batch of one."""

        def sizes(shapes: Shapes) -> list[Shape]:
            return [shape[1:] if len(shape) > 1 else shape for shape in shapes.values()]

        single = self._candidates((1,))
        others = (shapes for shapes in single if sizes(shapes) != sizes(present))
        alike = (shapes for shapes in single if sizes(shapes) == sizes(present))
        return [*islice(others, _RETRIES), *islice(alike, 1)]

    def _search(self, distribution: Distribution, options: Iterable[Shapes]) -> Case | None:
        """Returns the first case that the source accepts. One with an empty result is only a last resort."""
        empty: list[tuple[Shapes, Case]] = []
        for shapes in options:
            case = self._sampler.case(distribution.label, self._sampler.draw(distribution, shapes))
            if case is None:
                continue
            if has_results(case):
                self._shapes = shapes
                return case
            empty.append((shapes, case))
            if len(empty) == _RETRIES:
                break
        if not empty:
            return None
        self._shapes, case = max(empty, key=lambda found: elements(found[0]))
        return case

    def _candidates(self, batches: Sequence[int]) -> list[Shapes]:
        real: list[Shapes] = [{name: value.shape for name, value in self.example.items()}] if self.example else []
        return real + candidates(self.specs, batches)


def _can_be_drawn(spec: TensorSpec) -> bool:
    return spec.dims is not None and spec.dtype is not None and spec.dtype.kind in "biuf"


def made_up_inputs(model: ModelUnderTest, signature: Signature) -> list[dict[str, Array]]:
    """Returns several sets of seeded inputs that `model` accepts, by `TensorSpec.name`."""
    generator = InputGenerator(model, signature.inputs, model.ids(OUT))
    cases = list(generator.cases(USUAL_DISTRIBUTIONS)) or list(generator.cases(FURTHER_DISTRIBUTIONS))
    if not cases:
        raise UnverifiedError(f"Nothing could be compared: {generator.obstacle}. {GIVE_DATA}.")
    return [by_name(IN, case.inputs) for case in cases]
