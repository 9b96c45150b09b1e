"""A good file of a format that modelport does not read is named, and is never called damaged."""

import bz2
import json
import lzma
import shutil
import struct
import tarfile
import zipfile

import pytest

from modelport.core.protobuf.wire import header, varint
from tests.support.graphs import noise
from tests.support.models import FROZEN

WEIGHTS = noise(99).tobytes()


def field(number, content):
    return varint(number << 3) + varint(content) if isinstance(content, int) else header(number, len(content)) + content


def as_json(**content):
    return json.dumps(content, indent=2).encode()


def mnn():
    vtable = struct.pack("<10H", 20, 12, 0, 0, 0, 4, 0, 0, 0, 8)
    root, ops, names = struct.pack("<iII", 20, 8, 8), struct.pack("<I", 0), struct.pack("<III", 1, 4, 4) + b"data\0"
    return struct.pack("<I", 24) + vtable + root + ops + names


KERAS = {"class_name": "Sequential", "config": {"layers": [{"class_name": "Dense"}]}}
OPENVINO = b'<?xml version="1.0"?>\n<net name="m" version="11">\n<layers>\n<layer id="0" type="Parameter">'
FILES = [
    ("ncnn", b"7767517\n2 2\nInput data 0 1 data\nReLU relu 1 1 data out\n"),
    ("ncnn", struct.pack("<I", 0x01306B47) + WEIGHTS),
    ("Core ML", field(1, 4) + field(2, field(1, field(1, b"image"))) + field(500, field(1, WEIGHTS))),
    ("MXNet", as_json(nodes=[{"op": "null", "name": "data", "inputs": []}] * 2000, arg_nodes=[0])),
    ("MXNet", struct.pack("<QQQ", 0x112, 0, 123) + WEIGHTS),
    ("PaddlePaddle", field(1, field(1, 0) + field(2, 2**64 - 1) + field(3, field(1, b"feed" * 50)))),
    ("PaddlePaddle", struct.pack("<IQIi", 0, 0, 0, 4) + field(1, 5) + field(2, 99) + WEIGHTS),
    ("PaddlePaddle", as_json(base_code={"magic": "pir", "version": 1})),
    ("OpenVINO", OPENVINO),
    ("GGUF", b"GGUF" + struct.pack("<IQQ", 3, 1, 0) + WEIGHTS),
    ("MNN", mnn()),
    ("TensorRT", b"ftrt" + bytes(4) + WEIGHTS),
    ("RKNN", b"RKNN" + bytes(4) + struct.pack("<QQ", 6, 99) + WEIGHTS),
    ("Torch7", struct.pack("<iii3si13s", 4, 1, 3, b"V 1", 13, b"nn.Sequential") + WEIGHTS),
    ("ORT format", struct.pack("<I", 20) + b"ORTM" + WEIGHTS),
    ("ExecuTorch", struct.pack("<I", 28) + b"ET12" + WEIGHTS),
    ("CNTK", "BCN\0BVersion\0".encode("utf-16-le") + WEIGHTS),
    ("CNTK", field(1, 1) + field(2, field(1, b"root") + field(2, field(1, 1) + field(2, 6) + field(8, b"Plus7")))),
    ("Keras architecture", as_json(**KERAS)),
    ("ONNX as text", b'ir_version: 8\ngraph {\n  node {\n    op_type: "Relu"\n  }\n}\n'),
    ("archive", bz2.compress(WEIGHTS)),
    ("archive", lzma.compress(WEIGHTS)),
]


@pytest.fixture
def refusal(cli, tmp_path):
    def convert(*source):
        code, _, err = cli("convert", *source, "-o", tmp_path / "out.onnx")
        message = err.replace(str(tmp_path), "")
        assert code == 2 and source[0].name in message and "damaged" not in message and "again" not in message
        return message

    return convert


@pytest.mark.parametrize(("title", "content"), FILES, ids=[title for title, _ in FILES])
def test_the_format_is_named_by_its_content(refusal, tmp_path, title, content):
    (source := tmp_path / "model").write_bytes(content)
    assert title in refusal(source)


def test_raw_weights_are_known_by_the_file_beside_them(refusal, tmp_path):
    (tmp_path / "m.xml").write_bytes(OPENVINO)
    (tmp_path / "m.bin").write_bytes(WEIGHTS)
    assert "m.xml, an OpenVINO" in refusal(tmp_path / "m.bin", tmp_path / "m.xml")


def test_a_package_is_a_folder(refusal, tmp_path):
    (package := tmp_path / "m.mlpackage").mkdir()
    (package / "Manifest.json").write_bytes(as_json(fileFormatVersion="1.0.0", rootModelIdentifier="A"))
    assert "Core ML" in refusal(package)


def test_an_archive_of_a_model_is_to_be_unpacked(refusal, tmp_path):
    with tarfile.open(tmp_path / "m.tar", "w") as tar, zipfile.ZipFile(tmp_path / "m.zip", "w") as zipped:
        tar.add(shutil.copy(FROZEN, tmp_path), "m.pb")
        zipped.write(FROZEN, "m.pb")
        zipped.writestr("config.json", "{}")
    assert "Unpack it" in refusal(tmp_path / "m.tar") and "Unpack it" in refusal(tmp_path / "m.zip")
