"""Serves `tensorflow/execution` in an interpreter that has TensorFlow but not modelport."""

from __future__ import annotations

import json
import os
from importlib import import_module
from typing import Any

import numpy as np

from .execution.loader import Loader


class Worker:
    """Runs the model that `loader` opens."""

    def __init__(self, _: dict[str, Any], loader: list[Any], rules: dict[str, list[str]]) -> None:
        os.environ["KERAS_BACKEND"] = "tensorflow"  # whatever the user has chosen for other work
        import_module("tensorflow").compat.v1.enable_eager_execution()  # for tracing Keras in TensorFlow 1
        self._executor = Loader(*loader).open_executor(rules)
        self.description = self._executor.description

    def run(self, feeds: dict[str, Any], fetch: list[str], steps_from: list[str] | None = None) -> dict[str, Any]:
        if steps_from is None:
            return dict(self._executor.run(feeds, fetch))
        return {"steps": np.frombuffer(json.dumps(self._executor.steps(steps_from, fetch)).encode(), np.uint8)}
