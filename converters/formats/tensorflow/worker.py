"""Serves `tensorflow/execution` in an interpreter that has TensorFlow but not modelport."""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np


class Worker:
    def __init__(self, arrays: dict[str, Any], **arguments: Any) -> None:
        # On the module path, the folder above it would hide the real TensorFlow and Keras.
        package = sys.modules["modelport_execution"] = ModuleType("modelport_execution")
        package.__path__ = [str(Path(__file__).parents[3] / "tensorflow" / "execution")]
        os.environ["KERAS_BACKEND"] = "tensorflow"  # whatever the user has chosen for other work
        import_module("tensorflow").compat.v1.enable_eager_execution()  # for tracing Keras in TensorFlow 1
        self._executor = import_module("modelport_execution.opening").open_executor(**arguments)
        self.description = self._executor.description

    def run(self, feeds: dict[str, Any], fetch: list[str], steps_from: list[str] | None = None) -> dict[str, Any]:
        if steps_from is None:
            return dict(self._executor.run(feeds, fetch))
        return {"steps": np.frombuffer(json.dumps(self._executor.steps(steps_from, fetch)).encode(), np.uint8)}
