"""Spreads NumPy work over the cores."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")

_limiting = threading.Lock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """Returns how many threads NumPy's BLAS may use, which follows the cores and OMP_NUM_THREADS."""
    return max([1, *(library["num_threads"] for library in _blas().info())])


def in_parallel(work: Callable[[Piece], object], pieces: Sequence[Piece]) -> None:
    """Calls `work` on each piece, in threads that take the place of those of BLAS.

    BLAS's own leave the copying around a product to one core, and spin while they wait on a busy machine.
    """
    # One caller at a time sets BLAS's limit. Another does not wait: after a fork, it would do so for ever.
    if len(pieces) < 2 or not _limiting.acquire(blocking=False):
        for piece in pieces:
            work(piece)
        return
    try:
        context, threads = copy_context(), thread_count()  # np.errstate is in the context
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda piece: context.copy().run(work, piece), pieces))
    finally:
        _limiting.release()
