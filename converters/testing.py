"""Parity as an assertion, for pytest and the like."""

from typing import Any

from .commands.verify import verify
from .core.errors import UnverifiedError
from .core.options import PathLike, Paths
from .reporting.report import Report


def assert_parity(
    source: Paths, against: Paths | None = None, *, expect: PathLike | None = None, **options: Any
) -> Report:
    """Fails, with the report as its message, unless `verify` with the same arguments shows that the results agree."""
    __tracebackhide__ = True
    try:
        report = verify(source, against, expect=expect, **options)
    except UnverifiedError as error:
        raise AssertionError(str(error)) from None
    if not report.ok:
        raise AssertionError(f"The results differ.\n{report}")
    return report
