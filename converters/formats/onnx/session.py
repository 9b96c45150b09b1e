"""Runs a neutral graph, or a written file, in ONNX Runtime as users will: with its optimizer on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import onnxruntime

from ...core.arrays import Array, Tensors
from ...core.errors import InputError, UnsupportedError, listed
from ...graph import Model
from .writer import to_bytes

Provider: TypeAlias = str | tuple[str, Mapping[str, Any]]
"""An execution provider's name, alone or with its settings."""

_FATAL = 4  # every error is raised as well as logged


class EncodedPath:
    """A path as bytes. ONNX Runtime takes text only if it is UTF-8, and plain bytes for the model itself."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __fspath__(self) -> str | bytes:
        return os.fsencode(self._path) if os.name == "posix" else str(self._path)


def check_providers(providers: Sequence[Provider]) -> None:
    """Raises InputError if this ONNX Runtime lacks one of the providers."""
    _require(providers, onnxruntime.get_available_providers(), "is not part of this ONNX Runtime")


def open_session(model: Model | Path, providers: Sequence[Provider] = ()) -> onnxruntime.InferenceSession:
    """Returns a session: on the CPU, or on `providers` with no silent fallback to the CPU."""
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = _FATAL
    data = to_bytes(model) if isinstance(model, Model) else EncodedPath(model)
    try:
        session = onnxruntime.InferenceSession(
            data, settings, list(providers) or ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # the runtime's errors share no base class
        raise UnsupportedError(f"ONNX Runtime cannot load the converted model: {error}") from error
    _require(providers, session.get_providers(), "did not start, perhaps for want of a driver or a library")
    return session


def run_session(session: onnxruntime.InferenceSession, feeds: Tensors) -> list[Array]:
    """Runs a session, and returns every output in order."""
    try:
        results: list[Array] = session.run(None, feeds)
    except Exception as error:
        raise InputError(f"The model does not run on these inputs: {error}") from error
    return results


def _require(providers: Sequence[Provider], present: Sequence[str], problem: str) -> None:
    for provider in providers:
        if (name := provider if isinstance(provider, str) else provider[0]) not in present:
            raise InputError(
                f"The provider {name!r} {problem}. Install what it needs, or choose from {listed(present)}."
            )
