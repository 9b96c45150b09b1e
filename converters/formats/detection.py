"""Tells what kind of file a path is from its content, never from its name."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ..core.errors import InputError, reading
from ..core.files import MappedFile
from ..core.protobuf.wire import DELIMITED, VARINT, Buffer, read_fields

_HEAD = 1 << 16
_TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_NOT_IN_KERAS_FILES = (".bin", ".onnx", ".pb", ".pt", ".pth", ".safetensors", ".tflite")
_OP_TYPE = rb"[A-Z_][\w:>]*"
_TEXT_KINDS = {
    b"layer": "prototxt",
    b"layers": "prototxt",
    b"op": "netdef_text",
    b"node": "graphdef_text",
    b"meta_info_def": "meta_text",
    b"graph_def": "meta_text",
    b"meta_graphs": "saved_model",
}
_COMMENT_OR_STRING = rb"""#[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_TEXT_BLOCK = re.compile(_COMMENT_OR_STRING + rb"|\b(" + b"|".join(_TEXT_KINDS) + rb")\s*(?::\s*)?(?:\[\s*)?[{<]")

Fields = dict[int, tuple[int, int, int]]


def sniff(path: Path) -> str:
    if path.is_dir():
        if not any((path / name).is_file() for name in ("saved_model.pb", "saved_model.pbtxt")):
            _refuse_foreign(path, [path / "Manifest.json", path / "model.json"])
            raise InputError(f"{path}: this folder holds no saved_model.pb. Name the model's own files.")
        return "saved_model"
    if _is_checkpoint_prefix(path):
        return "tf_checkpoint"
    data = MappedFile(path).data
    with reading(path, "model file"):
        kind = _by_magic(path, data) or _text(path, data) or _protobuf(data) or _headerless(data)
    if kind is None:
        # Raw weights have no header, but the file that describes them lies beside them.
        beside = [path.with_suffix(".xml"), path.with_suffix(".param")] if path.suffix == ".bin" else []
        _refuse_foreign(path, [path, *beside, *([path.with_name("model.json")] if "-shard" in path.name else [])])
        raise InputError(
            f"{path}: not a format that modelport reads (TensorFlow, Keras, Caffe, Caffe2, ONNX or a checkpoint). "
            "Export it to ONNX, or fetch it again if it should be one of those."
        )
    return kind


def _refuse_foreign(path: Path, candidates: list[Path]) -> None:
    """Raises if one of the candidates is of a known format that is not read."""
    from .foreign import describe_foreign

    for file in candidates:
        if file.is_file() and file.stat().st_size and (about := describe_foreign(MappedFile(file).data)):
            raise InputError(f"{path}: this {'is' if file == path else f'goes with {file.name},'} {about}")


def _is_checkpoint_prefix(path: Path) -> bool:
    """A checkpoint's data files have no header, so they too are known by the index beside them."""
    prefix = re.sub(r"\.data-\d{5}-of-\d{5}$", "", str(path))
    return Path(f"{prefix}.index").is_file() and (prefix != str(path) or not path.exists())


def _by_magic(path: Path, data: Buffer) -> str | None:
    if data[:4] == b"PK\x03\x04":
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if "config.json" in names and not any(name.endswith(_NOT_IN_KERAS_FILES) for name in names):
            return "keras"
        if any(name.endswith("data.pkl") for name in names):
            return "pytorch"
        if all(name.endswith(".npy") for name in names):
            return "npz"
        raise InputError(f"{path}: this is an archive. Unpack it, and name the model's own files.")
    if data[:8] == b"\x89HDF\r\n\x1a\n":
        import h5py

        with h5py.File(path, "r") as file:
            return "keras" if "model_config" in file.attrs else "hdf5"
    if data[:6] == b"\x93NUMPY":
        return "npy"
    if data[4:8] == b"TFL3":
        return "tflite"
    if data[-8:] == _TABLE_MAGIC:
        return "tf_checkpoint"
    if data[257:262] == b"ustar":
        import tarfile

        with tarfile.open(path, "r:") as tar:
            if any(member.name == "storages" for member in islice(tar, 8)):  # torch.save before 0.1.10
                return "pytorch"
        raise InputError(f"{path}: this is a tar archive. Unpack it, and name the model's own files.")
    if data[:32].find((0x1950A86A20F9469CFC6C).to_bytes(10, "little")) > 0:
        return "pytorch"
    if re.match(rb"\x00{4}\{[^\x00]", data[4:10]):
        return "safetensors"
    if re.match(rb"\x80[\x02-\x05]", data[:2]):
        return "pickle"
    return None


def _text(path: Path, data: Buffer) -> str | None:
    head = data[:_HEAD]
    if head[:2] in (b"\xff\xfe", b"\xfe\xff"):
        raise InputError(f"{path}: this is UTF-16 text. Save the file as UTF-8.")
    if re.search(rb"[\x00-\x08\x0e-\x1f]", head):
        return None
    if re.match(rb"\s*<(!doctype|html)", head, re.IGNORECASE):
        raise InputError(f"{path}: this is a web page, not a model. Download the raw file.")
    if re.match(rb"\s*ir_version\s*:", head):
        raise InputError(f"{path}: this is ONNX as text. Save it in the binary form, with onnx.save().")
    for match in _TEXT_BLOCK.finditer(head):
        if match[1]:
            return _TEXT_KINDS[match[1]]
    if re.search(rb"^\s*(base_lr|train_net|net)\s*:", head, re.MULTILINE):
        raise InputError(f"{path}: this is a Caffe solver. Name the net's own prototxt.")
    return None


def _protobuf(data: Buffer) -> str | None:
    """Protobuf has no magic number, so this goes by which fields are there, and of what wire type."""
    top = _fields(data, 0, len(data))
    if _has(top, 1, VARINT):
        if _has(top, 7):
            return "onnx"
        meta_graph = _inside(data, top, 2)
        is_cntk = _has(_inside(data, meta_graph, 2), 1, VARINT)  # a version, where a graph has its nodes
        return "saved_model" if _has(meta_graph, 2) and 3 not in top and not is_cntk else None
    if _has(top, 100):
        return "caffemodel"
    first, second = _inside(data, top, 1), _inside(data, top, 2)
    if _has(first, 1) and _spelled(data, first, 2, _OP_TYPE):
        return "graphdef"
    if _has(second, 5, VARINT):  # the type of a V1 layer
        return "caffemodel"
    if _spelled(data, second, 4, _OP_TYPE):
        return "netdef"
    nested = _inside(data, second, 1)
    if _spelled(data, nested, 2, _OP_TYPE):
        return "meta"
    if _spelled(data, nested, 2, rb"[a-z][a-z0-9_]*"):  # the type of a V0 layer
        return "caffemodel"
    is_whole = bool(top) and max(end for _, _, end in top.values()) == len(data)
    return "netdef" if is_whole and top.keys() <= {1, 3, 5} and _spelled(data, top, 1, rb"[ -~]*") else None


def _headerless(data: Buffer) -> str | None:
    key_size = int.from_bytes(data[:4], "little")
    if 0 < key_size < 4096 and len(data) > 8 + key_size and re.fullmatch(rb"[^\x00-\x1f]+", data[8 : 8 + key_size]):
        return "minidb"
    return "pickle" if re.match(rb"\(dp\d|}q[\x00\x01]|ccollections\n", data[:16]) else None


def _fields(data: Buffer, start: int, end: int) -> Fields:
    """The first field of each number, for as long as the bytes make sense."""
    found: Fields = {}
    records: Iterator[tuple[int, int, int, int]] = read_fields(data, start, min(end, len(data)))
    with suppress(ValueError):
        for number, wire_type, value_start, value_end in islice(records, 256):
            found.setdefault(number, (wire_type, value_start, value_end))
    return found


def _has(fields: Fields, number: int, wire_type: int = DELIMITED) -> bool:
    return number in fields and fields[number][0] == wire_type


def _spelled(data: Buffer, fields: Fields, number: int, pattern: bytes) -> bool:
    _, start, end = fields.get(number, (0, 0, 0))
    return _has(fields, number) and re.fullmatch(pattern, data[start : min(end, start + 256)]) is not None


def _inside(data: Buffer, fields: Fields, number: int) -> Fields:
    return _fields(data, *fields[number][1:]) if _has(fields, number) else {}
