"""`python serve.py WORKER.py` answers requests on its standard input, until that ends.

WORKER.py defines a class `Worker`. The first request makes one, as `Worker(arrays, **settings)`, and is answered with
its `description`. Each later one calls `run(arrays, **settings)`, which returns a dict of arrays. If that raises
ValueError, the model does not take these arrays; any other error means that it cannot be run at all.

A message is a line of JSON, then the bytes of each array that the line lists. Nothing is pickled, so the two sides may
have any versions of Python and NumPy.
"""

from __future__ import annotations

import ctypes
import json
import os
import runpy
import signal
import sys
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

_PR_SET_PDEATHSIG = 1


def send(stream: IO[bytes], fields: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    listed = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    stream.write(json.dumps([fields, listed]).encode() + b"\n")
    for array in arrays.values():
        stream.write(array.tobytes())
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], dict[str, Any]]:
    line = stream.readline()
    if not line:
        raise EOFError
    fields, listed = json.loads(line)
    arrays = {name: np.empty(shape, kind) for name, kind, shape in listed}
    for array in arrays.values():
        if stream.readinto(array.reshape(-1).view(np.uint8)) < array.nbytes:  # type: ignore[attr-defined]
            raise EOFError
    return fields, arrays


def serve(script: str, requests: IO[bytes], answers: IO[bytes]) -> None:
    worker = None
    while True:
        try:
            settings, arrays = receive(requests)
        except EOFError:
            return
        try:
            if worker is None:
                worker, results = runpy.run_path(script)["Worker"](arrays, **settings), {}
            else:
                results = worker.run(arrays, **settings)
        except Exception as error:
            is_rejection = worker is not None and isinstance(error, ValueError)
            send(answers, {"error": f"{type(error).__name__}: {error}", "rejected": is_rejection}, {})
        else:
            send(answers, {"description": worker.description}, results)


def main() -> None:
    if sys.platform == "linux":  # the end of the input goes unnoticed while a framework computes
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # frameworks print
    serve(sys.argv[1], sys.stdin.buffer, answers)


if __name__ == "__main__":
    main()
