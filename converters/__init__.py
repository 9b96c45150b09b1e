"""Converts models between frameworks, and proves that the result computes the same numbers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError, MismatchError, ModelportError, UnsupportedError, UnverifiedError

if TYPE_CHECKING:
    from .api.convert import convert
    from .api.inspect import inspect
    from .api.load import load, load_weights
    from .api.verify import verify
    from .report import Report
    from .weights import Weight, Weights

# Imported on first use, so that `modelport --help` does not wait for NumPy and ONNX.
_HOMES = {
    "Report": ".report",
    "Weight": ".weights",
    "Weights": ".weights",
    "convert": ".api.convert",
    "inspect": ".api.inspect",
    "load": ".api.load",
    "load_weights": ".api.load",
    "verify": ".api.verify",
}

__all__ = [
    "InputError",
    "MismatchError",
    "ModelportError",
    "Report",
    "UnsupportedError",
    "UnverifiedError",
    "Weight",
    "Weights",
    "convert",
    "inspect",
    "load",
    "load_weights",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
