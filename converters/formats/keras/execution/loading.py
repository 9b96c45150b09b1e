"""Loads a Keras file with the Keras that understands it. The caller has screened the file."""

from __future__ import annotations

import json
import re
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

from ...tensorflow.execution.loader import Loader
from ...tensorflow.execution.nodes import CannotRun
from .configs import mended, mended_archive
from .copies import loadable
from .custom import custom_objects, own_classes
from .file import KerasFile
from .layers import all_layers, is_keras3, title
from .versions import Undecided, Version, classes_for_loading
from .walking import members
from .weights import assign_by_name, assign_keras1, nested_orders, restore_deviations

_SPARE_ELEMENTS = 1 << 26
_MOST_ELEMENTS_A_BYTE = 16  # pruned weights compress well
_SUPPLY = "define it in a --plugin FILE.py, or export a SavedModel instead"
_DEFAULTS = {"floatx": "float32", "epsilon": 1e-7, "image_data_format": "channels_last"}


def import_keras(version: str) -> Any:
    """Returns the Keras for a file of this version. Keras 3 rejects or misreads some files of Keras 2."""
    if version.startswith(("1.", "2.")):
        keras = import_module("tf_keras") if find_spec("tf_keras") else tf.keras
        if is_keras3(keras):
            raise CannotRun("a file of Keras 2 needs the package tf_keras: pip install 'modelport[tensorflow]'")
        return keras
    keras = import_module("keras")
    if not is_keras3(keras):
        raise CannotRun("a file of Keras 3 needs TensorFlow 2.16 or later")
    if keras.backend.backend() != "tensorflow":
        raise CannotRun(f"Keras is set to use {keras.backend.backend()}: set KERAS_BACKEND=tensorflow")
    return keras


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
    supplied = custom_objects(keras, file.plugins, file.custom_objects)
    classes = {**classes_for_loading(keras, Version(file.version)), **own_classes(keras, supplied), **supplied}
    named = Loader(*file.named_weights).load() if file.named_weights else None
    stored_bytes = Path(file.path).stat().st_size + sum(array.nbytes for array in (named or {}).values())
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), tf.device("/CPU:0"):
        warnings.simplefilter("ignore")
        try:
            with _weights_bounded(_SPARE_ELEMENTS + _MOST_ELEMENTS_A_BYTE * stored_bytes):
                model = _load(keras, file, classes, named, Path(folder, f"model{file.suffix}"))
        except Undecided:
            raise
        except Exception as error:  # Keras raises whatever its layers do
            raise CannotRun(f"{title(keras)} cannot load it: {complaint(error)}") from error
    if not getattr(model, "inputs", None):
        raise CannotRun("the model does not state its inputs. Build it on a keras.Input, or export a SavedModel")
    return model


def _load(keras: Any, file: KerasFile, classes: dict[str, Any], named: dict[str, Any] | None, copy: Path) -> Any:
    version = Version(file.version)
    text = file.config or _stored_config(file)
    config = (mended if file.suffix == ".h5" else mended_archive)(text, version, file.assumed) or file.config
    is_by_order = file.suffix == ".h5" and not is_keras3(keras)
    if file.is_whole and not is_by_order:
        model = keras.models.load_model(
            loadable(file, config, copy), classes, compile=False, safe_mode=not file.trusted
        )
        return model if getattr(model, "inputs", None) else _on_an_input(keras, model, json.loads(text))
    model = _build(keras, config or text, classes, file.trusted)
    if named is not None:
        assign_by_name(model, named, file.skipped)
    elif version.number < (2,):
        assign_keras1(model, json.loads(config or text), file.path, file.skipped)
        restore_deviations(all_layers(model), version.number, file.backend)
    else:
        shows_frozen = file.is_whole and version.number >= (2, 4)
        orders = nested_orders(model, file.path, file.skipped, shows_frozen) if is_by_order else {}
        model.load_weights(loadable(file, None, copy, orders))
    return model


def _on_an_input(keras: Any, model: Any, config: dict[str, Any]) -> Any:
    """Returns a subclassed model inside a functional one, if it was built for one tensor. Its batch size is let go."""
    shape = (config.get("build_config") or {}).get("input_shape")
    if not (isinstance(shape, list) and all(size is None or isinstance(size, int) for size in shape)):
        return model
    setattr(model, "name" if is_keras3(keras) else "_name", "output")  # or Keras makes up another in every load
    x = keras.Input(shape[1:], name="input")
    return keras.Model(x, model(x))


def _build(keras: Any, text: Any, classes: dict[str, Any], trusted: bool) -> Any:
    """Returns the model of an architecture, without its weights."""
    if not is_keras3(keras):
        return _build_in_keras2(keras, text, classes, trusted)
    config = json.loads(text)
    if "module" in config:
        return keras.saving.deserialize_keras_object(config, classes, safe_mode=not trusted)
    legacy = import_module("keras.src.legacy.saving.legacy_h5_format")  # it was taken out of an .h5 file
    with legacy.saving_options.keras_option_scope(use_legacy_config=True):
        return legacy.saving_utils.model_from_config(legacy.json_utils.decode(text), classes)


def _build_in_keras2(keras: Any, text: str, classes: dict[str, Any], trusted: bool) -> Any:
    """Since TensorFlow 2.13, `model_from_json` loads no Lambda. This builds as `load_model` does for an .h5 file."""
    saving = keras.models.model_from_json.__module__.partition(".legacy.")[0]
    if not saving.endswith(".src.saving"):
        return keras.models.model_from_json(text, classes)
    legacy = import_module(f"{saving}.legacy.save")
    config = import_module(f"{saving}.legacy.saved_model.json_utils").decode(text)
    is_legacy = not any("module" in layer for layer in members(config))
    safety = import_module(f"{saving}.serialization_lib").SafeModeScope(not trusted)
    with legacy.keras_option_scope(False, is_legacy), legacy.serialization.SharedObjectLoadingScope(), safety:
        return keras.models.model_from_config(config, classes)


def _stored_config(file: KerasFile) -> Any:
    if file.suffix == ".h5":
        with h5py.File(file.path, "r") as hdf5:
            text = hdf5.attrs["model_config"]
        return text.decode() if isinstance(text, bytes) else text
    with ZipFile(file.path) as archive:
        return archive.read("config.json")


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
        text = f"{text.partition('. ')[0]}. A file holds no code for a custom object: {_SUPPLY}"
    return text[:500].rstrip(". ") or type(error).__name__
