"""Converts models between frameworks, and proves that the result computes the same numbers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError, InternalError, MismatchError, ModelportError, UnsupportedError, UnverifiedError

if TYPE_CHECKING:
    from .api.convert import convert
    from .api.inspect import inspect
    from .api.load import load, load_weights
    from .api.record import record
    from .api.verify import verify
    from .batch import check
    from .caffe.plugins import caffe_layer
    from .network import Network
    from .predictor import Predictor
    from .predictor.command import run
    from .report import Report
    from .transplanting.command import transplant
    from .weights import Weight, Weights

# Imported on first use, so that `modelport --help` does not wait for NumPy and ONNX.
_HOMES = {
    "Network": ".network",
    "Predictor": ".predictor",
    "Report": ".report",
    "Weight": ".weights",
    "Weights": ".weights",
    "caffe_layer": ".caffe.plugins",
    "check": ".batch",
    "convert": ".api.convert",
    "inspect": ".api.inspect",
    "load": ".api.load",
    "load_weights": ".api.load",
    "record": ".api.record",
    "run": ".predictor.command",
    "transplant": ".transplanting.command",
    "verify": ".api.verify",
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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
