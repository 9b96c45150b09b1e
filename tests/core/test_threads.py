import threading
import time

import pytest

from modelport.core.threads import in_parallel, thread_count


def test_an_interruption_drops_the_pieces_that_have_not_begun():
    begun, threads = [], thread_count()

    def work(piece):
        if not piece:
            raise KeyboardInterrupt
        begun.append(piece)
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        in_parallel(work, range(200 * threads))
    assert len(begun) < 100 * threads and thread_count() == threads


def test_one_caller_does_not_wait_for_another():
    """In a forked process, the other would never finish."""
    has_begun, may_end, done = threading.Event(), threading.Event(), []

    def hold(_):
        has_begun.set()
        done.append(may_end.wait(5))

    other = threading.Thread(target=in_parallel, args=(hold, range(2)))
    other.start()
    has_begun.wait()
    in_parallel(done.append, "ab")
    may_end.set()
    other.join()
    assert done == ["a", "b", True, True]
