"""Serves `tensorflow/execution` in an interpreter that has TensorFlow but not modelport."""

from __future__ import annotations

import json
import os
from importlib import import_module
from typing import Any

import numpy as np


class Worker:
    def __init__(self, arrays: dict[str, Any], **arguments: Any) -> None:
        os.environ["KERAS_BACKEND"] = "tensorflow"  # whatever the user has chosen for other work
        import_module("tensorflow").compat.v1.enable_eager_execution()  # for tracing Keras in TensorFlow 1
        from .execution.opening import open_executor

        self._executor = open_executor(**arguments)
        self.description = self._executor.description

    def run(self, feeds: dict[str, Any], fetch: list[str], steps_from: list[str] | None = None) -> dict[str, Any]:
        if steps_from is None:
            return dict(self._executor.run(feeds, fetch))
        return {"steps": np.frombuffer(json.dumps(self._executor.steps(steps_from, fetch)).encode(), np.uint8)}
