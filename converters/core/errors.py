"""The ways in which a command fails, each with its exit code."""

from __future__ import annotations

import difflib
import errno
import os
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path

    from .signature import Signature

_PLEASE_REPORT = (
    "\nThis is a fault in modelport, not in your files. "
    "Please report it, with the traceback that MODELPORT_TRACEBACK=1 shows."
)
_PARSING_ERRORS = (ValueError, EOFError, OverflowError, RecursionError)
_BAD_OFFSET = (None, errno.EINVAL, errno.EOVERFLOW)  # h5py and zipfile report damage as an OSError


class ModelportError(Exception):
    """The base of our errors. Its message names the file, the cause and the next step."""

    exit_code = 2


class InputError(ModelportError):
    """Bad usage, or a file that is missing, damaged or contradicts itself."""


class RejectedInputs(InputError):
    """The model does not run on inputs of these shapes or values."""


class ShapeError(InputError, ValueError):
    """Data that does not fit its declared shape or layout, found by a helper that knows neither file nor node."""


class ProblemKind(Enum):
    """Why a node is refused, for code that decides what to try next."""

    UNSUPPORTED = auto()
    """We have no lowering for it. Another converter may."""
    INEXACT = auto()
    """No converter could reproduce what it computes."""
    UNKNOWN_ATTRIBUTE = auto()
    """It has an attribute that we do not know, and that another converter might ignore."""
    MALFORMED = auto()
    """It lacks an attribute or has the wrong number of inputs, as in a damaged file."""
    NEEDS_SHAPE = auto()
    """It converts once the user fixes the shape of an input."""


class Problem(NamedTuple):
    """One node that cannot be converted."""

    node: str
    op: str
    reason: str
    kind: ProblemKind = ProblemKind.UNSUPPORTED


class UnsupportedError(ModelportError):
    """The model is sound, but cannot be converted exactly.

    A lowering raises it with a `kind`. The driver gathers those into one error with `problems`.
    """

    def __init__(
        self,
        message: str,
        problems: Sequence[Problem] = (),
        signature: Signature | None = None,
        *,
        kind: ProblemKind = ProblemKind.UNSUPPORTED,
    ) -> None:
        super().__init__(message)
        self.problems = problems
        self.signature = signature
        self.kind = kind


class UnverifiedError(ModelportError):
    """Parity could not be checked."""

    exit_code = 3


class InternalError(ModelportError):
    """A fault in modelport itself. The user's files are not to blame."""

    exit_code = 4

    def __str__(self) -> str:
        return super().__str__().removesuffix(_PLEASE_REPORT) + _PLEASE_REPORT


def listed(names: Iterable[object], most: int = 8) -> str:
    """Returns the names for a message, as in `'a', 'b' and 3 more`."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns a sentence to append to a message about a misspelt name."""
    known = list(known)
    near = [other for other in known if other.lower().endswith("/" + name.lower())][:3]
    if near := near or difflib.get_close_matches(name, known):
        return f" Did you mean {' or '.join(map(repr, near))}?"
    return f" There are: {listed(known)}." if known else ""


def describe_problems(problems: Iterable[Problem]) -> str:
    """Returns one line for each op and reason, with the nodes that share them."""
    nodes: dict[tuple[str, str], list[str]] = {}
    for problem in problems:
        nodes.setdefault((problem.op, problem.reason), []).append(problem.node)
    return "\n".join(f"  {op} ({listed(names, 4)}): {reason}" for (op, reason), names in nodes.items())


@contextmanager
def error_context(where: object) -> Iterator[None]:
    """Turns an exception that nothing foresaw into an InternalError, and says where it happened.

    Contexts nest, as in `net.pb: Conv2D 'conv1': ...`. Refusals and failures of the machine pass unchanged.
    """
    try:
        yield
    except InternalError as error:
        if str(error).partition(": ")[0] not in str(where).split(" + "):
            error.args = (f"{where}: {error}",)
        raise
    except Exception as error:
        if isinstance(error, ModelportError) or _machine_failure(error):
            raise
        raise InternalError(f"{where}: internal error ({type(error).__name__}: {error}).") from error


@contextmanager
def command_context(where: object) -> Iterator[None]:
    """Gives every failure of a whole command an exit code: only a ModelportError leaves it."""
    try:
        with error_context(where):
            yield
    except (OSError, MemoryError, ImportError) as error:
        raise InputError(f"{where}: {_machine_failure(error)}") from error


@contextmanager
def reading(path: Path, file_type: str) -> Iterator[None]:
    """Blames `path` for a parsing error: whatever a parsing library raises, or a ValueError from a parser of ours."""
    with error_context(path):
        try:
            yield
        except Exception as error:
            if not _is_parsing_error(error):
                raise
            cause = str(error).strip().rstrip(".") or type(error).__name__
            raise InputError(
                f"{path}: not a readable {file_type}: {cause}. Is it damaged or cut off? Fetch it again."
            ) from error


def raised_by_library(error: BaseException) -> bool:
    """True if the error comes from inside another package, or is of a type that another package defines."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if not _is_ours(frame.f_globals.get("__package__")):
        return True
    return type(error).__module__ != "builtins" and not _is_ours(type(error).__module__)


def requested_traceback(error: ModelportError) -> str:
    """Returns the traceback of an error that nothing foresaw, if MODELPORT_TRACEBACK asks for it."""
    is_unforeseen = isinstance(error, InternalError) or isinstance(error.__cause__, MemoryError | ImportError)
    return "".join(traceback.format_exception(error)) if is_unforeseen and os.environ.get("MODELPORT_TRACEBACK") else ""


def _is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "modelport"


def _is_parsing_error(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in _BAD_OFFSET
    if isinstance(error, ModelportError | MemoryError | ImportError | NameError):
        return isinstance(error, ShapeError)
    return isinstance(error, _PARSING_ERRORS) or raised_by_library(error)


def _machine_failure(error: Exception) -> str | None:
    """Returns the message for an error that is the fault of neither the model nor modelport."""
    if isinstance(error, MemoryError):
        return f"out of memory{f' ({error})' if str(error) else ''}. Free some, or pass smaller --inputs."
    if isinstance(error, OSError):
        return f"the operating system reports: {error}."
    if isinstance(error, ImportError) and not _is_ours(error.name):
        return f"a package that this needs cannot be imported ({error}). Install it, or install it again."
    return None
