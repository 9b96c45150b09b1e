"""The ways in which a command fails, each with its exit code."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path

    from .interface import Interface
    from .report import Report


class ModelportError(Exception):
    """Its message names the file, the cause and the next step."""

    exit_code = 2


class InputError(ModelportError):
    """Bad usage, or a file that is missing, damaged or contradicts itself."""


class Problem(NamedTuple):
    node: str
    op: str
    reason: str


class UnsupportedError(ModelportError):
    """The model is sound, but cannot be converted exactly."""

    def __init__(self, message: str, problems: Sequence[Problem] = (), interface: Interface | None = None) -> None:
        super().__init__(message)
        self.problems = problems
        self.interface = interface


class MismatchError(ModelportError):
    """The results differ."""

    exit_code = 1

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


class UnverifiedError(ModelportError):
    """Parity could not be checked."""

    exit_code = 3


class InternalError(ModelportError):
    """A fault in modelport itself. The user's files are not to blame."""

    exit_code = 4


def listed(names: Iterable[object], most: int = 8) -> str:
    """`'a', 'b' and 3 more`"""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about a misspelt name."""
    known = list(known)
    near = [other for other in known if other.lower().endswith("/" + name.lower())][:3]
    if near := near or difflib.get_close_matches(name, known):
        return f" Did you mean {' or '.join(map(repr, near))}?"
    return f" There are: {listed(known)}." if known else ""


def describe_problems(problems: Iterable[Problem]) -> str:
    """One line for each op and reason, with the nodes that share them."""
    nodes: dict[tuple[str, str], list[str]] = {}
    for problem in problems:
        nodes.setdefault((problem.op, problem.reason), []).append(problem.node)
    return "\n".join(f"  {op} ({listed(names, 4)}): {reason}" for (op, reason), names in nodes.items())


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Blames `path` for whatever a parser raises: libraries report damage with types of their own."""
    try:
        yield
    except ModelportError:
        raise
    except Exception as error:
        cause = str(error).strip().rstrip(".") or type(error).__name__
        raise InputError(
            f"{path}: not a readable {kind}: {cause}. Is it damaged or cut off? Fetch it again."
        ) from error
