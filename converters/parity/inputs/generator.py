"""Makes up inputs that the source accepts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import RejectedInputs, UnverifiedError, listed
from ...core.signature import Signature, TensorSpec
from ..case import Case
from ..models.model import ModelUnderTest
from ..tensor_ids import IN, OUT, by_id, by_name
from .shapes import Shape, Shapes, candidates, elements, largest_shape
from .values import BOUNDED, FURTHER_DISTRIBUTIONS, INDEX_BOUNDS, USUAL_DISTRIBUTIONS, Distribution, Role, draw, role_of

GIVE_DATA = "Pass real inputs with --data"

_CHEAP_ELEMENTS = 1 << 16
_RETRIES = 4


class _Plan(NamedTuple):
    shapes: Shapes
    bounds: Mapping[str, int]


@dataclass
class InputGenerator:
    """Makes up cases. It finds sizes and indices that the source accepts by trying them."""

    source: ModelUnderTest
    specs: Sequence[TensorSpec]
    ids: Sequence[str]
    """The tensors to compute."""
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
        """True if the inputs are so small that further cases cost little."""
        return self._plan is not None and elements(self._plan.shapes) <= _CHEAP_ELEMENTS

    def cases(self, distributions: Sequence[Distribution]) -> Iterator[Case]:
        """Yields a case for each distribution: the first with a batch of two if it can, then other sizes."""
        if unknown := [spec.name for spec in self.specs if not _can_be_drawn(spec)]:
            self.obstacle = f"the input {listed(unknown)} is no number, or of unknown rank"
            return
        for distribution in distributions:
            if self._plan is None:
                case = self._first(distribution)
            else:
                plans = self._other_plans(self._plan) if distribution is USUAL_DISTRIBUTIONS[1] else []
                case = self._search(distribution, iter([*plans, self._plan]))
            if case is not None:
                yield case

    def _role_of(self, spec: TensorSpec) -> Role:
        tensor_id = IN + spec.name
        models = [model for model in (self.source, self.target) if model is not None and tensor_id in model.bindings]
        return role_of(
            spec, len(self.specs) == 1, [(model.graph, model.bindings[tensor_id].tensor) for model in models]
        )

    def _first(self, distribution: Distribution) -> Case | None:
        bounded = [name for name, role in self._roles.items() if role in BOUNDED]
        plans = (
            _Plan(shapes, dict.fromkeys(bounded, bound))
            for shapes in self._shapes((2, 1))
            for bound in (INDEX_BOUNDS if bounded else INDEX_BOUNDS[:1])
        )
        # Once every size has failed, it is the values that may stand in the way.
        case = self._search(distribution, islice(plans, _RETRIES * len(INDEX_BOUNDS) if self.obstacle else None))
        if case is not None and len(bounded) > 1:  # the shortest table has set the bound for all
            for name in bounded:
                if self._roles[name] is Role.INDEX:
                    case = self._search(distribution, self._wider_plans(name)) or case
        return case

    def _wider_plans(self, name: str) -> Iterator[_Plan]:
        """Yields the present plan with larger indices for this input."""
        plan = self._plan
        assert plan is not None
        return (plan._replace(bounds={**plan.bounds, name: b}) for b in INDEX_BOUNDS if b > plan.bounds[name])

    def _other_plans(self, plan: _Plan) -> list[_Plan]:
        """Returns a few plans with other sizes, and then the same sizes with a batch of one."""

        def sizes(shapes: Shapes) -> list[Shape]:
            return [shape[1:] if len(shape) > 1 else shape for shape in shapes.values()]

        single = self._shapes((1,))
        others = (shapes for shapes in single if sizes(shapes) != sizes(plan.shapes))
        alike = (shapes for shapes in single if sizes(shapes) == sizes(plan.shapes))
        return [plan._replace(shapes=shapes) for shapes in (*islice(others, _RETRIES), *islice(alike, 1))]

    def _search(self, distribution: Distribution, plans: Iterator[_Plan]) -> Case | None:
        """Returns the first case that the source accepts. One with an empty result is only a last resort."""
        empty: list[tuple[_Plan, Case]] = []
        for plan in plans:
            inputs = self._draw(distribution, plan)
            try:
                expected = self.source.compute(inputs, self.ids)
            except RejectedInputs as error:
                self.obstacle = self.obstacle or f"the source rejects made-up inputs ({str(error)[:300]})"
                continue
            case = Case(f"{distribution.label} {list(largest_shape(plan.shapes))}", inputs, expected)
            if all(value.size for tensor_id, value in expected.items() if tensor_id.startswith(OUT)):
                self._plan = plan
                return case
            empty.append((plan, case))
            if len(empty) == _RETRIES:
                break
        if not empty:
            return None
        self._plan, case = max(empty, key=lambda found: elements(found[0].shapes))
        return case

    def _draw(self, distribution: Distribution, plan: _Plan) -> dict[str, Array]:
        random = np.random.default_rng(list(distribution.label.encode()))
        largest = largest_shape(plan.shapes)
        image = (largest[1:3] if largest[3] <= 4 else largest[2:]) if len(largest) == 4 else (16, 16)
        values = {}
        for spec in self.specs:
            role, shape = self._roles[spec.name], plan.shapes[spec.name]
            if self.example and role in (Role.SETTING, Role.COUNT) and self.example[spec.name].shape == shape:
                values[spec.name] = self.example[spec.name]
            else:
                values[spec.name] = draw(spec, role, shape, distribution, plan.bounds.get(spec.name, 0), image, random)
        return by_id(IN, values)

    def _shapes(self, batches: Sequence[int]) -> list[Shapes]:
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
