"""Loads a model's files into TensorFlow's own messages. Nothing is run."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import text_format

from .c_api import NUMPY_TYPES
from .messages import GraphDef, MetaGraphDef, SavedModel
from .nodes import full_name, package

_LARGE_BYTES = 1 << 14
_ALIGNMENT = 64  # TensorFlow copies an array that is aligned less


class Stored(NamedTuple):
    """A GraphDef, with all that is needed to run it."""

    graph: Any
    constants: dict[str, Any]
    """By node, the large values that were taken out of the graph: TensorFlow would copy them half a dozen times."""
    variables: dict[str, Any]
    """By node, the values of resource variables that no op restores."""
    setup: tuple[str, ...] = ()
    """The ops that restore and initialize the model, in order."""
    checkpoint: tuple[str, str] | None = None
    """The tensor that names the checkpoint, and its value."""
    scratch: Any = None
    """A temporary folder that has to last as long as this does."""


def load(path: str, file_type: str, text: bool, checkpoint: str | None) -> Stored:
    """Loads the file at `path`, whose `file_type` is graphdef, meta or saved_model."""
    if file_type == "graphdef":
        graph = _parse(path, GraphDef(), text)
        return Stored(*_split_constants(graph), {}, _table_fillers(graph))
    if file_type == "meta":
        meta = _parse(path, MetaGraphDef(), text)
    else:
        offered = _parse(path, SavedModel(), text).meta_graphs
        meta = max(offered, key=lambda one: (one.meta_info_def.tags == ["serve"], "serve" in one.meta_info_def.tags))
    graph, constants = _split_constants(meta.graph_def)
    setup, saver = tuple(_initializers(meta) if file_type == "saved_model" else _table_fillers(graph)), meta.saver_def
    scratch = None
    if checkpoint and re.search(r"[*?\[]", str(Path(checkpoint).parent)):  # TensorFlow takes the path for a pattern
        scratch = tempfile.TemporaryDirectory()
        Path(scratch.name, "link").symlink_to(Path(checkpoint).parent, target_is_directory=True)
        checkpoint = str(Path(scratch.name, "link", Path(checkpoint).name))
    if checkpoint and saver.restore_op_name:
        named = full_name(saver.filename_tensor_name), checkpoint
        return Stored(graph, constants, {}, (saver.restore_op_name, *setup), named, scratch)
    variables: dict[str, Any] = {}
    if checkpoint:  # without a saver, a variable is stored under the name of its node
        reader = package().train.load_checkpoint(checkpoint)
        for node in graph.node:
            if node.op in ("Variable", "VariableV2", "VarHandleOp") and reader.has_tensor(node.name):
                (variables if node.op == "VarHandleOp" else constants)[node.name] = reader.get_tensor(node.name)
    return Stored(graph, constants, variables, setup)


def _parse(path: str, message: Any, text: bool) -> Any:
    if text:
        return text_format.Merge(Path(path).read_text(encoding="utf-8-sig"), message, allow_unknown_field=True)
    return message.FromString(Path(path).read_bytes())


def _initializers(meta: Any) -> list[str]:
    if "__saved_model_init_op" in meta.signature_def:
        return [tensor.name for tensor in meta.signature_def["__saved_model_init_op"].outputs.values()]
    main, legacy = (meta.collection_def[key].node_list.value for key in ("saved_model_main_op", "legacy_init_op"))
    return list(main or legacy)


def _table_fillers(graph: Any) -> tuple[str, ...]:
    return tuple(node.name for node in graph.node if node.op in ("InitializeTableV2", "LookupTableImportV2"))


def _split_constants(graph: Any) -> tuple[Any, dict[str, Any]]:
    constants = {}
    for node in graph.node:
        # A constant with a control input belongs to a branch or a loop, which cannot be fed.
        if node.op == "Const" and not node.input:
            tensor = node.attr["value"].tensor
            dtype = NUMPY_TYPES.get(tensor.dtype, "")
            content = tensor.tensor_content if dtype.startswith("float") else b""
            if len(content) >= _LARGE_BYTES:
                array = np.frombuffer(_aligned(content), dtype)
                constants[node.name] = array.reshape([dim.size for dim in tensor.tensor_shape.dim])
                tensor.ClearField("tensor_content")
    return graph.FromString(graph.SerializeToString()), constants  # only a fresh message frees the old one's memory


def _aligned(content: bytes) -> Any:
    room = np.empty(len(content) + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    room[start : start + len(content)] = np.frombuffer(content, np.uint8)
    return room[start : start + len(content)]
