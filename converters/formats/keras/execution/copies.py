"""Makes a copy of a Keras file that today's Keras can load, if it could not load the file itself."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import h5py

from .file import KerasFile
from .weights import leave_out

WEIGHTS = "model.weights.h5"
"""The member of a .keras file that holds them."""


def loadable(file: KerasFile, config: str | None, copy: Path) -> str:
    """Returns the file, or a copy if it needs changing or lacks the suffix that Keras goes by."""
    weights = copy.with_name(WEIGHTS)
    is_moved = file.suffix != ".h5" and _move_weights(file, weights)
    if is_moved and file.suffix != ".keras":
        return str(weights)
    is_misnamed = not file.path.endswith(file.suffix) or (file.suffix == ".h5" and file.path.endswith(".weights.h5"))
    if config is None and not (is_misnamed or is_moved or file.skipped):
        return file.path
    shutil.copyfile(file.path, copy)
    if file.suffix == ".h5":
        with h5py.File(copy, "r+") as hdf5:
            leave_out(hdf5, file.skipped)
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
    if file.suffix != ".keras":
        return _copy_renamed(file.path, target)
    with ZipFile(file.path) as archive:
        return WEIGHTS in archive.namelist() and _copy_renamed(archive.open(WEIGHTS), target)


def _copy_renamed(source: Any, target: Path) -> bool:
    with h5py.File(source, "r") as old:
        if all(_renamed(name) == name for name in old):
            return False
        paths: list[str] = []
        old.visit(paths.append)
        with h5py.File(target, "w") as new:
            for path in paths:
                if path.rpartition("/")[2] == "vars":
                    old.copy(path, new, _renamed(path))
    return True


def _renamed(path: str) -> str:
    """A path is the attributes that lead to a layer. Windows joined them its own way, and `layers` had another name."""
    return path.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
