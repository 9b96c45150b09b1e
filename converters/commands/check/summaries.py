"""The result of `check` for CI systems. Names and messages stay text in both forms."""

import re
from xml.etree import ElementTree

from ...reporting import MismatchError
from ...reporting.terminal import printable
from .outcome import CheckReport


def as_junit(report: CheckReport) -> str:
    """Returns JUnit XML. Differing results are failures; refusals, crashes and timeouts are errors."""
    failures = sum(outcome.exit_code == MismatchError.exit_code for outcome in report.outcomes)
    errors = sum(outcome.exit_code > MismatchError.exit_code for outcome in report.outcomes)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", name="modelport", tests=str(len(report.outcomes)), failures=str(failures), errors=str(errors)
    )
    for outcome in report.outcomes:
        case = ElementTree.SubElement(
            suite, "testcase", classname=outcome.command, name=printable(outcome.name), time=f"{outcome.seconds:.3f}"
        )
        tag = {0: "system-out", MismatchError.exit_code: "failure"}.get(outcome.exit_code, "error")
        about = {"message": printable(outcome.message or outcome.result)} if outcome.exit_code else {}
        ElementTree.SubElement(case, tag, about).text = printable(outcome.details)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def as_markdown(report: CheckReport) -> str:
    """Returns a summary in Markdown."""
    lines = [
        f"## modelport: {report.facts['passed']} passed",
        "",
        "| Entry | Command | Result | Seconds |",
        "|---|---|---|--:|",
    ]
    lines += [f"| {_inline(o.name)} | {o.command} | {o.result} | {o.seconds:.1f} |" for o in report.outcomes]
    for outcome in report.outcomes:
        if outcome.exit_code:
            lines += [
                "",
                f"### {_inline(outcome.name)}",
                "",
                *(f"    {line}" for line in printable(outcome.details).splitlines()),
            ]
    return "\n".join(lines) + "\n"


def _inline(text: str) -> str:
    """A code span, in which no markup, link or mention acts. A table cell still needs its bars escaped."""
    text = printable(text).replace("\n", "\\n").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
