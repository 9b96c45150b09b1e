"""Makes cases of the sizes that matter: as long as the model allows, past each size that it tests, and coinciding."""

from collections.abc import Iterator

from ...core.outline import LONGEST_ATTENDED, MOST_ELEMENTS, Outline
from ..case import Case
from .probes import computed_lookups
from .roles import Role
from .sampler import Sampler, has_results, largest_accepted
from .shapes import Shapes, elements, has_image, resized
from .uses import COMPARISONS, LIMITS, scalar
from .values import NOISE

_LONG = 100  # for a model that sets no limit
_LONGEST = 1 << 16
_LONGEST_OUTPUT = 1 << 20  # along one axis: most of a minute of sound
_MOST_SIZES, _LARGEST_COINCIDING = 4, 64


def size_cases(sampler: Sampler, shapes: Shapes) -> Iterator[Case]:
    """Yields the cases. The source is known to accept `shapes`."""
    specs, tried = sampler.specs, [shapes]
    outlines = [model.outline for model in sampler.models if model.outline]

    def case(label: str, new: Shapes, is_trial: bool = False) -> Case | None:
        if elements(new) > MOST_ELEMENTS or (new in tried and not is_trial):
            return None
        tried.extend([] if is_trial else [new])
        found = sampler.case(label, sampler.draw(NOISE, new, is_full=True), is_trial=is_trial)
        return found if found and has_results(found) else None

    def aimed() -> Iterator[Case | None]:
        for size in sorted({size for outline in outlines for size in _tested_sizes(outline)})[-_MOST_SIZES:]:
            yield case("a size that the model tests", resized(specs, shapes, size=size))
            if size <= _LARGEST_COINCIDING and not has_image(specs):
                yield case("a size that the model tests", resized(specs, shapes, batch=size))
        if has_image(specs):
            if resized(specs, shapes, size=5) != resized(specs, shapes, size=6):
                side = max(size for shape in shapes.values() for size in shape[1:3])
                yield case("equal sizes", resized(specs, shapes, size=side))
            return
        most = LONGEST_ATTENDED if any(outline.attends for outline in outlines) else _LONGEST
        most = min(most, max(int(_LONGEST_OUTPUT / sampler.stretch), 1))
        lengths = {min(length, most) for outline in outlines for length in _position_tables(outline, sampler)}
        for length in sorted(lengths)[-_MOST_SIZES:] or [min(_LONG, most)]:
            found = case("long sequences", resized(specs, shapes, size=length))
            if found is None and lengths and resized(specs, shapes, size=length + 1) != resized(specs, shapes, size=1):
                length = largest_accepted(
                    lambda size: case("", resized(specs, shapes, size=size), True) is not None, 1, length - 1
                )
                found = case("long sequences", resized(specs, shapes, size=length))
            yield found
        ends = [x for outline in outlines[:1] for x in (*outline.inputs.values(), *outline.outputs)]
        fixed = {size for x in ends for size in x.dims or () if isinstance(size, int) and size <= _LARGEST_COINCIDING}
        for size in (*(sorted(fixed - {0, 1})[-2:] or [3]), 1):
            yield case("equal sizes", resized(specs, shapes, batch=size, size=size))

    yield from filter(None, aimed())


def boundary_cases(sampler: Sampler) -> Iterator[Case]:
    """Yields a case for each shape at which the source may take a branch that its graph lacks, if it accepts that."""
    if (outline := sampler.source.outline) is None or not sampler.specs:
        return
    for given, is_mismatched in outline.boundaries:
        shapes = {spec.name: given[spec.name] for spec in sampler.specs}
        pairs = (pair for spec in sampler.specs for pair in zip(spec.dims or (), shapes[spec.name], strict=False))
        size = max((size for dim, size in pairs if isinstance(dim, str)), default=0)
        if outline.can_afford(shapes, size):
            case = sampler.case("a size that the export did not cover", sampler.draw(NOISE, shapes, is_full=True))
            if case and has_results(case):
                yield case._replace(is_mismatched=is_mismatched)


def _position_tables(outline: Outline, sampler: Sampler) -> Iterator[int]:
    """Yields the lengths of the constants whose rows are picked by something other than an input's values."""
    purposes = [purpose for purpose in sampler.purposes.values() if purpose.role is Role.INDEX]
    direct = {lookup.use.operation for purpose in purposes for lookup in purpose.lookups}
    for lookup in computed_lookups(outline):
        table, result = lookup.inputs[0], lookup.outputs[0]
        if lookup in direct or table is None or not table.dims:
            continue
        if lookup.op == "Gather":
            lengths = [table.dims[lookup.attributes.get("axis", 0)]]
        else:
            lengths = [old for old, new in zip(table.dims, result.dims or table.dims, strict=True) if old != new]
        yield from (int(length) for length in lengths or table.dims if int(length) > 1)


def _tested_sizes(outline: Outline) -> Iterator[int]:
    """Yields the sizes at and just past each constant that a size is compared with or limited to."""
    for operation in outline.operations:
        if operation.op in COMPARISONS | LIMITS and operation.outputs[0] in outline.from_shapes:
            for value in map(scalar, operation.inputs):
                if value is not None and 1 < value <= LONGEST_ATTENDED:
                    yield from (int(value), int(value) + 1)
