"""Reads a prototxt and its weights into the neutral graph."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...core.errors import InputError, ModelportError, ProblemKind, UnsupportedError, listed, suggestion
from ...core.options import ReadOptions
from ...core.signature import Signature, Source
from ...graph import Builder, Model, Value
from ...graph.lowering import lower
from ...graph.registry import Lowering, Registry
from ...graph.selection import Shape, TensorType
from ...graph.source import SourceNode, nodes_within
from ...graph.values import GIVE_SHAPES, is_static, known_dims
from ...weights import Weights
from .advice import add_advice
from .dialect import Dialect
from .layers import lowers
from .memory import fails_in_place
from .net import InferenceNet
from .plugins import CustomLayer, Plugin, Plugins
from .schema import StoredBlob, StoredLayer, with_given_blobs
from .signature import SignatureFinder
from .store import LayerContext, Store, placeholder
from .weights import as_stored, as_weights, described, read_stored


def read(source: Source, options: ReadOptions, weights: Weights | None = None) -> Model:
    """Returns the net as a neutral graph. `weights`, named as `slots` names them, take the place of a caffemodel."""
    return _Reader(source, options, read_stored(source) if weights is None else as_stored(weights)).read()[0]


def slots(source: Source, options: ReadOptions) -> Weights:
    """Returns a placeholder for each blob that the prototxt needs, in order. A shared one is under its first layer."""
    layers, shared = [], set[str]()
    for context in _Reader(source, options, None).read()[1].contexts:
        if not all(map(is_static, context.taken)):
            raise InputError(f"the size of the weights of {context.name!r} is unknown; {GIVE_SHAPES}.")
        names = dict(enumerate(param.name for param in context.source.message.param))
        owned = {index: shape for index, shape in enumerate(context.taken) if names.get(index) not in shared}
        shared.update(filter(None, names.values()))
        blobs = {index: StoredBlob(placeholder(list(map(int, shape)))) for index, shape in owned.items()}
        layers.append(described(context.source, blobs))
    return as_weights(layers, {})


class _Reader:
    def __init__(self, source: Source, options: ReadOptions, stored: list[StoredLayer] | None) -> None:
        if not (prototxts := source.find("prototxt")):
            raise InputError(f"{source}: a caffemodel needs its prototxt. Name both files.")
        self.net = InferenceNet.read(prototxts[0].path)
        if options.blob:
            _check_names(with_given_blobs([], options.blob), [node.name for node in self.net.layers])
            stored = with_given_blobs(stored or [], options.blob)
        self.options, self.stored = options, stored
        self.dialect = Dialect(self.net, stored or (), options.assume)
        plugins = Plugins(options.plugin)
        self.plugins = {node: plugin for node, layer in self.net.layers.items() if (plugin := plugins.find(layer))}
        self.finder = SignatureFinder(
            self.net, {layer.name: layer for layer in stored or ()}, self.plugins.__contains__
        )

    def read(self) -> tuple[Model, Store]:
        """Returns the model and its blobs. The batch axis is open, unless the net needs its declared size."""
        declared = self.finder.signature(self.options, self._measure)
        try:
            model, store = self._lower_with_open_batch(declared) or self._lower(declared)
        except UnsupportedError as error:
            add_advice(error, self.net)
            raise
        model.missing_weights = store.lacking
        model.notes += store.notes if store.has_file else []
        model.preprocessing_notes = self.finder.preprocessing_notes(model.signature)
        if unused := store.unused():
            model.notes.append(f"The prototxt does not use the stored weights of {listed(unused)}.")
        return model, store

    def _lower_with_open_batch(self, declared: Signature) -> tuple[Model, Store] | None:
        """Returns None if the batch must stay fixed. Any other refusal would hold at every size, and is raised."""
        opened, sizes = self.finder.with_open_batch(declared, self.options)
        if not sizes:
            return None
        try:
            model, store = self._lower(opened)
        except UnsupportedError as error:
            if any(problem.kind is ProblemKind.NEEDS_SHAPE for problem in error.problems):
                return None
            if error.signature is not None:  # whether the refused layers would allow an open batch is unknown
                read = {spec.tensor for spec in error.signature.inputs}
                error.signature.inputs = [spec for spec in declared.inputs if spec.tensor in read]
            raise
        if store.has_open_shapes and all(is_static(spec.dims) for spec in declared.inputs):
            return None  # only the batch can have left the size of a blob open
        model.declared_sizes = sizes
        return model, store

    def _measure(self, tensor: str) -> Shape | None:
        """Returns the shape that an inner blob has in the whole net, if that much of it can be lowered."""
        with suppress(ModelportError):
            shaped = {name: shape for name, shape in self.options.inputs.items() if shape is not None}
            signature = self.finder.signature(replace(self.options, inputs=shaped, outputs=(tensor,)), lambda _: None)
            return TensorType.of(self._lower(signature)[0].signature.outputs[0]).shape
        return None

    def _lower(self, signature: Signature) -> tuple[Model, Store]:
        store = Store(list(self.net.layers.values()), self.stored, self.dialect)
        nodes, special = [], {}
        for node, context in zip(self.net.layers, store.contexts, strict=True):
            nodes.append(replace(node, attributes={**node.attributes, "layer": context}))
            if node in self.plugins:
                special[nodes[-1]] = Lowering(partial(_lower_by_plugin, self.plugins[node]))
            elif node.op in lowers and fails_in_place(context.source.message):
                special[nodes[-1]] = Lowering(_refuse_in_place)
        model = lower(nodes, replace(signature), _Lowerings(special))
        store.check({node.attributes["layer"] for node in nodes_within(nodes, signature)})
        return model, store


class _Lowerings(Registry):
    """Ours, unless a node has one of its own."""

    def __init__(self, special: dict[SourceNode, Lowering]) -> None:
        super().__init__()
        self._special = special

    def find(self, node: SourceNode) -> Lowering | None:
        return self._special.get(node) or lowers.find(node)


def _check_names(given: list[StoredLayer], names: list[str]) -> None:
    for layer in given:
        if layer.name not in names:
            raise InputError(f"--blob: no layer is named {layer.name!r}.{suggestion(layer.name, names)}")


def _lower_by_plugin(plugin: Plugin, op: Builder, *bottoms: Value, layer: LayerContext, **_: Any) -> Any:
    layer.taken += [blob.values.shape for blob in layer.stored.values()]
    try:
        tops = plugin.lowering(op, CustomLayer.of(layer.source, layer.stored), *bottoms)
    except ModelportError:
        raise
    except Exception as error:
        # A plugin may well do arithmetic on a size that is only a name.
        kind = ProblemKind.UNSUPPORTED if all(is_static(known_dims(x)) for x in bottoms) else ProblemKind.NEEDS_SHAPE
        raise UnsupportedError(f"its plugin failed with {type(error).__name__}: {error}", kind=kind) from error
    if not all(isinstance(top, Value) for top in (tops if isinstance(tops, list | tuple) else [tops])):
        raise UnsupportedError("its plugin must return what `op` builds: one value, or a list with one for each top")
    return tops


def _refuse_in_place(op: Builder, *bottoms: Value, **_: Any) -> None:
    raise UnsupportedError("Caffe cannot run it in place: give its top a name of its own")
