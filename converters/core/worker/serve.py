"""`python serve.py WORKER` answers requests on its standard input, until that ends.

WORKER is a module of `formats`, such as `caffe.worker`, or the full name of one in modelport, with a class `Worker`.

The first request makes one, as `Worker(arrays, **settings)`, and is answered with its `description`. Each later one
calls `run(arrays, **settings)`, which returns a dict of arrays. If that raises ValueError, the model does not take
these arrays; any other error means that it cannot be run at all. A framework that aborts instead of raising says so
with `aborts = True`, and each of its runs gets a forked process.

A message is a line of JSON, then the bytes of each array that the line lists. Nothing is pickled, so the two sides may
have any versions of Python and NumPy.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np

_PR_SET_PDEATHSIG = 1


def send(stream: IO[bytes], fields: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Writes one message."""
    listed = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    stream.write(json.dumps([fields, listed]).encode() + b"\n")
    for array in arrays.values():
        stream.write(array.tobytes())
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Reads one message. Raises EOFError if the stream ends first."""
    line = stream.readline()
    if not line:
        raise EOFError
    fields, listed = json.loads(line)
    arrays = {name: np.empty(shape, dtype) for name, dtype, shape in listed}
    for array in arrays.values():
        if stream.readinto(array.reshape(-1).view(np.uint8)) < array.nbytes:  # type: ignore[attr-defined]
            raise EOFError
    return fields, arrays


def answer(worker: Any, arrays: dict[str, Any], settings: dict[str, Any], answers: IO[bytes]) -> None:
    try:
        results = worker.run(arrays, **settings)
    except Exception as error:
        send(answers, {"rejected": str(error)} if isinstance(error, ValueError) else failure(error), {})
    else:
        send(answers, {}, results)


def answer_in_fork(worker: Any, arrays: dict[str, Any], settings: dict[str, Any], answers: IO[bytes]) -> None:
    if not os.fork():
        end_with_parent()
        answer(worker, arrays, settings, answers)
        os._exit(0)
    if os.wait()[1]:
        send(answers, {"rejected": None}, {})  # the reason is in the log


def failure(error: Exception) -> dict[str, str]:
    return {"error": f"{type(error).__name__}: {error}"}


def end_with_parent() -> None:
    """Has Linux kill this process when its parent dies: the end of the input goes unnoticed during a run."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def import_worker(name: str) -> Any:
    """Imports a module of `formats` without modelport. On the module path, that folder would hide real Caffe."""
    if name.startswith("modelport."):
        return import_module(name)
    package = sys.modules["modelport_formats"] = ModuleType("modelport_formats")
    package.__path__ = [str(Path(__file__).parents[2] / "formats")]
    return import_module(f"modelport_formats.{name}")


def main() -> None:
    end_with_parent()
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # frameworks print
    settings, arrays = receive(requests)
    try:
        worker = import_worker(sys.argv[1]).Worker(arrays, **settings)
    except Exception as error:
        send(answers, failure(error), {})
        return
    send(answers, {"description": worker.description}, {})
    respond = answer_in_fork if getattr(worker, "aborts", False) and hasattr(os, "fork") else answer
    with suppress(EOFError):
        while True:
            settings, arrays = receive(requests)
            respond(worker, arrays, settings, answers)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
    sys.stdout.flush()
    os._exit(0)  # a framework takes long to tear itself down
