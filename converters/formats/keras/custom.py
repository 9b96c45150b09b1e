"""Points a configuration at the classes and functions that the user supplies."""

from collections.abc import Collection, Mapping
from typing import Any

from ...core.errors import InputError, UnsupportedError
from ...core.files import check_readable
from ...core.options import ReadOptions
from ...core.tables import table
from ..tensorflow.importing import INSTALL, import_tensorflow
from .execution.walking import layers_in, objects_in

_FOR_TRAINING = {"_initializer": "zeros", "_regularizer": None, "_constraint": None}


def supplied_names(version: str, options: ReadOptions) -> dict[str, bool]:
    """Runs the plugins. Returns the name of each class and function supplied, and whether it is merely imported."""
    if not options.plugin:
        return dict.fromkeys(options.custom_objects, False)
    for path in options.plugin:
        check_readable(path)
    try:
        import_tensorflow()
    except ImportError as error:
        raise UnsupportedError(f"a plugin for a Keras file needs TensorFlow ({error}): {INSTALL}.") from error
    from ..tensorflow.execution.nodes import CannotRun
    from .execution.custom import supplied_objects
    from .execution.loading import import_keras

    try:
        found = supplied_objects(import_keras(version), list(map(str, options.plugin)), options.custom_objects)
    except CannotRun as error:
        raise InputError(f"{error}.") from error
    return {name: is_imported for name, (value, is_imported) in found.items() if callable(value)}


def drop_training_objects(config: Any) -> None:
    """Takes out the initializers, regularizers and constraints that may not be Keras's own. Inference needs none."""
    for layer in layers_in(config):
        settings = layer["config"] if isinstance(layer["config"], dict) else {}
        for key, value in settings.items():
            ending = key[key.rfind("_") :]
            if ending in _FOR_TRAINING and isinstance(value, dict) and not _is_stock(value):
                settings[key] = _FOR_TRAINING[ending]


def _is_stock(found: dict[str, Any]) -> bool:
    """The usual ones stay, so that most files need no copy. Keras 3.0.0 named modules that Keras now refuses."""
    return found.get("class_name") in table("keras")["usual_for_training"] and ".src." not in str(found.get("module"))


def use_supplied(config: Any, names: Mapping[str, bool]) -> set[int]:
    """Makes Keras take these names from the user, and import nothing for them. Returns the ids of their objects."""
    supplied = set()
    for found in objects_in(config):
        class_name, settings = found.get("class_name"), found.get("config")
        if class_name == "Lambda" and isinstance(settings, dict):
            if (name := _function_for(settings, names)) is not None:
                _set_function(settings, name)
                found.update({"module": "keras.layers", "registered_name": None} if "module" in found else {})
                if settings.get("mask_type", "raw") == "raw":  # or it holds more code
                    supplied.add(id(found))
            continue
        key = "config" if class_name == "function" else "class_name"
        if isinstance(found.get(key), str) and (name := _among(found[key], names)):
            found[key] = name
            found.update({"module": None, "registered_name": name} if "module" in found else {})
            supplied.add(id(found))
    return supplied


def _among(name: str, names: Collection[str]) -> str | None:
    """A registered name is `package>name`."""
    return next((one for one in (name, name.rpartition(">")[2]) if one in names), None)


def _function_for(settings: dict[str, Any], names: Mapping[str, bool]) -> str | None:
    """Returns the name of a Lambda layer or else that of its function, whichever the user supplies.

    An import does not count for the layer's name: `from keras.layers import *` brings an `add` and a `multiply`.
    """
    if isinstance(name := settings.get("name"), str) and name in names and not names[name]:
        return name
    function = settings.get("function")
    function = function.get("config") if isinstance(function, dict) else function
    return function if isinstance(function, str) and function in names else None


def _set_function(settings: dict[str, Any], name: str) -> None:
    """Tracing the function shows its output shape."""
    if "function_type" in settings:
        settings.update(function=name, function_type="function", module=None)
        settings.update(output_shape=None, output_shape_type="raw", output_shape_module=None)
    else:
        settings["function"] = {"class_name": "function", "config": name, "module": None}
        if not isinstance(settings.get("output_shape"), list):
            settings.pop("output_shape", None)
