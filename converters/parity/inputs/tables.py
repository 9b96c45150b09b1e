"""Makes cases that reach every row of the tables that inputs index.

Running a large model on a whole vocabulary takes too long. So the lookups alone are run on every row, in both models,
and the whole models on the rows that differ there, and on as many others as there is time for.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import RejectedInputs
from ...core.outline import Operation
from ..case import Case
from ..tensor_ids import IN, INNER
from .roles import Lookup, Role
from .sampler import Sampler
from .shapes import Shapes, elements, resized
from .values import NOISE, columns_of

_MOST_PRODUCTS = 1 << 31  # for all cases together: about one run of ResNet-18
_MOST_CASES, _MOST_LOOKUP_RUNS = 64, 4096
_ROWS_AT_ONCE, _MOST_ELEMENTS = 8192, 1 << 20
_SAME_ROW = 1e-6


class TableSweep:
    """Walks through the tables. `reached` has the values of the input that each of the source's lookups was given."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self.reached: dict[Operation, set[int]] = {}
        self._compared: dict[object, tuple[Array, Array]] = {}

    def cases(self, shapes: Shapes) -> Iterator[Case]:
        """Yields the cases. The source is known to accept `shapes`."""
        for name, purpose in self._sampler.purposes.items():
            if purpose.role is not Role.INDEX:
                continue
            own = [lookup for lookup in purpose.lookups if lookup.model is self._sampler.source]
            for lookup in {each.use.path.columns: each for each in own or purpose.lookups}.values():
                alike = [each for each in purpose.lookups if each.use.path.columns == lookup.use.path.columns]
                yield from self._sweep(name, lookup, alike, shapes)

    def _sweep(self, name: str, lookup: Lookup, alike: list[Lookup], shapes: Shapes) -> Iterator[Case]:
        sampler, part = self._sampler, columns_of(lookup)
        stop = min(lookup.indices.stop, sampler.bounds.get(name, lookup.indices.stop))
        if not (rows := np.arange(lookup.indices.start, stop)).size:
            return
        affordable = max(_MOST_PRODUCTS // max(self._dense_weights(), 1), 1)
        own = [each for each in alike if each.model is sampler.source]
        base = self._base(name, part, shapes, min(rows.size, affordable, _ROWS_AT_ONCE))
        room = base[IN + name][part].size
        count = min(math.ceil(min(rows.size, affordable) / room), _MOST_CASES)

        differing = rows[:0]
        in_target = [each for each in alike if each not in own]
        for mine, theirs in zip(own, in_target or repeat(None), strict=False):
            with suppress(RejectedInputs):
                same, others = self._compare_once(name, mine, theirs, shapes, rows)
                self._note(mine, same)
                differing = np.concatenate([differing, others])
        spread = rows[np.linspace(0, rows.size - 1, min(rows.size, count * room)).round().astype(int)]
        spread = np.random.default_rng(0).permutation(spread)
        groups = [("table rows that differ", differing[:room])] if differing.size else []
        groups += [
            (f"table rows, part {n + 1}", spread[n * room :][:room]) for n in range(math.ceil(spread.size / room))
        ]
        for label, group in groups:
            if case := sampler.case(label, _holding(base, name, part, group)):
                for each in own:
                    self._note(each, group)
                yield case

    def _note(self, lookup: Lookup, values: Array) -> None:
        path = lookup.use.path
        self.reached.setdefault(lookup.use.operation, set()).update(
            (values * path.scale + path.offset).astype(int).tolist()
        )

    def _base(self, name: str, part: Any, shapes: Shapes, rows: int, whole: bool = True) -> dict[str, Array]:
        """Returns inputs with room for so many indices, as far as the source takes a larger batch."""
        sampler = self._sampler
        single = resized(sampler.specs, shapes, batch=1)
        batch = math.ceil(rows / max(np.empty(single[name], bool)[part].size, 1))
        wide = resized(sampler.specs, shapes, batch=max(min(batch, _MOST_ELEMENTS // max(elements(single), 1)), 1))
        if elements(wide) > elements(shapes):
            pair = sampler.draw(NOISE, resized(sampler.specs, shapes, batch=3))
            if not whole or sampler.case("", pair, is_trial=True):
                return sampler.draw(NOISE, wide, is_full=True)
        return sampler.draw(NOISE, shapes, is_full=True)

    def _compare_once(
        self, name: str, mine: Lookup, theirs: Lookup | None, shapes: Shapes, rows: Array
    ) -> tuple[Array, Array]:
        """Compares two tables only once if several inputs index them directly, as an encoder's and a decoder's do."""
        if theirs is None or not (_is_direct(mine) and _is_direct(theirs)):
            return self._compare_lookups(name, mine, theirs, shapes, rows)
        key = (mine.use.others[0], theirs.use.others[0], rows[0], rows.size)
        if key not in self._compared or not self._compared[key][0].size:
            self._compared[key] = self._compare_lookups(name, mine, theirs, shapes, rows)
        return self._compared[key]

    def _compare_lookups(
        self, name: str, mine: Lookup, theirs: Lookup | None, shapes: Shapes, rows: Array
    ) -> tuple[Array, Array]:
        """Returns the rows that both lookups give alike, and the others, of which the least alike come first."""
        part, pair = columns_of(mine), (self._sampler.source, self._sampler.target)
        tensors = [_result(mine), _result(theirs) if theirs else self._matched(_result(mine))]
        if not all(model and model.can_fetch(tensor) for model, tensor in zip(pair, tensors, strict=True)):
            return rows[:0], rows[:0]
        base = self._base(name, part, shapes, min(rows.size, _ROWS_AT_ONCE), whole=False)
        room = base[IN + name][part].size
        rows, errors = rows[: room * _MOST_LOOKUP_RUNS], []
        for start in range(0, rows.size, room):
            inputs = _holding(base, name, part, rows[start : start + room])
            expected, actual = (
                np.asarray(model.compute_watching(inputs, [], [str(tensor)])[1][str(tensor)], np.float32)
                for model, tensor in zip(self._sampler.models, tensors, strict=True)
            )
            if expected.size != actual.size or expected.size % room or not expected.size:
                return rows[:0], rows[:0]
            expected, actual = expected.reshape(room, -1), actual.reshape(room, -1)
            with np.errstate(all="ignore"):
                errors.append(np.abs(actual - expected).max(1) / (np.abs(expected).max(1) + 1e-30))
        error = np.nan_to_num(np.concatenate(errors)[: rows.size], nan=np.inf)
        # If a factor was folded into one table, all rows differ, and a wrong one differs by another amount.
        with np.errstate(all="ignore"):
            order = np.argsort(-np.abs(error - np.median(error)), kind="stable")
        return rows[error <= _SAME_ROW], rows[order][error[order] > _SAME_ROW]

    def _matched(self, tensor: str | None) -> str | None:
        """Returns the target's name for a tensor of the source, if it has that in the same layout."""
        target = self._sampler.target
        binding = target.bindings.get(f"{INNER}{tensor}") if target else None
        return binding.tensor if binding and not binding.perm else None

    def _dense_weights(self) -> int:
        """Returns the number of weights that each index is multiplied by, which is about what it costs."""
        outline = self._sampler.source.outline
        products = (each for each in (outline.operations if outline else ()) if each.op != "Gather")
        return sum(math.prod(x.shape) for each in products for x in each.inputs if x and x.is_constant)


def _result(lookup: Lookup) -> str | None:
    """Returns the name of a lookup's result, if that has one row of the table for each index."""
    operation = lookup.use.operation
    return operation.outputs[0].tensor if operation.op == "Gather" and not operation.attributes.get("axis") else None


def _is_direct(lookup: Lookup) -> bool:
    """True if the lookup picks from a constant, by an input as it is."""
    table, indices = lookup.use.operation.inputs[:2]
    outline = lookup.model.outline
    return bool(table and table.is_constant and outline and _result(lookup) and indices in outline.inputs.values())


def _holding(base: dict[str, Array], name: str, part: Any, rows: Array) -> dict[str, Array]:
    """Returns the inputs with `rows`, repeated as needed, as the indices of one."""
    values = base[IN + name].copy()
    values[part] = np.resize(rows, values[part].shape)
    return base | {IN + name: values}
