"""Enforces `--timeout`. A framework in the middle of a run hears no signal, so the work has its own thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import TypeVar

from ...core.errors import UnverifiedError, error_context
from ...formats.runner import Runner

Result = TypeVar("Result")


@dataclass
class _Watch:
    is_over: bool = False
    runner: Runner | None = None


_current: ContextVar[_Watch | None] = ContextVar("watch", default=None)


def within(seconds: float | None, work: Callable[[], Result]) -> Result:
    """Returns the result of `work`, or raises UnverifiedError if it takes longer than `seconds`.

    Late work is cancelled if its runner has a `cancel`, and otherwise stops before its next run.
    """
    work = error_context("checking parity")(work)
    if seconds is None:
        return work()
    state, future = _Watch(), Future[Result]()

    def watched() -> None:
        _current.set(state)
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=(watched,), daemon=True)
    thread.start()
    try:
        thread.join(min(seconds, threading.TIMEOUT_MAX))
    finally:
        state.is_over = not future.done()
        if state.is_over and (cancel := getattr(state.runner, "cancel", None)):
            cancel()
    if state.is_over:
        raise UnverifiedError(f"Parity timed out after {seconds:g} s. Raise --timeout, or pass smaller --inputs.")
    return future.result()


def watch(runner: Runner) -> None:
    """Notes which runner to cancel, and raises if the time is up. Call it before each run."""
    if (state := _current.get()) is not None:
        state.runner = runner
        if state.is_over:
            raise UnverifiedError("Parity timed out.")
