"""Turns what the files say into a model that may be loaded: upgraded, cut, given the user's code, and screened."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.errors import InputError, UnsupportedError
from ...core.options import ReadOptions
from .ambiguities import BACKEND, KERAS3
from .contents import UNSTATED_KERAS3, Contents
from .custom import drop_training_objects, supplied_names, use_supplied
from .cutting import check_connected, skip_beyond_cuts
from .execution.file import KerasFile
from .execution.walking import layers_in, members, objects_in
from .keras1 import upgrade
from .safety import python_needed, refuse_risks


def prepare(contents: Contents, options: ReadOptions, python: Path | None = None) -> KerasFile:
    """Returns how to load the model, in the interpreter `python` or else in this one."""
    if python is not None and options.custom_objects:
        raise InputError("custom_objects cannot be sent to another Python. Define them in a plugin file.")
    if not re.match(r"[1-9]\d*(\.\d|$)", contents.version):
        raise UnsupportedError(f"it was saved by Keras {contents.version}. Only Keras 1.0 and later can be read.")
    names = supplied_names(contents.version, options)
    try:
        return _prepared(contents, options, names)
    except (LookupError, TypeError, AttributeError, ValueError) as error:  # JSON of any shape may come here
        raise InputError(
            f"its architecture is not one that Keras writes ({type(error).__name__}: {error}). "
            "Is it damaged? Fetch it again."
        ) from error


def _prepared(contents: Contents, options: ReadOptions, names: Mapping[str, bool]) -> KerasFile:
    config, is_keras1 = contents.config, contents.version.startswith("1.")
    config.pop("compile_config", None)  # it is not loaded
    stored = json.dumps(config)
    if is_keras1:
        config = upgrade(config, options.assume, names)
    check_connected(config)
    skipped = skip_beyond_cuts(config, options)
    drop_training_objects(config)
    supplied = use_supplied(config, names)
    if not options.trust_source:
        refuse_risks(config, supplied)
    # An InputLayer states `ragged` since TensorFlow 1.15.
    told = {"time-distributed-mask": "used"} if any("ragged" in one for one in objects_in(config)) else {}
    text = json.dumps(config)
    return KerasFile(
        str(contents.path.absolute()),
        contents.suffix,
        _release(config, options) if contents.version == UNSTATED_KERAS3 else contents.version,
        options.trust_source,
        python_needed(config),
        {**options.assume, **told},
        None if contents.is_whole and text == stored else text,
        contents.is_whole,
        _backend(config, options.assume.get(BACKEND.key, contents.backend)),
        skipped,
        [str(path.absolute()) for path in options.plugin],
        dict(options.custom_objects),
        contents.named_weights,
    )


def _backend(config: Any, known: str | None) -> str:
    if known is None:
        for layer in layers_in(config):
            if not members(layer) and ("Conv" in layer["class_name"] or layer["config"].get("padding") == "same"):
                raise UnsupportedError(f"{layer['config']['name']!r} depends on Keras 1's backend: {BACKEND.explain()}")
    return known or "tensorflow"


def _release(config: Any, options: ReadOptions) -> str:
    """Returns a release of Keras 3 for an architecture that states none. They differ only in what masks do."""
    has_masks = any(one["class_name"] == "Masking" or one["config"].get("mask_zero") for one in layers_in(config))
    if has_masks and KERAS3.key not in options.assume:
        raise UnsupportedError(f"it has masks, whose meaning changed within Keras 3: {KERAS3.explain()}")
    return options.assume.get(KERAS3.key, "3.16")
