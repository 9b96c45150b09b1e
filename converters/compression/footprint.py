"""How large a written file is, and how fast it runs on this CPU."""

import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..core.arrays import Tensors
from ..formats.onnx.session import open_session, run_session

_MOST_RUNS, _ENOUGH_SECONDS = 15, 0.5


class Footprint(NamedTuple):
    """A file's size, and the median time of one run."""

    size: int
    seconds: float | None


def measure_footprint(path: Path, feeds: Tensors | None) -> Footprint:
    """Measures a file that is alone in its folder, but for its external data."""
    size = sum(file.stat().st_size for file in path.parent.iterdir())
    if feeds is None:
        return Footprint(size, None)
    session = open_session(path)
    run_session(session, feeds)  # the first run allocates
    times: list[float] = []
    while len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS:
        started = time.perf_counter()
        run_session(session, feeds)
        times.append(time.perf_counter() - started)
    return Footprint(size, statistics.median(times))


def footprint_facts(footprints: Mapping[str, Footprint], feeds: Tensors | None) -> dict[str, Any]:
    """Returns the facts of a report that set files side by side."""
    sizes = {"megabytes": {name: found.size / 1e6 for name, found in footprints.items()}}
    if feeds is None:
        return sizes | {"timed_on": "nothing, as the model runs on no inputs that could be made up"}
    return sizes | {
        "milliseconds": {name: found.seconds and found.seconds * 1e3 for name, found in footprints.items()},
        "timed_on": "this CPU, with " + ", ".join(f"{name} {list(x.shape)}" for name, x in feeds.items()),
    }
