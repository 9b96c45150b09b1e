"""Looks through a Keras file before Keras does, since loading one can run its code and read other files."""

import json
import sys
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import h5py

from ...core.errors import InputError, UnsupportedError, reading
from ...core.tables import table
from ...weights.hdf5 import open_hdf5
from ..checkpoints.archive import Archive
from ..tensorflow.ops import lowers
from .bytecode import is_native
from .execution.file import KerasFile

_WEIGHTS = "model.weights.h5"
_LAST_KERAS2 = "2.15.0"  # for a file that states no version


def screen(path: Path, trusted: bool, assumed: Mapping[str, str] | None = None) -> KerasFile:
    """Refuses a file that is not safe to load, or that today's Keras would misread."""
    with reading(path, "Keras file"):
        is_archive = not h5py.is_hdf5(path) and is_zipfile(path)
        config, about = (_read_archive if is_archive else _read_hdf5)(path, trusted)
        version = str(about.get("keras_version", _LAST_KERAS2))
        config.pop("compile_config", None)  # it is not loaded
        objects = list(_objects(config))
        risks = [] if trusted else list(dict.fromkeys(filter(None, map(_risk, objects))))
        dumps = [dump for one in objects for dump in _function_dumps(one)]
    if version.startswith(("0.", "1.")):
        raise UnsupportedError(
            f"{path}: it was saved by Keras {version}, whose layers today's Keras misreads. "
            "Load and save it with Keras 2.2 on TensorFlow."
        )
    if risks:
        raise UnsupportedError(
            f"{path}: loading it would run code, or read files, of its author's choosing:\n  "
            + "\n  ".join(risks)
            + "\nIf you trust the file, pass --trust-source."
        )
    if not all(map(is_native, dumps)):
        raise UnsupportedError(
            f"{path}: a Lambda holds bytecode that Python {sys.version_info.major}.{sys.version_info.minor} did not "
            "make, and would run wrongly. Run modelport under the Python that saved the file, or export a SavedModel "
            "there and convert that."
        )
    if about.get("backend") == "theano" and any("Conv" in str(one.get("class_name")) for one in objects):
        raise UnsupportedError(
            f"{path}: it was saved on Theano, whose convolutions flip their kernels, and today's Keras ignores that. "
            "Load and save it with Keras 2.2 on TensorFlow."
        )
    bytecode_for = sys.implementation.cache_tag if dumps else None
    suffix = ".keras" if is_archive else ".h5"
    # An InputLayer states `ragged` since TensorFlow 1.15.
    told = {"time-distributed-mask": "used"} if any("ragged" in one for one in objects) else {}
    return KerasFile(str(path.absolute()), suffix, version, trusted, bytecode_for, {**(assumed or {}), **told})


def _read_hdf5(path: Path, trusted: bool) -> tuple[Any, dict[str, str]]:
    with h5py.File(path, "r") if trusted else open_hdf5(path) as file:
        texts = {key: file.attrs[key] for key in ("model_config", "keras_version", "backend") if key in file.attrs}
    about = {key: text.decode() if isinstance(text, bytes) else text for key, text in texts.items()}
    return json.loads(about["model_config"]), about


def _read_archive(path: Path, trusted: bool) -> tuple[Any, dict[str, str]]:
    archive = Archive(path)
    if not trusted:
        if _WEIGHTS not in archive.zip.namelist():  # Keras would look for an .npz, which can hold a pickle
            raise InputError(f"{path}: it holds no {_WEIGHTS}. Save it again, with `model.save`.")
        archive.bytes_of(_WEIGHTS).elements()  # verifies the checksum, which Keras does not
        open_hdf5(path, archive.open(_WEIGHTS)).close()
    return json.loads(archive.description("config.json")), json.loads(archive.description("metadata.json"))


def _objects(config: Any) -> Iterator[dict[str, Any]]:
    """Yields every mapping, at any depth: Keras looks for objects to build in arguments too."""
    pending = [config]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending += reversed(item.values())
        elif isinstance(item, list):
            pending += item


def _function_dumps(found: dict[str, Any]) -> Iterator[str]:
    """Yields the bytecode that this object holds. Each Keras wraps (code, defaults, closure) in its own way."""
    held = [found.get(key.removesuffix("_type")) for key in found if key.endswith("_type") and found[key] == "lambda"]
    for dump in [found] if found.get("class_name") == "__lambda__" else held:
        while isinstance(dump, dict | list) and dump:
            keys = ("code", "value", "items", "config")
            dump = dump[0] if isinstance(dump, list) else next((dump[key] for key in keys if key in dump), None)
        yield str(dump)


def _risk(found: dict[str, Any]) -> str | None:
    """Returns why building this object is not known to be harmless."""
    class_name, module, config = found.get("class_name"), found.get("module"), found.get("config")
    if class_name is None:
        return None
    settings = config if isinstance(config, dict) else {}
    subject = f"{class_name} {settings['name']!r}" if "name" in settings else str(class_name)
    names = [str(name) for name in (class_name, found.get("registered_name"), found.get("spec_name")) if name]
    is_dotted = any("." in name for name in names)  # such a name could lead out of a harmless module
    if class_name == "function":
        is_renamed = found.get("registered_name") not in (None, "function", config)
        is_known = _among("functions", f"{module}.{config}") and not (is_renamed or is_dotted or "." in str(config))
        return None if is_known else f"it names the function {module}.{config}"
    if any(name in table("keras")["code"] for name in names):
        return f"{subject} holds or loads Python code"
    if module is not None and (is_dotted or not _among("classes", f"{module}.{names[-1]}")):
        return f"{subject} comes from the module {module!r}, which is not part of Keras"
    if isinstance(settings.get("vocabulary"), str):
        return f"{subject} reads the file {settings['vocabulary']!r}"
    if "function" in settings and not _among("symbols", str(settings["function"]).removeprefix("compat.v1.")):
        return f"{subject} calls tf.{settings['function']}"
    if "node_def" in settings and settings["node_def"]["op"] not in lowers:
        return f"{subject} runs the op {settings['node_def']['op']}"
    return None


def _among(group: str, name: str) -> bool:
    plain = name.replace("tf_keras", "keras").replace(".src.", ".")

    def matches(key: str) -> bool:
        return any(fnmatchcase(plain, pattern) for pattern in table("keras")["harmless"][key])

    return matches(group) and not matches("except")
