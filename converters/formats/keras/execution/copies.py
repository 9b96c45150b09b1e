"""Makes a copy of a Keras file that today's Keras can load, if it could not load the file itself."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import h5py
import tensorflow as tf

from .file import WEIGHTS, KerasFile
from .versions import Version
from .weights import relist

_OLD_LAYERS = "_layer_checkpoint_dependencies"  # the attribute for a model's layers, up to TensorFlow 2.14


def loadable(file: KerasFile, config: str | None, copy: Path, orders: Mapping[str, list[str]] | None = None) -> str:
    """Returns the file, or a copy if it needs changing or lacks the suffix that Keras goes by.

    `orders` has the layers of an .h5 file whose weights are to be listed in another order.
    """
    weights = copy.with_name(WEIGHTS)
    is_moved = file.suffix != ".h5" and _move_weights(file, weights)
    if is_moved and file.suffix != ".keras":
        return str(weights)
    is_misnamed = not file.path.endswith(file.suffix) or (file.suffix == ".h5" and file.path.endswith(".weights.h5"))
    if config is None and not (is_misnamed or is_moved or file.skipped or orders):
        return file.path
    shutil.copyfile(file.path, copy)
    if file.suffix == ".h5":
        with h5py.File(copy, "r+") as hdf5:
            relist(hdf5, {**{layer: [] for layer in file.skipped}, **(orders or {})})
            if config is not None:
                hdf5.attrs["model_config"] = config.encode()
    elif file.suffix == ".keras":
        with ZipFile(copy, "a") as archive:  # the later of two members with one name is the one that is read
            if config is not None:
                archive.writestr("config.json", config)
            if is_moved:
                archive.write(weights, WEIGHTS)
    return str(copy)


def _move_weights(file: KerasFile, target: Path) -> bool:
    """Writes the weights under the paths where today's Keras looks. Returns False instead if they lie there."""
    if os.name == "nt" or Version(tf.__version__).number < (2, 15):  # this Keras looks under the old paths itself
        return False
    if file.suffix != ".keras":
        return _copy_renamed(file.path, target)
    with ZipFile(file.path) as archive:
        return WEIGHTS in archive.namelist() and _copy_renamed(archive.open(WEIGHTS), target)


def _copy_renamed(source: Any, target: Path) -> bool:
    """A path is the attributes that lead to a layer. Keras 2 joined them with backslashes on Windows."""
    with h5py.File(source, "r") as old:
        if not any("\\" in name or name == _OLD_LAYERS for name in old):
            return False
        paths: list[str] = []
        old.visit(paths.append)
        parts = {path: path.replace("\\", "/").split("/") for path in paths if path.rpartition("/")[2] == "vars"}
        seen: dict[tuple[str, ...], list[int]] = {}
        with h5py.File(target, "w") as new:
            for path in sorted(parts, key=lambda path: list(map(_class_and_number, parts[path]))):
                old.copy(path, new, "/".join(_renumbered(parts[path], seen)))
    return True


def _renumbered(parts: list[str], seen: dict[tuple[str, ...], list[int]]) -> Iterator[str]:
    """TensorFlow 2.13 counted each layer with weights twice: `dense`, `dense_2`. Paths must come in order."""
    for index, part in enumerate(parts):
        if index and parts[index - 1] == _OLD_LAYERS:
            name, number = _class_and_number(part)
            numbers = seen.setdefault((*parts[:index], name), [])
            numbers += [] if numbers[-1:] == [number] else [number]
            yield f"{name}_{len(numbers) - 1}" if len(numbers) > 1 else name
        else:
            yield "layers" if part == _OLD_LAYERS else part


def _class_and_number(part: str) -> tuple[str, int]:
    name, _, number = part.rpartition("_")
    return (name, int(number)) if number.isdecimal() else (part, 0)
