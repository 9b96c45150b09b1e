"""Custom layers, which `--plugin FILE.py` adds for one conversion."""

from __future__ import annotations

import runpy
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.files import check_readable
from .schema import Layer, StoredBlob

_loading: ContextVar[list[Plugin]] = ContextVar("plugins")


@dataclass(frozen=True)
class CustomLayer:
    """What a plugin's functions are told of a layer."""

    name: str
    type: str
    parameters: dict[str, Any]
    """The layer's text as nested dicts, such as `parameters["gain_param"]["gain"]`. A repeated field is a list."""
    blobs: list[Array]

    @staticmethod
    def of(layer: Layer, blobs: dict[int, StoredBlob]) -> CustomLayer:
        """Describes a layer, with float32 copies of its blobs."""
        arrays = [np.array(blob.values.numpy(), np.float32) for blob in blobs.values()]
        return CustomLayer(layer.message.name, layer.message.type, layer.parameters, arrays)


@dataclass(eq=False)
class Plugin:
    """A user's lowering for the layers of a type or a name, and perhaps its NumPy reference."""

    type: str | None
    name: str | None
    lowering: Callable[..., Any]
    compute: Callable[..., Any] | None = None

    def numpy(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Decorates `function(layer, *bottoms)`, which computes the layer on arrays. Parity checks against it."""
        self.compute = function
        return function


def caffe_layer(type: str | None = None, *, name: str | None = None) -> Callable[[Callable[..., Any]], Plugin]:
    """Decorates `function(op, layer, *bottoms)`, which lowers the layers of a type, or the one of a name.

    For a Python layer, `type` may be the name of its class. It takes effect only in a file that `--plugin` names.
    """
    if not isinstance(type or name, str):
        raise TypeError('write @caffe_layer("Type") or @caffe_layer(name="layer")')

    def register(function: Callable[..., Any]) -> Plugin:
        plugin = Plugin(type, name, function)
        _loading.get([]).append(plugin)
        return plugin

    return register


class Plugins:
    """The plugins that some files define. The files run anew for each conversion."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._plugins = [plugin for path in paths for plugin in _load(path)]

    def find(self, layer: Layer) -> Plugin | None:
        """Returns the layer's plugin, if any. A name wins over a type, and a later plugin over an earlier one."""
        if not self._plugins:
            return None
        message = layer.message
        types = (None, message.type, layer.parameters.get("type"), message.python_param.layer)
        matches = [plugin for plugin in self._plugins if plugin.type in types and plugin.name in (None, message.name)]
        return max(reversed(matches), key=lambda plugin: plugin.name is not None, default=None)


def _load(path: Path) -> list[Plugin]:
    check_readable(path)
    defined: list[Plugin] = []
    token = _loading.set(defined)
    try:
        namespace = runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path}: the plugin failed with {type(error).__name__}: {error}") from error
    finally:
        _loading.reset(token)
    imported = [value for value in namespace.values() if isinstance(value, Plugin) and value not in defined]
    if not imported + defined:
        raise InputError(f"{path}: the plugin defines no layer. Decorate a function with @modelport.caffe_layer.")
    return imported + defined
