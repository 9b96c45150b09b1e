"""What became of the entries of a modelport.toml."""

from dataclasses import dataclass, field

from ...reporting import Report

_RESULTS = {0: "passed", 1: "differs", 2: "refused", 3: "unverified", 4: "internal error"}


@dataclass
class Outcome:
    """The result of one entry."""

    name: str
    command: str
    exit_code: int
    seconds: float
    message: str = ""
    report: Report | None = None

    @property
    def result(self) -> str:
        is_unchecked = self.report is not None and self.report.parity is None and self.exit_code == 0
        return "done" if is_unchecked else _RESULTS[self.exit_code]

    @property
    def details(self) -> str:
        return "\n".join(filter(None, [self.message, "" if self.report is None else str(self.report)]))


@dataclass
class CheckReport(Report):
    """A report with the outcome of each entry."""

    outcomes: list[Outcome] = field(default_factory=list)
