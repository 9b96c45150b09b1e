"""A report as one HTML page, which runs no script and fetches nothing."""

import html
import math
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from string import Template

from .report import Report
from .results import Fault, Table, Verdict
from .terminal import extent, findings, inputs_of, overview, printable, shown

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 880, 260, 48, 22
_LOWEST, _HIGHEST = -9, 1  # powers of ten
_PICTURE_SIZE = 320


def as_page(report: Report) -> str:
    """Returns a report as one HTML page that needs no other file."""
    verdict = report.parity
    if verdict is None:
        state, headline = ("", "Parity was not checked") if report.ok else ("failed", "The results differ")
    else:
        state, headline = ("passed", "The results agree") if verdict.passed else ("failed", "The results differ")
    subject = f"modelport {report.command} {' '.join(report.source)}"
    body = [f'<header class="{state}"><h1>{headline}</h1><p>{_text(subject)}</p></header>']
    body += _verdict(verdict) if verdict else []
    body += ["<h2>Model</h2>", _rows([*overview(report), *(("Wrote", path) for path in report.written)])]
    rewrites = Table(
        "Rewrites", ["rewrite", "times"], [[name.replace("_", " "), n] for name, n in report.rewrites.items()]
    )
    body += [_table(table) for table in (rewrites, *report.tables) if table.rows]
    template = Template(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.substitute(title=_text(f"{headline}: {subject}"), body="\n".join(body))


def _text(value: object) -> str:
    return html.escape(printable(shown(value)))


def _rows(rows: Iterable[tuple[str, str]]) -> str:
    cells = (f'<tr><th scope="row">{_text(label)}</th><td>{_text(value)}</td></tr>' for label, value in rows)
    return f"<table>{''.join(cells)}</table>"


def _table(table: Table) -> str:
    head = "".join(f"<th>{_text(column)}</th>" for column in table.columns)
    rows = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in table.rows)
    return f"<h2>{_text(table.title)}</h2><table><tr>{head}</tr>{rows}</table>"


def _verdict(verdict: Verdict) -> Iterator[str]:
    compared = [("Reference", verdict.reference), ("Target", verdict.target)]
    compared += [("Compared on", extent(verdict)), ("Inputs", inputs_of(verdict))] if verdict.inputs else []
    yield _rows(row for row in (*findings(verdict), *compared) if row[1])
    rows = [
        [
            tensor.name,
            place,
            str(tensor).removeprefix("error "),
            "agrees" if tensor.judged <= verdict.tolerance else "differs",
        ]
        for place, tensors in (("output", verdict.outputs), ("inner", verdict.inner))
        for tensor in tensors
    ]
    if rows:
        yield _table(Table("Errors", ["tensor", "kind", "error", f"at a tolerance of {verdict.tolerance:g}"], rows))
    if verdict.layers:
        caption = (
            "The largest difference after each layer, as a share of its largest value. Point at a dot for its name."
        )
        yield f"<h2>Error by layer</h2><figure>{_plot(verdict)}<figcaption>{caption}</figcaption></figure>"
    if verdict.fault and verdict.fault.picture:
        last_layer = (verdict.fault.source_span or [verdict.fault.source])[-1]
        yield f"<h2>Where the result of {_text(last_layer.name)} differs</h2>{_picture(verdict.fault)}"


def _height_of(error: float) -> float:
    power = min(math.log10(max(error, 10.0**_LOWEST)), _HIGHEST)
    return round(_MARGIN + (_HEIGHT - 2 * _MARGIN) * (_HIGHEST - power) / (_HIGHEST - _LOWEST), 1)


def _plot(verdict: Verdict) -> str:
    layers, parts = verdict.layers, []
    for power in range(_LOWEST, _HIGHEST + 1, 2):
        y, bound = _height_of(10.0**power), {_LOWEST: "≤", _HIGHEST: "≥"}.get(power, "")
        parts.append(f'<line class="grid" x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{bound}1e{power}</text>')
    y = _height_of(verdict.tolerance)
    parts.append(f'<line class="limit" x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>')
    parts.append(f'<text x="{_WIDTH}" y="{y - 5}" text-anchor="end">tolerance</text>')
    parts.append(f'<text x="{_LEFT}" y="{_HEIGHT - 3}">first layer</text>')
    parts.append(f'<text x="{_WIDTH}" y="{_HEIGHT - 3}" text-anchor="end">last of {len(layers)} compared</text>')

    step = (_WIDTH - _LEFT) / len(layers)
    points = [(round(_LEFT + step * (index + 0.5), 1), _height_of(layer.error)) for index, layer in enumerate(layers)]
    parts.append(f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}"/>')
    for layer, (x, y) in zip(layers, points, strict=True):
        over, title = "over" * (layer.error > verdict.tolerance), _text(f"{layer.name}: {layer.error:.1e}")
        parts.append(f'<circle class="{over}" cx="{x}" cy="{y}" r="3"><title>{title}</title></circle>')
    if fault := verdict.fault:
        names = {layer.name for layer in fault.source_span}
        parts += [_mark(fault, point) for layer, point in zip(layers, points, strict=True) if layer.name in names][:1]
    size = f'viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    return f'<svg class="plot" {size} role="img" aria-label="Error by layer">{"".join(parts)}</svg>'


def _mark(fault: Fault, point: Sequence[float]) -> str:
    x, y = point
    anchor = "start" if x < _WIDTH / 2 else "end"
    label = f'<text class="marked" x="{x}" y="{y - 11}" text-anchor="{anchor}">{_text(fault.source.name[-60:])}</text>'
    return f'<path class="mark" d="M{x - 7} {y}a7 7 0 1 0 14 0a7 7 0 1 0-14 0"/>{label}'


def _picture(fault: Fault) -> str:
    rows, columns = len(fault.picture), len(fault.picture[0])
    worst, cell = max(map(max, fault.picture)), min(_PICTURE_SIZE // max(rows, columns // 2), 40)
    cells = "".join(
        f'<rect x="{x}" y="{y}" width="1" height="1" opacity="{error / worst:.2f}"/>'
        for y, row in enumerate(fault.picture)
        for x, error in enumerate(row)
        if error > worst / 200
    )
    size = f'viewBox="0 0 {columns} {rows}" width="{columns * cell}" shape-rendering="crispEdges"'
    caption = (
        "An image's height and width, or else the tensor's rows and last axis. The strongest colour is an error of "
        f"{worst:.1e} of the largest value, in any example or channel."
    )
    svg = f'<svg class="picture" {size} role="img" aria-label="Where the tensor differs">{cells}</svg>'
    return f"<figure>{svg}<figcaption>{caption}</figcaption></figure>"
