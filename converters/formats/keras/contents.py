"""Reads what the files of a Keras model say, without Keras."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from ...core.errors import InputError, reading
from ...core.signature import Source
from ...weights.hdf5 import open_hdf5
from ..checkpoints.archive import Archive
from ..probe import Probe
from ..tensorflow.execution.loader import Loader
from .execution.file import WEIGHTS
from .execution.weights import stored_groups

LAST_KERAS2 = "2.15.0"
"""The version of a file that states none."""
UNSTATED_KERAS3 = "3"
"""The version of an architecture in JSON that some Keras 3 wrote."""


@dataclass
class Contents:
    """An architecture, and where its weights are. `KerasFile` explains the fields."""

    config: Any
    version: str
    backend: str | None
    """None if the files do not tell."""
    path: Path
    suffix: str
    is_whole: bool = True
    named_weights: Loader | None = None


def weights_path(source: Source) -> Path:
    """Returns the file that holds the weights."""
    for file in source.find("keras", "hdf5"):
        return file.path
    raise InputError("this is a Keras architecture without its weights. Name the .h5 file of the weights too.")


def read_contents(source: Source, trusted: bool) -> Contents:
    """Reads a whole model, or an architecture with its weights."""
    path, architectures = weights_path(source), source.find("keras_json")
    with reading(path, "Keras file"):
        is_archive = Probe(path).is_zip  # h5py takes a zip for HDF5 if its weights happen to start at a power of two
        about, suffix = (_read_archive if is_archive else _read_hdf5)(path, trusted)
        config = None if architectures else json.loads(about["model_config"])
    for file in architectures:
        with reading(file.path, "Keras architecture"):
            config = json.loads(file.path.read_bytes())
            config = json.loads(config) if isinstance(config, str) else config
        if not isinstance(config, dict) or "config" not in config:
            raise InputError(f"{file.path}: this JSON is not what Keras's `to_json` writes.")
        about = {"backend": config.get("backend"), **about, "keras_version": _version_of(config, about)}
    version = str(about.get("keras_version", LAST_KERAS2))
    if suffix != ".h5" and version.partition(".")[0] == "1":
        raise InputError(f"{path}: Keras {version} did not write such a file. Name the .h5 file that it saved.")
    backend = about.get("backend") or "tensorflow"
    if "keras1_backend" in about and version.startswith("1."):
        backend = about["keras1_backend"]
    elif architectures and about.get("keras1_backend") == "theano":
        backend = None  # Keras 2 loaded such weights as they are, and some were flipped beforehand for that
    return Contents(config, version, backend, path, suffix, is_whole=not architectures)


def _version_of(architecture: dict[str, Any], weights: dict[str, Any]) -> Any:
    """Keras 3 and the first releases of Keras 1 state none in the JSON."""
    unstated = UNSTATED_KERAS3 if "module" in architecture else "1.0.0"
    return architecture.get("keras_version") or weights.get("keras_version") or unstated


def _read_hdf5(path: Path, trusted: bool) -> tuple[dict[str, Any], str]:
    with h5py.File(path, "r") if trusted else open_hdf5(path) as file:
        texts = {key: file.attrs[key] for key in ("model_config", "keras_version", "backend") if key in file.attrs}
        about = {key: text.decode() if isinstance(text, bytes) else text for key, text in texts.items()}
        if "vars" in file and "model_config" not in about:  # Keras would build that one, not the one that we screen
            return about, ".weights.h5"
        if "backend" not in about and str(about.get("keras_version", "1.")).startswith("1."):
            about["keras1_backend"] = _keras1_backend([name for _, weights in stored_groups(file) for name in weights])
    return about, ".h5"


def _keras1_backend(names: list[str]) -> str | None:
    """Keras 1 stored each weight under its backend's name for it. TensorFlow's always end in `:0`, Theano's never."""
    if any(name.endswith(":0") for name in names):
        return "tensorflow"
    return "theano" if any(not re.fullmatch(r"param_\d+", name) for name in names) else None


def _read_archive(path: Path, trusted: bool) -> tuple[dict[str, Any], str]:
    archive = Archive(path)
    if not trusted:
        if WEIGHTS not in archive.zip.namelist():  # Keras would look for an .npz, which can hold a pickle
            raise InputError(f"{path}: it holds no {WEIGHTS}. Save it again, with `model.save`.")
        archive.bytes_of(WEIGHTS).elements()  # verifies the checksum, which Keras does not
        open_hdf5(path, archive.open(WEIGHTS)).close()
    about = json.loads(archive.description("metadata.json"))
    return {**about, "model_config": archive.description("config.json")}, ".keras"
