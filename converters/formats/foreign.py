"""Names the formats that modelport does not read, so that a good file is not called damaged."""

import re
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.protobuf.wire import Buffer, read_fields
from .probe import Probe

_HEAD = 1 << 16
_TEXT = rb"(?:\xef\xbb\xbf)?\s*"
_JSON = _TEXT + rb"\{"

_USE_ORIGINAL = "Convert the model that it was made from."
_UNPACK = "Unpack it, and name the model's own files."


class Foreign(NamedTuple):
    """A format that is recognised but not read."""

    title: str
    signature: bytes | Callable[[Buffer], bool]
    """A pattern for the start of the file, or a test of its structure."""
    advice: str = _USE_ORIGINAL


def _is_core_ml(data: Buffer) -> bool:
    """A protobuf of a version, a description and one model, whose kinds have the field numbers from 200 on."""
    if re.match(rb"\x08[\x01-\x20]\x12", data[:3]) is None:
        return False
    try:
        return any(number >= 200 and end == len(data) for number, _, _, end in read_fields(data, 0, len(data)))
    except ValueError:
        return False


def _is_mnn(data: Buffer) -> bool:
    """A FlatBuffer without an identifier. Field 3 of its root lists the ops, and field 7 the names of the tensors."""

    def follow(position: int) -> int:
        return position + int(struct.unpack_from("<I", data, position)[0])

    try:
        root = follow(0)
        vtable = root - struct.unpack_from("<i", data, root)[0]
        size, _, *fields = struct.unpack_from("<10H", data, max(vtable, 0))
        if not (20 <= size <= 64 and fields[3] and fields[7]):
            return False
        name = follow(follow(root + fields[7]) + 4)
        (length,) = struct.unpack_from("<I", data, name)
    except struct.error:
        return False
    return 0 < length < 1024 and re.fullmatch(rb"[^\x00-\x1f]+\x00", data[name + 4 : name + 5 + length]) is not None


_FORMATS = (
    Foreign("an archive", rb"\x1f\x8b\x08|BZh\d1AY&SY|\xfd7zXZ\x00|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd", _UNPACK),
    Foreign("an ncnn model", _TEXT + rb"7767517\s|\xdd\x85\x76\x00|\x47\x6b\x30\x01|\x38\x4b\x0d\x00"),
    Foreign("a Core ML model", _is_core_ml),
    Foreign("a Core ML package", _JSON + rb'.*"rootModelIdentifier"'),
    Foreign(
        "an MXNet model",
        rb"\x12\x01\x00{14}|" + _JSON + rb'(?:.*"arg_nodes"|\s*"nodes"\s*:\s*\[\s*\{\s*"op"\s*:\s*"null")',
        "Export it to ONNX with mxnet.onnx.export_model().",
    ),
    Foreign(
        "a PaddlePaddle model",
        # A program's first block has the index 0 and the parent -1. A tensor has three zero fields, then its type.
        rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10\xff{9}\x01|\x00{16}[^\x00]\x00{3}\x08.\x10|"
        + _JSON
        + rb'.*"magic"\s*:\s*"pir"',
        "Export it to ONNX with paddle2onnx.",
    ),
    Foreign("an OpenVINO IR model", _TEXT + rb"(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)?<[nN]et\s[^>]*\bversion="),
    Foreign("a GGUF or GGML model", rb"GGUF|lmgg|fmgg|tjgg"),
    Foreign("a TensorRT engine", rb"[pf]trt|.{2}\x00\x00\{.{0,4096}\}[pf]trt"),  # Ultralytics puts JSON in front
    Foreign("an RKNN model", rb"RKNN|CYPTRKNN|.{4}RKNN"),
    Foreign("an ORT format model", rb".{4}ORTM", "Convert the .onnx file that it was made from."),
    Foreign("an ExecuTorch program", rb".{4}ET\d\d"),
    Foreign("a TNN model", rb'[\x02\x04]\x00\xbc\xfa|"\d+ \d+ \d+ 420662477[02] '),
    Foreign(
        "a Torch7 file",
        rb"\x04\x00{3}\x01\x00{3}\x03\x00{3}V \d|\x03\x00{3}\x01\x00{3}.{2}\x00\x00[\x01\x02]\x00{3}|4\n1\n3\nV \d",
        "Read its tensors with the torchfile package, save them as .npz, and use `modelport transplant`.",
    ),
    Foreign(
        "a CNTK model",
        rb"B\x00C\x00N\x00\x00\x00|\x08[\x01-\x03]\x12.{1,5}\x0a[\x01-\x20][a-z_]+\x12.{1,5}\x08\x01\x10",
        "Export it to ONNX with model.save(path, format=cntk.ModelFormat.ONNX).",
    ),
    Foreign("an MNN model", _is_mnn),
)


def explain_unknown(probe: Probe, titles: Sequence[str]) -> str:
    """Says what a path is that no format recognises, and what to do about it. `titles` are those that are read."""
    path = probe.path
    if probe.is_zip or probe.is_tar:
        return f"this is {'a tar' if probe.is_tar else 'an'} archive. {_UNPACK}"
    if probe.data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return "this is UTF-16 text. Save the file as UTF-8."
    if probe.is_web_page:
        return "this is a web page, not a model. Download the raw file."
    for file in (path, *_descriptions_of(path)):
        if file.is_file() and file.stat().st_size and (about := _describe(Probe(file).data)):
            return f"this {'is' if file == path else f'goes with {file.name},'} {about}"
    if (path.suffix == ".bin" or "-shard" in path.name) and path.with_name("model.json").is_file():
        return "if these are weights of a TensorFlow.js model, name only its model.json."
    if path.is_dir():
        return "this folder holds no saved_model.pb. Name the model's own files."
    return (
        f"not a format that modelport reads ({', '.join(titles)}). "
        "Export it to ONNX, or fetch it again if it should be one of those."
    )


def _descriptions_of(path: Path) -> list[Path]:
    """Returns the files that may describe a folder, or raw weights that have no header."""
    if path.is_dir():
        return [path / "Manifest.json"]
    return [path.with_suffix(".xml"), path.with_suffix(".param")] if path.suffix == ".bin" else []


def _describe(data: Buffer) -> str | None:
    """Returns what the file is and what to do about it, as in "a GGUF model, which ..."."""
    head = data[:_HEAD]
    for title, signature, advice in _FORMATS:
        if re.match(signature, head, re.DOTALL) if isinstance(signature, bytes) else signature(data):
            return f"{title}, which modelport does not read. {advice}"
    return None
