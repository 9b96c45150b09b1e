"""Counts the weights that could have influenced the compared results, and names those that could not."""

import math
from collections.abc import Iterator, Mapping

from ...core.outline import Operand, Operation, Outline
from ...reporting.coverage import Coverage
from .probes import Probes, computed_lookups


def coverage_of(outline: Outline | None, probes: Probes, swept: Mapping[Operation, set[int]]) -> Coverage:
    """Returns the coverage of a source. `swept` has rows that lookups were given, beside those that `probes` saw."""
    if outline is None:
        return Coverage()
    everything, live = _operations(outline, {}), _operations(outline, probes.conditions)
    partial = set(computed_lookups(outline))
    weights, covered, gaps = 0, 0, []
    for operand, readers in outline.readers.items():
        if not operand.is_constant or operand.dtype.kind == "b" or not _is_weight(operand, readers[0][0]):
            continue
        if not any(reader in everything for reader, _ in readers):
            continue
        size, used = math.prod(operand.shape), [reader for reader, _ in readers if reader in live]
        reached = size if used else 0
        if used and partial.issuperset(used):
            reached = _reached(operand.shape, used, probes, swept)
            if not any(each in swept or each in probes.rows or each in probes.sliced for each in used):
                gaps.append(f"the table of {used[0].name!r}, whose use could not be watched")
            elif reached < size:
                gaps.append(f"{size - reached:,} of the {size:,} weights in the table of {used[0].name!r}")
        weights, covered = weights + size, covered + reached
    gaps += _unreached_sides(outline, probes, everything, live)
    return Coverage(weights, covered, list(dict.fromkeys(gaps)))


def _is_weight(operand: Operand, reader: Operation) -> bool:
    """True for a float or a byte tensor. Wider integers are sizes and indices, and a lone number is a setting."""
    is_number = operand.dtype.kind == "f" or operand.dtype.itemsize == 1
    return is_number and math.prod(map(int, operand.dims or ())) > 1 and reader.op != "Resize"


def _operations(outline: Outline, conditions: Mapping[Operand, set[bool]]) -> set[Operation]:
    """Returns the operations that lead to the outputs, without the branches that `conditions` never chose."""
    found, pending = set[Operation](), list[Operand | None](outline.outputs)
    while pending:
        operand = pending.pop()
        if operand is None or (operation := outline.writers.get(operand)) is None or operation in found:
            continue
        found.add(operation)
        condition = operation.inputs[0] if operation.op in ("If", "Where") else None
        sides = conditions.get(condition, {True, False}) if condition else {True, False}
        skipped = {"then_branch": True not in sides, "else_branch": False not in sides}
        if operation.op == "Where":
            pending += [condition, *(operation.inputs[1 if side else 2] for side in sides)]
        elif operation.op not in ("Shape", "Size"):
            pending += operation.inputs
        pending += [x for name, body in operation.bodies.items() if not skipped.get(name) for x in body.outputs]
    return found


def _reached(
    shape: tuple[int, ...], lookups: list[Operation], probes: Probes, swept: Mapping[Operation, set[int]]
) -> int:
    """Returns how many of a table's weights were read. A lookup that could not be watched counts for none."""
    size, length = math.prod(shape), shape[lookups[0].attributes.get("axis", 0)]
    # A row that a usual case read may have been masked, so those count only if no sweep went through the table.
    read = (swept.get(lookup, probes.rows.get(lookup, ())) for lookup in lookups)
    rows = {row % length for each in read for row in each}
    return min(size, max(len(rows) * size // length, *(probes.sliced.get(lookup, 0) for lookup in lookups)))


def _unreached_sides(
    outline: Outline, probes: Probes, everything: set[Operation], live: set[Operation]
) -> Iterator[str]:
    for condition, sides in probes.conditions.items():
        for choice, _ in outline.readers[condition]:
            if len(sides) == 1 and choice.op in ("If", "Where") and choice in live:
                unread = choice.op == "If" or outline.writers.get(choice.inputs[2 if True in sides else 1] or condition)
                if unread is True or (unread in everything and unread not in live):
                    yield f"the branch of {choice.name!r} for a {'false' if True in sides else 'true'} condition"
    for threshold in probes.thresholds:
        if not threshold.is_crossed and threshold.operation in live:
            side = "above" if threshold.high <= threshold.value else "below"
            yield f"values {side} {threshold.value:g} at {threshold.operation.name!r}"
