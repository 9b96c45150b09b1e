"""Tells TensorFlow's file types apart."""

import re
from pathlib import Path

from ...core.signature import Source
from ..probe import OP_TYPE, Fields, Probe

TEXT_BLOCKS = {
    "node": "graphdef_text",
    "meta_info_def": "meta_text",
    "graph_def": "meta_text",
    "meta_graphs": "saved_model",
}

_TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")


def certain_type(probe: Probe) -> str | None:
    """Returns the type of a SavedModel's folder or of a checkpoint."""
    if any((probe.path / name).is_file() for name in ("saved_model.pb", "saved_model.pbtxt")):
        return "saved_model"
    return "tf_checkpoint" if _has_index(probe.path) or probe.data[-8:] == _TABLE_MAGIC else None


def likely_type(message: Fields) -> str | None:
    """Returns the type of a binary graph, by where its nodes lie."""
    if message.has_integer(1):  # the version of a SavedModel, an ONNX file or a CNTK model
        meta_graph = message.inside(2)
        is_other = 3 in message.numbers or message.has_bytes(7) or meta_graph.inside(2).has_integer(1)
        return "saved_model" if meta_graph.has_bytes(2) and not is_other else None
    if message.inside(1).has_bytes(1) and message.inside(1).has_text(2, OP_TYPE):
        return "graphdef"
    return "meta" if message.inside(2).inside(1).has_text(2, OP_TYPE) else None


def form_of(source: Source) -> str:
    """Returns how a model is stored: "graphdef", "saved_model", "meta", or "tf_checkpoint" if only that is named."""
    graphs = [file.type for file in source.files if file.type != "tf_checkpoint"]
    return graphs[0].removesuffix("_text") if graphs else "tf_checkpoint"


def is_text(path: Path) -> bool:
    """True if a graph is in protobuf's text format."""
    return not TEXT_BLOCKS.keys().isdisjoint(Probe(path).text_blocks)


def _has_index(path: Path) -> bool:
    """True for a checkpoint's prefix, and for its data files: they have no header, but an index beside them."""
    prefix = re.sub(r"\.data-\d{5}-of-\d{5}$", "", str(path))
    return Path(f"{prefix}.index").is_file() and (prefix != str(path) or not path.exists())
