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
import tensorflow as tf

from ...tensorflow.execution.nodes import CannotRun
from .configs import mended, mended_archive
from .file import KerasFile
from .versions import Undecided, Version, classes_for_loading

_SPARE_ELEMENTS = 1 << 26
_MOST_ELEMENTS_A_BYTE = 16  # pruned weights compress well
_DEFAULTS = {"floatx": "float32", "epsilon": 1e-7, "image_data_format": "channels_last"}


def import_keras(version: str) -> Any:
    """Returns the Keras for a file of this version. Keras 3 rejects or misreads some files of Keras 2."""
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
    """True for the module of Keras 3, false for that of Keras 2."""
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


def load_model(keras: Any, file: KerasFile) -> Any:
    """Returns the model, with today's layers. `versions.as_saved` gives them their old meaning."""
    settings = {"safe_mode": not file.trusted} if file.suffix == ".keras" or is_keras3(keras) else {}
    classes = classes_for_loading(keras, Version(file.version))
    most_elements = _SPARE_ELEMENTS + _MOST_ELEMENTS_A_BYTE * Path(file.path).stat().st_size
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), tf.device("/CPU:0"):
        warnings.simplefilter("ignore")
        try:
            loadable = _loadable(file, Path(folder, f"model{file.suffix}"))
            with _weights_bounded(most_elements):
                model = keras.models.load_model(loadable, classes, compile=False, **settings)
        except Undecided:
            raise
        except Exception as error:  # Keras raises whatever its layers do
            raise CannotRun(f"Keras {keras.__version__} cannot load it: {complaint(error)}") from error
    if not getattr(model, "inputs", None):
        raise CannotRun("the model does not state its inputs. Build it on a keras.Input, or export a SavedModel")
    return model


def _loadable(file: KerasFile, copy: Path) -> str:
    """Returns the file, or a copy if its configuration needs mending or it lacks the suffix that Keras goes by."""
    path, version = file.path, Version(file.version)
    if copy.suffix == ".h5":
        with h5py.File(path, "r") as hdf5:
            config = mended(hdf5.attrs["model_config"], version, file.assumed)
    else:
        with ZipFile(path) as archive:
            config = mended_archive(archive.read("config.json"), version, file.assumed)
    if config is None and path.endswith(copy.suffix):
        return path
    shutil.copyfile(path, copy)
    if config is not None and copy.suffix == ".h5":
        with h5py.File(copy, "r+") as hdf5:
            hdf5.attrs["model_config"] = config.encode()
    elif config is not None:
        with ZipFile(copy, "a") as archive:  # the later of two members with one name is the one that is read
            archive.writestr("config.json", config)
    return str(copy)


def _weights_bounded(most: int) -> Any:
    """Returns a scope, for this thread alone, in which variables may have `most` elements in all.

    Keras fills all that the configuration declares with random numbers, before it looks at what is stored.
    """
    declared = 0

    def create(next_creator: Any, **settings: Any) -> Any:
        nonlocal declared
        shape = tf.TensorShape(settings.get("shape"))
        declared += shape.num_elements() or 0
        if declared > most:
            scope = tf.get_current_name_scope() if hasattr(tf, "get_current_name_scope") else ""
            layer = scope.rpartition("/")[2] or settings.get("name")
            raise ValueError(f"{layer!r} declares a weight of shape {shape.as_list()}, more than the file can hold")
        return next_creator(**settings)

    return tf.variable_creator_scope(create)


def complaint(error: Exception) -> str:
    """Returns the innermost complaint, without the colours and the copy of the whole configuration that Keras adds."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("Exception encountered: ")[2]
    text = " ".join(re.split(r"Full object config|(?:Call a|A)rguments received", text)[0].split())
    if re.search(r"Could not locate|Unknown \w+|Cannot deserialize object of type", text):
        text = f"{text.partition('. ')[0]}. A file holds no code for a custom object: export a SavedModel instead"
    return text[:500].rstrip(". ") or type(error).__name__
