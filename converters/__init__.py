"""Converts models between frameworks, and proves that the result computes the same numbers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.errors import InputError, InternalError, ModelportError, UnsupportedError, UnverifiedError
from .reporting import MismatchError, Report

if TYPE_CHECKING:
    from .commands.check import check
    from .commands.convert import convert
    from .commands.inspect import inspect
    from .commands.load import load, load_weights
    from .commands.record import record
    from .commands.run import run
    from .commands.transplant.command import transplant
    from .commands.verify import verify
    from .formats.caffe.plugins import caffe_layer
    from .network import Network
    from .predictor import Predictor
    from .weights import Weight, Weights

# Imported on first use, so that `modelport --help` does not wait for NumPy and ONNX.
_HOMES = {
    "Network": ".network",
    "Predictor": ".predictor",
    "Weight": ".weights",
    "Weights": ".weights",
    "caffe_layer": ".formats.caffe.plugins",
    "check": ".commands.check",
    "convert": ".commands.convert",
    "inspect": ".commands.inspect",
    "load": ".commands.load",
    "load_weights": ".commands.load",
    "record": ".commands.record",
    "run": ".commands.run",
    "transplant": ".commands.transplant.command",
    "verify": ".commands.verify",
}

__all__ = [
    "InputError",
    "InternalError",
    "MismatchError",
    "ModelportError",
    "Network",
    "Predictor",
    "Report",
    "UnsupportedError",
    "UnverifiedError",
    "Weight",
    "Weights",
    "caffe_layer",
    "check",
    "convert",
    "inspect",
    "load",
    "load_weights",
    "record",
    "run",
    "transplant",
    "verify",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)
