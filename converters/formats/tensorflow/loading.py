"""Loads a TensorFlow model in any form: a frozen graph, a meta graph with its checkpoint, a SavedModel."""

import glob
from pathlib import Path
from typing import NamedTuple

from ...core.errors import InputError, UnsupportedError, listed
from ...core.files import MappedFile
from ...core.options import ReadOptions
from ...core.protobuf.parsing import parse_binary, parse_text
from ...core.protobuf.schemas import Message
from ...core.signature import Source, TensorSpec, open_dims
from .advice import NeedsChoice
from .checkpoint import checkpoint_prefix, read_checkpoint
from .detection import form_of, is_text
from .graph import Graph, SignatureDef
from .inlining import Inliner
from .schema import MESSAGES, PAYLOADS, element_type, shape_of
from .variables import bind_tables, bind_variables, entries_of_originals, restored_entries

_DEFAULT_SIGNATURE = ReadOptions().signature
_CHECKPOINT_ENDINGS = ("", ".index", ".meta", ".data-?????-of-?????", "-?????-of-?????")
_SAVED_MODEL_PARTS = ("saved_model.pb*", "fingerprint.pb", "keras_metadata.pb", "variables/*", "assets*/**/*")
_MESSAGE_TYPES = {"graphdef": "GraphDef", "saved_model": "SavedModel"}


class ModelFiles(NamedTuple):
    """The graph and the checkpoint of a source."""

    graph: Path | None
    """None for a checkpoint with no .meta file beside it."""
    checkpoint: Path | None
    """Its prefix."""


def model_files(source: Source) -> ModelFiles:
    """Finds the graph and the checkpoint that a source names or implies."""
    path = source.paths[0]
    if form_of(source) == "graphdef":
        return ModelFiles(path, None)
    if form_of(source) == "saved_model":
        if path.is_dir():
            path /= "saved_model.pb" if (path / "saved_model.pb").is_file() else "saved_model.pbtxt"
        return ModelFiles(path, _checkpoint_at(path.parent / "variables" / "variables"))
    prefixes = list(dict.fromkeys(checkpoint_prefix(file.path) for file in source.find("tf_checkpoint")))
    if len(prefixes) > 1:
        raise InputError(f"these are {len(prefixes)} checkpoints: {listed(prefixes)}. Name one.")
    for meta in source.find("meta", "meta_text"):
        return ModelFiles(meta.path, prefixes[0] if prefixes else _checkpoint_at(meta.path.with_suffix("")))
    beside = Path(f"{prefixes[0]}.meta")
    return ModelFiles(beside if beside.is_file() else None, prefixes[0])


def implied_files(source: Source) -> list[Path]:
    """Returns the parts of a SavedModel or a checkpoint."""
    graph, prefix = model_files(source)
    if graph is not None and form_of(source) == "saved_model":
        return [file for pattern in _SAVED_MODEL_PARTS for file in graph.parent.glob(pattern)]
    if prefix is None:
        return []
    return [file for ending in _CHECKPOINT_ENDINGS for file in prefix.parent.glob(glob.escape(prefix.name) + ending)]


def _checkpoint_at(prefix: Path) -> Path | None:
    """Tried in turn: V2, V1 in shards, V1, and the one V2 checkpoint that adds `.ckpt` and a step to the name."""
    for ending in (".index", "-00000-of-?????", "", ".ckpt*.index"):
        found = [path for path in prefix.parent.glob(glob.escape(prefix.name) + ending) if path.is_file()]
        if len(found) == 1:
            return checkpoint_prefix(found[0])
    return None


def load(source: Source, options: ReadOptions) -> Graph:
    """Returns the source's graph, with its functions inlined and its variables bound.

    Where there is a signature, only what it and the tensors named in `options` need is loaded.
    """
    path, checkpoint = model_files(source)
    if path is None:
        raise InputError(
            f"this checkpoint holds weights but no graph, and there is no {checkpoint}.meta. Name its .meta file too, "
            "export the weights to .npz, or give them an architecture with `modelport transplant`."
        )
    message_type = MESSAGES[_MESSAGE_TYPES.get(form_of(source), "MetaGraphDef")]
    if path.name == "saved_model.pbtxt" or (form_of(source) != "saved_model" and is_text(path)):
        file, message = None, parse_text(path, message_type, "TensorFlow graph", skip_unknown=True)
    else:
        file = MappedFile(path)
        message = parse_binary(file, message_type, "TensorFlow graph", PAYLOADS)
    named = [*options.outputs, *options.inputs, *options.set]
    if form_of(source) == "graphdef":
        return Graph(bind_variables(bind_tables(Inliner(message, file, named).flat_nodes()), None, {}))

    meta = _for_serving(message) if form_of(source) == "saved_model" else message
    signature_def = _signature_def(meta, options)
    named += [*signature_def.outputs.values(), *(spec.tensor for spec in signature_def.inputs.values())]
    inliner = Inliner(meta.graph_def, file, named)
    nodes = inliner.flat_nodes(named if signature_def.outputs else None)
    if tables := [node.name for node in nodes if node.op == "HashTableV2"]:
        nodes = bind_tables(inliner.flat_nodes([*named, *inliner.readers(tables)]) if signature_def.outputs else nodes)
    restore = meta.saver_def.restore_op_name
    entries = restored_entries(Graph(inliner.flat_nodes([restore]))) if restore else None
    if entries and form_of(source) == "saved_model":
        entries |= entries_of_originals(inliner.top_level, entries)
    return Graph(
        bind_variables(nodes, entries, read_checkpoint(checkpoint).tensors if checkpoint else {}), signature_def
    )


def _for_serving(saved_model: Message) -> Message:
    if not saved_model.meta_graphs:
        raise InputError("it holds no graph. Export it again.")
    return max(
        saved_model.meta_graphs,
        key=lambda meta: (list(meta.meta_info_def.tags) == ["serve"], "serve" in meta.meta_info_def.tags),
    )


def _signature_def(meta: Message, options: ReadOptions) -> SignatureDef:
    key, keys = options.signature, sorted(key for key in meta.signature_def if not key.startswith("__saved_model"))
    if key not in keys:
        if key != _DEFAULT_SIGNATURE:
            raise InputError(f"it has no signature {key!r}. " + (f"There are: {listed(keys)}." if keys else ""))
        if len(keys) > 1 and not options.outputs:
            raise NeedsChoice(f"it has the signatures {listed(keys, 20)}. Pick one", {"signature": keys[0]})
        if len(keys) != 1:
            return SignatureDef()
        key = keys[0]
    inputs, outputs = (dict(sorted(getattr(meta.signature_def[key], side).items())) for side in ("inputs", "outputs"))
    if composite := [name for name, info in (*inputs.items(), *outputs.items()) if not info.name]:
        raise UnsupportedError(
            f"{listed(composite)} of the signature {key!r}: sparse and ragged tensors are not supported"
        )
    return SignatureDef(
        {name: _port(name, info) for name, info in inputs.items()},
        {name: info.name.removesuffix(":0") for name, info in outputs.items()},
    )


def _port(name: str, info: Message) -> TensorSpec:
    shape = shape_of(info.tensor_shape) if info.HasField("tensor_shape") else None
    dims = None if shape is None else open_dims(name, shape)
    return TensorSpec(name, info.name.removesuffix(":0"), element_type(info.dtype), dims)
