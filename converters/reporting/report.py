"""What every command returns."""

from dataclasses import dataclass

from ..core.errors import ModelportError
from .results import Results
from .terminal import as_text


@dataclass
class Report(Results):
    """What a command found. It is true if the command succeeded, and prints as the command line does."""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return as_text(self)


class MismatchError(ModelportError):
    """The results differ."""

    exit_code = 1

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report
