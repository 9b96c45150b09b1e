"""Parity as an assertion, for pytest and the like."""

from typing import Unpack

from .commands.verify import verify
from .core.errors import UnverifiedError
from .core.options import ModelLike, PathLike, Paths, takes_options
from .core.options.keywords import VerifyKeywords
from .reporting import Report


@takes_options("verify")
def assert_parity(
    source: ModelLike,
    against: Paths | None = None,
    *,
    expect: PathLike | None = None,
    **keywords: Unpack[VerifyKeywords],
) -> Report:
    """Fails, with the report as its message, unless `verify` with the same arguments shows that the results agree."""
    __tracebackhide__ = True
    try:
        report = verify(source, against, expect=expect, **keywords)
    except UnverifiedError as error:
        raise AssertionError(str(error)) from None
    if not report.ok:
        raise AssertionError(f"The results differ.\n{report}")
    return report
