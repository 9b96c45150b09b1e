"""Loads a Keras file with the Keras that understands it. The caller has screened the file."""

from __future__ import annotations

import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tensorflow as tf

from .keras_configs import mended
from .nodes import CannotRun

_SPARE_ELEMENTS = 1 << 26
_MOST_ELEMENTS_A_BYTE = 16  # pruned weights compress well
_STANDALONE = re.compile(r"2\.[01]\.|2\.[23]\.\d+$")  # and the first tf.keras; later ones end in -tf, until 2.4


def import_keras(version: str) -> Any:
    """Keras 3 rejects some files of Keras 2, and computes `hard_sigmoid` differently."""
    if version.startswith(("1.", "2.")):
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


def load_model(keras: Any, path: str, suffix: str, version: str, trusted: bool) -> Any:
    """The model as the Keras of that `version` computed it."""
    settings = {"safe_mode": not trusted} if suffix == ".keras" or is_keras3(keras) else {}
    most_elements = _SPARE_ELEMENTS + _MOST_ELEMENTS_A_BYTE * Path(path).stat().st_size
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), tf.device("/CPU:0"):
        warnings.simplefilter("ignore")
        try:
            loadable = _loadable(keras, path, Path(folder, f"model{suffix}"))
            with _weights_bounded(keras, most_elements):
                model = keras.models.load_model(loadable, compile=False, **settings)
        except Exception as error:  # Keras raises whatever its layers do
            raise CannotRun(f"Keras {keras.__version__} cannot load it: {complaint(error)}") from error
    if not getattr(model, "inputs", None):
        raise CannotRun("the model does not state its inputs. Build it on a keras.Input, or export a SavedModel")
    if _STANDALONE.match(version):
        _restore_standalone_behaviour(keras, model)
    return model


def _loadable(keras: Any, path: str, copy: Path) -> str:
    """The file, or a copy if its configuration needs mending or it lacks the suffix that Keras goes by."""
    config = None
    if copy.suffix == ".h5":
        with h5py.File(path, "r") as file:
            config = mended(file.attrs["model_config"], is_keras3(keras))
    if config is None and path.endswith(copy.suffix):
        return path
    shutil.copyfile(path, copy)
    if config is not None:
        with h5py.File(copy, "r+") as file:
            file.attrs["model_config"] = config.encode()
    return str(copy)


def _restore_standalone_behaviour(keras: Any, model: Any) -> None:
    """Two layers compute something else today, and nothing in their configuration says so."""
    for layer in all_layers(model):
        if isinstance(layer, keras.layers.UpSampling2D) and layer.interpolation == "bilinear":
            replace_call(layer, partial(_upsample_from_the_corner, layer))
        elif isinstance(layer, keras.layers.Bidirectional):  # a masked step repeated the last output
            layer.forward_layer.zero_output_for_mask = layer.backward_layer.zero_output_for_mask = False


def _upsample_from_the_corner(layer: Any, x: Any) -> Any:
    """Without half-pixel centres."""
    is_first = layer.data_format == "channels_first"
    image = tf.transpose(x, [0, 2, 3, 1]) if is_first else x
    y = tf.compat.v1.image.resize_bilinear(image, tf.shape(image)[1:3] * layer.size)
    y = tf.transpose(y, [0, 3, 1, 2]) if is_first else y
    y.set_shape(layer.compute_output_shape(x.shape))
    return y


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


def all_layers(model: Any) -> list[Any]:
    """At any depth, also inside wrappers."""
    return list(model._flatten_layers() if hasattr(model, "_flatten_layers") else model.submodules)


def replace_call(layer: Any, call: Callable[..., Any]) -> None:
    object.__setattr__(layer, "call", call)  # Keras would track the attribute


def complaint(error: Exception) -> str:
    """The innermost complaint, without the colours and the copy of the whole configuration that Keras adds."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("Exception encountered: ")[2]
    text = " ".join(re.split(r"Full object config|(?:Call a|A)rguments received", text)[0].split())
    if re.search(r"Could not locate|Unknown \w+|Cannot deserialize object of type", text):
        text = f"{text.partition('. ')[0]}. A file holds no code for a custom object: export a SavedModel instead"
    return text[:500].rstrip(". ") or type(error).__name__
