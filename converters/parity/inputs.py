"""The inputs on which two models are compared: made up, and the user's own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Tensors
from ..core.errors import InputError, RejectedInputs, UnverifiedError, listed
from ..core.options import DataOptions
from ..core.signature import Signature, TensorSpec
from ..data.datasets import open_dataset
from ..data.pixels import PixelRecipe
from .shapes import Shape, Shapes, candidates, elements, largest_shape
from .sides import IN, OUT, ModelUnderTest, keyed, unkeyed
from .values import BOUNDED, FURTHER_STYLES, INDEX_BOUNDS, USUAL_STYLES, Role, Style, draw, role_of

GIVE_DATA = "Pass real inputs with --data"

_CHEAP_ELEMENTS = 1 << 16
_DATA_ELEMENTS, _BATCH_ELEMENTS, _MOST_DATA_RUNS = 1 << 23, 1 << 19, 256
_RETRIES = 4


class Case(NamedTuple):
    label: str
    given: dict[str, Array]
    wanted: dict[str, Array]
    """What the source made of it."""
    is_real: bool = False


class _Plan(NamedTuple):
    shapes: Shapes
    bounds: Mapping[str, int]


@dataclass
class InputGenerator:
    """Finds sizes and indices that the source accepts by trying them, and keeps what each accepted run gave."""

    source: ModelUnderTest
    specs: Sequence[TensorSpec]
    keys: Sequence[str]
    """What to compute."""
    target: ModelUnderTest | None = None
    example: Tensors | None = None
    """Real inputs, which lend their sizes and settings."""
    obstacle: str | None = None
    """Why no inputs could be made up, if none could."""

    def __post_init__(self) -> None:
        self._plan: _Plan | None = None
        self._roles = {spec.name: self._role_of(spec) for spec in self.specs}

    @property
    def is_cheap(self) -> bool:
        return self._plan is not None and elements(self._plan.shapes) <= _CHEAP_ELEMENTS

    def cases(self, styles: Sequence[Style]) -> Iterator[Case]:
        """The first has a batch of two where it can, and the others other sizes and a batch of one."""
        if unknown := [spec.name for spec in self.specs if not _can_be_drawn(spec)]:
            self.obstacle = f"the input {listed(unknown)} is no number, or of unknown rank"
            return
        for style in styles:
            if self._plan is None:
                case = self._first(style)
            else:
                plans = self._other_plans(self._plan) if style is USUAL_STYLES[1] else []
                case = self._search(style, iter([*plans, self._plan]))
            if case is not None:
                yield case

    def _role_of(self, spec: TensorSpec) -> Role:
        key = IN + spec.name
        sides = [side for side in (self.source, self.target) if side is not None and key in side.places]
        return role_of(spec, len(self.specs) == 1, [(side.flow, side.places[key].tensor) for side in sides])

    def _first(self, style: Style) -> Case | None:
        bounded = [name for name, role in self._roles.items() if role in BOUNDED]
        plans = (
            _Plan(shapes, dict.fromkeys(bounded, bound))
            for shapes in self._shapes((2, 1))
            for bound in (INDEX_BOUNDS if bounded else INDEX_BOUNDS[:1])
        )
        # Once every size has failed, it is the values that may stand in the way.
        case = self._search(style, islice(plans, _RETRIES * len(INDEX_BOUNDS) if self.obstacle else None))
        if case is not None and len(bounded) > 1:  # the shortest table has set the bound for all
            for name in bounded:
                if self._roles[name] is Role.INDEX:
                    case = self._search(style, self._wider_plans(name)) or case
        return case

    def _wider_plans(self, name: str) -> Iterator[_Plan]:
        """The present one with larger indices for this input."""
        plan = self._plan
        assert plan is not None
        return (plan._replace(bounds={**plan.bounds, name: b}) for b in INDEX_BOUNDS if b > plan.bounds[name])

    def _other_plans(self, plan: _Plan) -> list[_Plan]:
        """A few with other sizes, and then the same sizes with a batch of one."""

        def sizes(shapes: Shapes) -> list[Shape]:
            return [shape[1:] if len(shape) > 1 else shape for shape in shapes.values()]

        single = self._shapes((1,))
        others = (shapes for shapes in single if sizes(shapes) != sizes(plan.shapes))
        alike = (shapes for shapes in single if sizes(shapes) == sizes(plan.shapes))
        return [plan._replace(shapes=shapes) for shapes in (*islice(others, _RETRIES), *islice(alike, 1))]

    def _search(self, style: Style, plans: Iterator[_Plan]) -> Case | None:
        """Too small an input can leave a model with nothing to compute, so an empty result is only a last resort."""
        hollow: list[tuple[_Plan, Case]] = []
        for plan in plans:
            given = self._draw(style, plan)
            try:
                wanted = self.source.compute(given, self.keys)
            except RejectedInputs as error:
                self.obstacle = self.obstacle or f"the source rejects made-up inputs ({str(error)[:300]})"
                continue
            case = Case(f"{style.label} {list(largest_shape(plan.shapes))}", given, wanted)
            if all(value.size for key, value in wanted.items() if key.startswith(OUT)):
                self._plan = plan
                return case
            hollow.append((plan, case))
            if len(hollow) == _RETRIES:
                break
        if not hollow:
            return None
        self._plan, case = max(hollow, key=lambda found: elements(found[0].shapes))
        return case

    def _draw(self, style: Style, plan: _Plan) -> dict[str, Array]:
        random = np.random.default_rng(list(style.label.encode()))
        largest = largest_shape(plan.shapes)
        image = (largest[1:3] if largest[3] <= 4 else largest[2:]) if len(largest) == 4 else (16, 16)
        values = {}
        for spec in self.specs:
            role, shape = self._roles[spec.name], plan.shapes[spec.name]
            if self.example and role in (Role.SETTING, Role.COUNT) and self.example[spec.name].shape == shape:
                values[spec.name] = self.example[spec.name]
            else:
                values[spec.name] = draw(spec, role, shape, style, plan.bounds.get(spec.name, 0), image, random)
        return keyed(IN, values)

    def _shapes(self, batches: Sequence[int]) -> list[Shapes]:
        real: list[Shapes] = [{name: value.shape for name, value in self.example.items()}] if self.example else []
        return real + candidates(self.specs, batches)


def _can_be_drawn(spec: TensorSpec) -> bool:
    return spec.dims is not None and spec.dtype is not None and spec.dtype.kind in "biuf"


def real_inputs(options: DataOptions, specs: Sequence[TensorSpec]) -> tuple[str, list[dict[str, Array]], Sequence[str]]:
    """A label, batches of as many of the user's examples as a quick check has time for, and notes on files left out."""
    if options.data is None:
        return "", [], []
    recipe = PixelRecipe.of(options)  # parity holds on pixels of any range
    dataset = open_dataset(options.data, specs, recipe)
    example = sum(math.prod(column.shape[1:]) for column in dataset.parts[0].values())
    batches, values, taken = [], 0, 0
    for batch in dataset.batches(max(1, _BATCH_ELEMENTS // max(example, 1))):
        batches.append(dataset.filled(batch))
        values += sum(value.size for value in batch.values())
        taken += _count_examples(batch)
        if values >= _DATA_ELEMENTS or len(batches) == _MOST_DATA_RUNS:
            break
    if taken < len(dataset):
        return f"{dataset.name} ({taken:,} of {len(dataset):,} examples)", batches, dataset.notes
    return f"{dataset.name} ({taken:,} example{'s' if taken > 1 else ''})", batches, dataset.notes


def _count_examples(batch: Tensors) -> int:
    """Inputs that share no first axis are a single one."""
    first_axes = {value.shape[:1] for value in batch.values()}
    return 1 if len(first_axes) > 1 or () in first_axes else first_axes.pop()[0]


def real_cases(source: ModelUnderTest, label: str, batches: Sequence[Tensors], keys: Sequence[str]) -> Iterator[Case]:
    for batch in batches:
        given = keyed(IN, batch)
        try:
            yield Case(label, given, source.compute(given, keys), is_real=True)
        except RejectedInputs as error:
            raise InputError(f"{label}: the source does not run on these inputs: {error}") from error


def made_up_inputs(side: ModelUnderTest, signature: Signature) -> list[dict[str, Array]]:
    """Several sets of seeded inputs that `side` accepts, by `TensorSpec.name`."""
    inventor = InputGenerator(side, signature.inputs, side.keys(OUT))
    cases = list(inventor.cases(USUAL_STYLES)) or list(inventor.cases(FURTHER_STYLES))
    if not cases:
        raise UnverifiedError(f"Nothing could be compared: {inventor.obstacle}. {GIVE_DATA}.")
    return [unkeyed(IN, case.given) for case in cases]
