"""Loads a Keras file with the Keras that understands it. The caller has screened the file."""

from __future__ import annotations

import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import h5py
import numpy as np
import tensorflow as tf

from ...tensorflow.execution.nodes import CannotRun
from .configs import mended, mended_archive
from .versions import Version, classes_for_loading

_SPARE_ELEMENTS = 1 << 26
_MOST_ELEMENTS_A_BYTE = 16  # pruned weights compress well
_DEFAULTS = {"floatx": "float32", "epsilon": 1e-7, "image_data_format": "channels_last"}


def import_keras(version: str) -> Any:
    """Keras 3 rejects some files of Keras 2, and computes `hard_sigmoid` differently."""
    if version.startswith("2."):
        keras = import_module("tf_keras") if find_spec("tf_keras") else tf.keras
        if not keras.__version__.startswith("2."):
            raise CannotRun("a file of Keras 2 needs the package tf_keras: pip install tf_keras")
        return keras
    keras = import_module("keras")
    if keras.__version__.startswith("2."):
        raise CannotRun("a file of Keras 3 needs TensorFlow 2.16 or later")
    if keras.backend.backend() != "tensorflow":
        raise CannotRun(f"Keras is set to use {keras.backend.backend()}: set KERAS_BACKEND=tensorflow")
    return keras


def is_keras3(keras: Any) -> bool:
    return hasattr(keras, "ops")


@contextmanager
def default_settings(keras: Any) -> Iterator[None]:
    """Sets aside what `keras.json` or the calling program chose, which would fill in for what a file leaves out."""
    with ExitStack() as stack:
        for name, value in _DEFAULTS.items():
            change = getattr(keras.backend, f"set_{name}")
            stack.callback(change, getattr(keras.backend, name)())
            change(value)
        # The public getters turn "no policy yet" into one, which could then not be put back.
        if is_keras3(keras):
            state = import_module("keras.src.backend.common.global_state")
            stack.callback(state.set_global_attribute, "dtype_policy", state.get_global_attribute("dtype_policy"))
            state.set_global_attribute("dtype_policy", None)
        elif hasattr(keras.mixed_precision, "Policy"):
            state = import_module(keras.mixed_precision.Policy.__module__)
            stack.callback(setattr, state, "_global_policy", state._global_policy)
            vars(state)["_global_policy"] = None
        yield


def load_model(keras: Any, path: str, suffix: str, version: Version, trusted: bool) -> Any:
    """Returns the model, with today's layers. `keras_versions.as_saved` gives them their old meaning."""
    settings = {"safe_mode": not trusted} if suffix == ".keras" or is_keras3(keras) else {}
    classes = classes_for_loading(keras, version)
    most_elements = _SPARE_ELEMENTS + _MOST_ELEMENTS_A_BYTE * Path(path).stat().st_size
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), tf.device("/CPU:0"):
        warnings.simplefilter("ignore")
        try:
            loadable = _loadable(version, path, Path(folder, f"model{suffix}"))
            with _weights_bounded(keras, most_elements):
                model = keras.models.load_model(loadable, classes, compile=False, **settings)
        except Exception as error:  # Keras raises whatever its layers do
            raise CannotRun(f"Keras {keras.__version__} cannot load it: {complaint(error)}") from error
    if not getattr(model, "inputs", None):
        raise CannotRun("the model does not state its inputs. Build it on a keras.Input, or export a SavedModel")
    return model


def _loadable(version: Version, path: str, copy: Path) -> str:
    """The file, or a copy if its configuration needs mending or it lacks the suffix that Keras goes by."""
    if copy.suffix == ".h5":
        with h5py.File(path, "r") as file:
            config = mended(file.attrs["model_config"], version)
    else:
        with ZipFile(path) as archive:
            config = mended_archive(archive.read("config.json"))
    if config is None and path.endswith(copy.suffix):
        return path
    shutil.copyfile(path, copy)
    if config is not None and copy.suffix == ".h5":
        with h5py.File(copy, "r+") as file:
            file.attrs["model_config"] = config.encode()
    elif config is not None:
        with ZipFile(copy, "a") as archive:  # the later of two members with one name is the one that is read
            archive.writestr("config.json", config)
    return str(copy)


@contextmanager
def _weights_bounded(keras: Any, most: int) -> Iterator[None]:
    """Keras fills all that the configuration declares with random numbers, before it looks at what is stored."""
    add_weight, declared = keras.layers.Layer.add_weight, 0

    def bounded(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        nonlocal declared
        shape = next((one for one in (keywords.get("shape"), *arguments) if isinstance(one, (list, tuple))), ())
        declared += np.prod([float(int(size or 1)) for size in shape])
        if declared > most:
            raise ValueError(f"{layer.name!r} declares a weight of shape {list(shape)}, more than the file can hold")
        return add_weight(layer, *arguments, **keywords)

    keras.layers.Layer.add_weight = bounded
    try:
        yield
    finally:
        keras.layers.Layer.add_weight = add_weight


def complaint(error: Exception) -> str:
    """The innermost complaint, without the colours and the copy of the whole configuration that Keras adds."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("Exception encountered: ")[2]
    text = " ".join(re.split(r"Full object config|(?:Call a|A)rguments received", text)[0].split())
    if re.search(r"Could not locate|Unknown \w+|Cannot deserialize object of type", text):
        text = f"{text.partition('. ')[0]}. A file holds no code for a custom object: export a SavedModel instead"
    return text[:500].rstrip(". ") or type(error).__name__
