"""A report as plain text."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..report import Report, Table, Tensor, Verdict


def printable(text: str) -> str:
    """Escapes control characters other than the line break, which a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def as_text(report: Report) -> str:
    rows = [("Source", f"{' + '.join(report.source)} ({report.format})")]
    rows += [("Input", _tensor(tensor)) for tensor in report.inputs]
    rows += [("Output", _tensor(tensor)) for tensor in report.outputs]
    rows += [(name.replace("_", " ").capitalize(), _value(value)) for name, value in report.facts.items()]
    if report.rewrites:
        rows.append(("Rewrites", _value({name.replace("_", " "): count for name, count in report.rewrites.items()})))
    rows += [("Note", note) for note in report.notes]
    rows += _verdict(report.parity) if report.parity else []
    rows += [("Wrote", path) for path in report.written]
    lines = [*_aligned(rows), *(line for table in report.tables for line in _table(table))]
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def _tensor(tensor: Tensor) -> str:
    shape = "of unknown shape" if tensor.shape is None else f"[{', '.join(map(str, tensor.shape))}]"
    return " ".join(filter(None, [tensor.name, tensor.dtype, shape, tensor.layout]))


def _verdict(verdict: Verdict) -> Iterator[tuple[str, str]]:
    outcome = "passed" if verdict.passed else "FAILED"
    yield "Parity", f"{outcome}: {verdict.target} against {verdict.reference}, on {', '.join(verdict.inputs)}"
    for output in verdict.outputs:
        yield "", f"{output.name}: error {output.error:.1e} (allowed {verdict.tolerance:g})"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_value(item)}" for name, item in value.items())
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def _table(table: Table) -> list[str]:
    rows = [table.columns, *([_value(cell) for cell in row] for row in table.rows)]
    return ["", table.title, *(f"  {line}" for line in _aligned(rows))]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
