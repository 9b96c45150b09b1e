"""Runs an ONNX file in ONNX Runtime."""

from collections.abc import Sequence

import onnxruntime

from ...arrays import Array, Tensors
from ...errors import UnverifiedError
from ...interface import Source
from ...options import Options
from . import RejectedInputs


class OnnxRunner:
    def __init__(self, source: Source) -> None:
        self.description = f"ONNX Runtime {onnxruntime.__version__}"
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(source.paths[0], settings, ["CPUExecutionProvider"])
        except Exception as error:  # the runtime's errors share no base class
            raise UnverifiedError(f"{source}: ONNX Runtime cannot load it: {error}") from error

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        try:
            return dict(zip(fetch, self._session.run(list(fetch), dict(feeds)), strict=True))
        except Exception as error:
            raise RejectedInputs(str(error)) from error


def open_runner(source: Source, options: Options) -> OnnxRunner:
    return OnnxRunner(source)
