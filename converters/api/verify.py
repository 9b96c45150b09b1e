"""Judges a file that exists already."""

from typing import Any

from ..errors import MismatchError
from ..formats import identify, read_graph
from ..interface import Written
from ..options import Options, Paths
from ..parity.judge import judge
from ..report import Report
from .describe import new_report


def verify(source: Paths, against: Paths, **options: Any) -> Report:
    """Compares `against` with `source`. The report is false if they differ."""
    settings, files = Options.parse(options, "verify"), identify(source)
    report = new_report("verify", files)
    report.parity = judge(files, read_graph(files, settings).interface, Written(identify(against)), settings)
    report.exit_code = 0 if report.parity.passed else MismatchError.exit_code
    return report
