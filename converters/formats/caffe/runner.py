"""Runs a Caffe net in the NumPy interpreter."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Array, Tensors
from ...core.errors import InputError, RejectedInputs, UnverifiedError, error_context, listed
from ...core.options import ReadOptions
from ...core.signature import Signature, Source, TensorSpec, open_dims
from ..runner import Step
from .ambiguities import AMBIGUITIES
from .plugins import CustomLayer, Plugins
from .reference import LAYERS, Call, ConnectedLayer, NetError, ReferenceNet, Undecided
from .schema import read_caffemodel, read_prototxt, with_given_blobs

_AMBIGUITIES = {ambiguity.key: ambiguity for ambiguity in AMBIGUITIES}


class CaffeRunner:
    """A `DeclaringRunner` that computes each layer in NumPy, or with its plugin's NumPy function."""

    description = "modelport's NumPy interpreter of Caffe"

    def __init__(self, source: Source, options: ReadOptions) -> None:
        if not (prototxts := source.find("prototxt")):
            raise InputError(f"{source}: a caffemodel needs its prototxt. Name both files.")
        self._source, self._plugins = source, Plugins(options.plugin)
        # Other keys are for the other model of a comparison.
        assumed = {key: value for key, value in options.assume.items() if key in _AMBIGUITIES}
        stored = [layer for file in source.find("caffemodel", "hdf5") for layer in read_caffemodel(file)]
        with self._explained():
            self._net = ReferenceNet(read_prototxt(prototxts[0].path), with_given_blobs(stored, options.blob), assumed)

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        with self._explained():
            layers = self._net.between(feeds, fetch)
            functions = [self._function(layer) for layer in layers]
        values = {name: np.asarray(value, np.float32) for name, value in feeds.items()}
        last_readers = {name: layer for layer in layers for name in (*layer.tops, *layer.bottoms)}
        for layer, function in zip(layers, functions, strict=True):
            tops = _forward(layer, function, [values[name] for name in layer.bottoms])
            values |= {name: top for name, top in zip(layer.tops, tops, strict=True) if name not in feeds}
            for name in {*layer.bottoms, *layer.tops}.difference(fetch):
                if last_readers[name] is layer:
                    del values[name]
        return {name: values[name] for name in fetch}

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        with self._explained():
            layers = self._net.between(set(feeds), fetch)
        return [Step(each.message.name, each.source.op, tuple(each.bottoms), tuple(each.tops)) for each in layers]

    def declared(self) -> Signature:
        inputs = []
        for layer in (layer for layer in self._net.layers if layer.message.type == "Input"):
            shapes = layer.message.input_param.shape
            for index, (blob, name) in enumerate(zip(layer.message.top, layer.tops, strict=True)):
                dims = open_dims(blob, tuple(shapes[index % len(shapes)].dim)) if shapes else None
                inputs.append(TensorSpec(blob, name, np.dtype(np.float32), dims))
        return Signature(inputs, [TensorSpec(name, name, np.dtype(np.float32)) for name in self._net.outputs])

    def fork_dependent_layers(self, feeds: Tensors, fetch: Sequence[str]) -> list[ConnectedLayer]:
        """Returns the layers of a run that another build of Caffe may compute with another meaning."""
        with self._explained():
            return list(filter(self._depends_on_fork, self._net.between(feeds, fetch)))

    def interpret(self, layer: ConnectedLayer, bottoms: list[Array]) -> list[Array]:
        """Returns the tops of one layer, as the NumPy interpreter computes them."""
        return _forward(layer, self._function(layer), bottoms)

    def _function(self, layer: ConnectedLayer) -> Any:
        """Returns the function that computes a layer's tops from its bottoms."""
        message, op, plugin = layer.message, layer.source.op, self._plugins.find(layer.source)
        if plugin is not None and (compute := plugin.compute) is not None:
            return lambda *bottoms: _run_plugin(compute, CustomLayer.of(layer.source, layer.blobs), bottoms)
        if plugin is not None and op not in LAYERS:
            problem: str | None = "its plugin has no NumPy function (add one with @<its function>.numpy)"
        elif op not in LAYERS:
            problem = "nothing is fed to it" if not message.bottom else "its type is not supported"
        else:
            problem = f"{listed(layer.source.unknown)} is unknown" if layer.source.unknown else layer.problem
        if problem:
            raise NetError(f"{message.type} {message.name!r}: {problem}")
        return partial(LAYERS[op], Call(layer.source, layer.blobs, self._net.dialect, layer.aligning_offsets))

    def _depends_on_fork(self, layer: ConnectedLayer) -> bool:
        message = layer.message
        return self._plugins.find(layer.source) is None and (
            (message.type == "Crop" and not message.HasField("crop_param"))
            or (message.type == "ArgMax" and not message.argmax_param.HasField("axis"))
            or (message.type == "BN" and len(layer.blobs) == 4)
            or (message.type == "BatchNorm" and self._net.dialect.is_nvcaffe)
            or (message.type == "Pooling" and self._net.dialect.is_intel)
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except NetError as error:
            raise UnverifiedError(
                f"{self._source}: the Caffe interpreter cannot run this net: {error}. Mend that, or pass --no-verify."
            ) from error


def _run_plugin(compute: Any, layer: CustomLayer, bottoms: Sequence[Array]) -> Any:
    try:
        return compute(layer, *map(np.array, bottoms))
    except (ValueError, IndexError, ArithmeticError):  # other inputs may suit it
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{layer.type} {layer.name!r}: its plugin's NumPy function failed with {cause}") from error


def _forward(layer: ConnectedLayer, function: Any, bottoms: list[Array]) -> list[Array]:
    with error_context(f"{layer.message.type} {layer.message.name!r}"):
        try:
            with np.errstate(all="ignore"):
                result = function(*bottoms)
                tops = [
                    np.asarray(top, np.float32) for top in (result if isinstance(result, list | tuple) else [result])
                ]
            if len(tops) != len(layer.tops):
                raise ValueError(f"it gives {len(tops)} tops, not {len(layer.tops)}")
        except Undecided as error:
            reason = f"forks compute it differently, and {_AMBIGUITIES[error.args[0]].explain()}"
            raise InputError(f"{layer.message.type} {layer.message.name!r}: {reason}") from None
        except (ValueError, IndexError, ArithmeticError) as error:  # how NumPy refuses shapes and values
            shapes = [list(bottom.shape) for bottom in bottoms]
            raise RejectedInputs(f"{layer.message.type} {layer.message.name!r} on {shapes}: {error}") from error
    return tops


class ForkCheckingRunner:
    """Runs a real Caffe, and refuses it as a reference if it reads a layer as another fork does."""

    def __init__(self, real: CaffeRunner, source: Source) -> None:
        self._real, self._source, self.description = real, source, real.description
        self.steps, self.declared, self.cancel = real.steps, real.declared, getattr(real, "cancel", None)

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        real = self._real
        layers = real.fork_dependent_layers(feeds, fetch)
        inner = [name for layer in layers for name in (*layer.bottoms, *layer.tops) if name not in feeds]
        values = {**feeds, **real.run(feeds, list(dict.fromkeys([*fetch, *inner])))}
        for layer in layers:
            if layer.source.unknown or layer.problem or layer.tops[0] in feeds:
                continue
            bottoms = [np.asarray(values[name], np.float32) for name in layer.bottoms]
            expected, actual = real.interpret(layer, bottoms)[0], values[layer.tops[0]]
            if not _are_alike(expected, actual):
                raise UnverifiedError(
                    f"{self._source}: {self.description} computes {layer.message.type} {layer.message.name!r} as "
                    "another fork does than the one that the files or --assume name. If the net was trained in that "
                    "Caffe, change --assume. Otherwise leave out --reference-python."
                )
        return {name: values[name] for name in fetch}


def _are_alike(expected: Array, actual: Array) -> bool:
    """True if two results roughly agree. It only tells forks apart: parity judges the precision."""
    if np.squeeze(expected).shape != np.squeeze(actual).shape:
        return False
    tolerance = 1e-3 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(np.squeeze(actual), np.squeeze(expected), rtol=0, atol=tolerance, equal_nan=True)
