"""Init nets, minidb checkpoints and Detectron pickles as sources of weights."""

import pickle
import subprocess

import numpy as np
import pytest

import modelport
from modelport import InputError, UnsupportedError
from modelport.formats.caffe2.schema.messages import MESSAGES
from tests.formats.caffe2.nets import Net, chunks, converted, noise, operator, record, runner, save_minidb
from tests.support.graphs import assert_close, run_onnx

TENSORS = {
    "floats": noise(30, 70),
    "doubles": noise(700).astype(np.float64),
    "halves": noise(3000).astype(np.float16),
    "bytes": np.arange(256, dtype=np.uint8),
    "signed": np.int8([-128, 127]),
    "flags": noise(5) > 0,
    "counter": np.array(1 << 40),
    "empty": np.zeros((0, 3), np.float32),
}


def assert_identical(weights, wanted):
    def bits(tensors):
        return {name: (t.dtype, t.shape, np.asarray(t).tobytes()) for name, t in tensors.items()}

    assert bits(weights) == bits(wanted)


@pytest.mark.parametrize("size", [1100, 1_000_000])
def test_chunks_are_placed_by_their_segments(size, tmp_path):
    records = [part for name, tensor in TENSORS.items() for part in chunks(name, tensor, size)]
    reader = record("reader", MESSAGES["Blob"](type="DBReader", content=b"images"))
    assert_identical(modelport.load_weights(save_minidb(tmp_path / "db", {}, reader, *reversed(records))), TENSORS)


def test_floats_that_were_saved_at_half_width(tmp_path):
    tensor = {"dims": [2], "data_format": 1, "raw_data": b"\xc0\x3f\x00\xc0"}
    path = save_minidb(tmp_path / "db", {}, record("w", MESSAGES["Blob"](tensor=tensor)))
    assert_identical(modelport.load_weights(path), {"w": np.float32([1.5, -2])})


PARTS = list(chunks("w", noise(9), 3))


@pytest.mark.parametrize(
    "records, message",
    [
        ([PARTS[0], PARTS[2]], "do not cover"),
        ([*PARTS, PARTS[1]], "do not cover"),
        ([*PARTS[:2], PARTS[2][:-3]], "incomplete"),
        ([*PARTS, b"\x01"], "cut off"),
        ([record("w", MESSAGES["Blob"](tensor={"dims": [1 << 30]}))], "more values than it holds"),
        ([record("w", MESSAGES["Blob"](tensor={"dims": [3], "float_data": [1, 2]}))], "not a readable"),
    ],
)
def test_a_damaged_checkpoint_is_refused(records, message, tmp_path):
    with pytest.raises(InputError, match=message):
        modelport.convert(save_minidb(tmp_path / "db", {}, *records), tmp_path / "out.npz")


def test_each_kind_of_fill(tmp_path):
    stored = {"i": np.int32([-1, 2]), "l": np.int64([1 << 40]), "f": noise(2) > 0, "d": np.float64([0.5, -3])}
    net = Net().given(**stored)
    net.setup += [
        operator("ConstantFill", "", "c", shape=[2], value=0.5),
        operator("GivenTensorByteStringToUInt8Fill", "", "u", shape=[2], values=b"\x00\xff"),
        operator("GivenTensorInt16Fill", "", "s", shape=[1], values=[-5]),
    ]
    stored |= {"c": np.float32([0.5, 0.5]), "u": np.uint8([0, 255]), "s": np.int16([-5])}
    for name in stored:
        net.add("Copy", name, f"{name}2")
    paths = net.save(tmp_path)
    assert_identical(modelport.load_weights(paths[1]), stored)
    assert_identical(runner(paths).run({}, list(stored)), stored)


def test_quantized_weights_keep_their_scale(tmp_path):
    net = Net(
        setup=[operator("Int8GivenTensorFill", "", "w", shape=[2], values=b"\x01\xfe", Y_scale=0.5, Y_zero_point=3)]
    )
    wanted = {"w": np.uint8([1, 254]), "w/Y_scale": np.float32(0.5), "w/Y_zero_point": np.int32(3)}
    assert_identical(modelport.load_weights(net.save(tmp_path)[1]), wanted)


def test_untrained_weights_are_refused(tmp_path):
    with pytest.raises(UnsupportedError, match=r"MSRAFill \('w'\).*untrained"):
        modelport.load_weights(Net(setup=[operator("MSRAFill", "", "w", shape=[2])]).save(tmp_path)[1])


def test_a_net_tells_roles_and_layouts(tmp_path):
    vectors = dict.fromkeys(["b", "s", "o", "m", "v", "slope", "spare"], noise(4))
    net = Net().given(k=noise(4, 1, 1, 3), dw=noise(4, 1, 3, 3), up=noise(4, 4, 2, 2), fc=noise(1, 1, 4, 8), **vectors)
    net.given(rows=noise(9, 4), shape=np.int64([0, -1])).add("Conv", "x k b", "a", kernel=1, order="NHWC")
    net.add("Conv", "a dw", "c", kernel=3, group=4).add("ConvTranspose", "c up", "d", kernel=2)
    net.add("SpatialBN", "d s o m v", "e").add("PRelu", "e slope", "f").add("Reshape", "f shape", "g _")
    net.add("FC", "g fc b", "y", axis_w=3).add("Gather", "rows ids", "z")
    weights = modelport.load_weights(net.save(tmp_path))
    assert {name: (weight.role, weight.layout, weight.layer) for name, weight in weights.items()} == {
        "k": ("conv", "OHWI", "a"),
        "b": ("bias", None, "a"),
        "dw": ("depthwise", "(CM)1HW", "c"),
        "up": ("deconv", "IOHW", "d"),
        "s": ("gamma", None, "e"),
        "o": ("beta", None, "e"),
        "m": ("mean", None, "e"),
        "v": ("variance", None, "e"),
        "slope": ("slope", None, "f"),
        "fc": ("dense", "11OI", "y"),
        "rows": ("embedding", "IO", "z"),
        "spare": (None, None, None),
    }


def test_weights_are_exported_in_tensorflows_layouts(tmp_path):
    kernel, matrix = noise(6, 1, 3, 3), noise(1, 1, 4, 6)
    net = Net().given(dw=kernel, fc=matrix, b=noise(4)).add("Conv", "x dw", "a", kernel=3, group=3)
    modelport.convert(net.add("FC", "a fc b", "y", axis_w=3).save(tmp_path), tmp_path / "w.npz", layout="tensorflow")
    wanted = {"dw": kernel.reshape(3, 2, 3, 3).transpose(2, 3, 0, 1), "fc": matrix[0, 0].T, "b": noise(4)}
    assert_identical(modelport.load_weights(tmp_path / "w.npz"), wanted)


def test_a_detectron_pickle_leaves_out_the_device_scope(tmp_path):
    x, blobs = noise(1, 2, 3, 3), {"bn_s": noise(2), "bn_b": noise(2, seed=1), "bn_s_momentum": noise(2, seed=2)}
    net, _ = Net().add("AffineChannel", "gpu_0/data gpu_0/bn_s gpu_0/bn_b", "gpu_0/y").save(tmp_path)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"blobs": blobs, "cfg": "MODEL: {}"}, protocol=2))
    modelport.convert([net, tmp_path / "model.pkl"], tmp_path / "out.onnx")
    wanted = x * blobs["bn_s"][:, None, None] + blobs["bn_b"][:, None, None]
    assert_close(run_onnx(tmp_path / "out.onnx", {"gpu_0/data": x}), {"gpu_0/y": wanted})


EXPORT = """
import numpy as np
from caffe2.python import core, workspace
from caffe2.python.predictor import predictor_exporter as exporter

for name, value in np.load("blobs.npz").items():
    workspace.FeedBlob(name, value)
save = core.CreateOperator("Save", workspace.Blobs(), [], db="all", db_type="minidb", chunk_size=999)
workspace.RunOperatorOnce(save)
net = core.Net("predict")
net.FC(["x", "floats", "b"], "y")
workspace.RunNetOnce(net)
for name in ("", "named"):
    meta = exporter.PredictorExportMeta(net.Proto(), ["floats", "b"], ["x"], ["y"], name=name)
    exporter.save_to_db("minidb", name or "predictor", meta)
"""


def test_files_that_real_caffe2_saved(caffe2_python, tmp_path):
    blobs = TENSORS | {"x": noise(2, 70), "b": noise(30)}
    np.savez(tmp_path / "blobs.npz", **blobs)
    subprocess.run([caffe2_python, "-c", EXPORT], cwd=tmp_path, check=True, capture_output=True)
    assert_identical(modelport.load_weights(tmp_path / "all"), blobs)
    feeds, wanted = {"x": blobs["x"]}, {"y": blobs["x"] @ blobs["floats"].T + blobs["b"]}
    for export in (tmp_path / "predictor", tmp_path / "named"):
        assert_close(converted(export, feeds, inputs=None), wanted)
        assert_close(runner(export, reference_python=caffe2_python).run(feeds, ["y"]), wanted)
