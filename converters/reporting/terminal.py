"""A report as plain text."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..core.errors import listed
from .results import Results, Table, Tensor, Verdict

_MOST_GAPS = 3


def printable(text: str) -> str:
    """Escapes control characters other than the line break, which a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def as_text(report: Results) -> str:
    """Returns a report as the command line prints it."""
    rows = overview(report)
    if report.rewrites:
        rows.append(("Rewrites", shown({name.replace("_", " "): count for name, count in report.rewrites.items()})))
    rows += _verdict(report.parity) if report.parity else []
    rows += [("Wrote", path) for path in report.written]
    lines = [*_aligned(rows), *(line for table in report.tables for line in _table(table))]
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def overview(report: Results) -> list[tuple[str, str]]:
    """Returns the source, inputs, outputs, facts and notes of a report, as labelled rows."""
    rows = [("Source", f"{' + '.join(report.source)} ({report.format})")]
    rows += [("Input", _tensor(tensor)) for tensor in report.inputs]
    rows += [("Output", _tensor(tensor)) for tensor in report.outputs]
    rows += [(name.replace("_", " ").capitalize(), shown(value)) for name, value in report.facts.items()]
    return rows + [("Note", note) for note in report.notes]


def _tensor(tensor: Tensor) -> str:
    shape = "of unknown shape" if tensor.shape is None else f"[{', '.join(map(str, tensor.shape))}]"
    return " ".join(filter(None, [tensor.name, tensor.dtype, shape, tensor.layout]))


def _verdict(verdict: Verdict) -> Iterator[tuple[str, str]]:
    yield "Parity", f"{'passed' if verdict.passed else 'FAILED'}: {verdict.target} against {verdict.reference}"
    if verdict.inputs:
        yield "", extent(verdict)
    # The worst tensor, and every other that failed or that only rounding excuses.
    ranked = sorted([*verdict.outputs, *verdict.inner], key=lambda tensor: -tensor.error)
    for tensor in ranked[:1] + [tensor for tensor in ranked[1:] if tensor.error > verdict.tolerance]:
        name = tensor.name + " (inner)" * (tensor not in verdict.outputs)
        worst = "worst is " * (tensor is ranked[0] and len(ranked) > 1 and tensor.error > 0)
        inputs = f", with {tensor.inputs}" if tensor.inputs and tensor.error else ""
        yield "", f"{worst}{name}: {tensor} (allowed {verdict.tolerance:g}){inputs}"
    yield from findings(verdict)


def extent(verdict: Verdict) -> str:
    """Says on how many cases the models were compared, and what share of the weights those reached."""
    count, coverage = len(verdict.inputs), verdict.coverage
    cases = f"{count:,} case{'s' * (count != 1)}"
    if coverage is None or coverage.weights == 0:
        return cases
    if coverage.weights is None:
        return f"{cases}; the coverage is not known, since the source's graph could not be read"
    share = coverage.covered * 1000 // coverage.weights / 10  # rounded down, so that 100% means all
    return f"{cases}, covering {share:g}% of {coverage.weights:,} weights"


def inputs_of(verdict: Verdict) -> str:
    """Lists the inputs of a verdict. Those of one shape name it once: `zeros, 0..1 [1, 8]`."""
    by_shape: dict[str, list[str]] = {}
    for label in verdict.inputs:
        name = re.sub(r" \[[\d, ]*\]$", "", label)
        by_shape.setdefault(label.removeprefix(name), []).append(name)
    return "; ".join(", ".join(names) + shape for shape, names in by_shape.items())


def findings(verdict: Verdict) -> Iterator[tuple[str, str]]:
    """Yields what went wrong and where, as labelled sentences."""
    if verdict.failure:
        yield "Failure", verdict.failure
    if fault := verdict.fault:
        yield "Fault", f"at {fault.source} in the source, {fault.target} in the target"
        for side, span in (("source", fault.source_span), ("target", fault.target_span)):
            if len(span) > 1:
                yield "", f"the {side}'s layers between matched tensors: {listed(span, 6)}"
        if fault.is_drift:
            yield "", f"drift: errors add up, but alone no layer is off by more than this one's {fault.error:.1e}"
        else:
            how = f"is off by {fault.error:.1e}" if math.isfinite(fault.error) else "differs"
            yield "", f"run alone on the same values, it {how} (with {fault.inputs})"
        if fault.cause:
            yield "Likely cause", fault.cause
    if verdict.passing_tolerance is not None and verdict.passing_tolerance < 1:
        yield "Tolerance", f"these results would pass with --tolerance {verdict.passing_tolerance:g}"
    if gaps := verdict.coverage and verdict.coverage.gaps:
        more = f"; and {len(gaps) - _MOST_GAPS:,} more" * (len(gaps) > _MOST_GAPS)
        yield "Not covered", "; ".join(gaps[:_MOST_GAPS]) + more
    yield from (("Note", note) for note in verdict.notes)


def shown(value: Any) -> str:
    """Formats a fact or a table's cell."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {shown(item)}" for name, item in value.items())
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def _table(table: Table) -> list[str]:
    rows = [table.columns, *([shown(cell) for cell in row] for row in table.rows)]
    return ["", table.title, *(f"  {line}" for line in _aligned(rows))]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
