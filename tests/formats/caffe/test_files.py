"""Every generation and spelling of Caffe's files, and the weights in them."""

import h5py
import numpy as np
import pytest

import modelport
from modelport.core.options import ReadOptions
from modelport.formats.caffe.reader import read, slots
from modelport.formats.caffe.schema import MESSAGES
from modelport.formats.caffe.weights import read_binaryproto
from modelport.formats.registry import identify
from tests.formats.caffe.cases import CASES, one
from tests.support.caffe import converted, inputs, interpreted, layer, write_net
from tests.support.graphs import assert_close, noise, run_onnx

HEAD = 'input: "x" input_dim: 1 input_dim: 1 input_dim: 1 input_dim: 2\n'
NEW = HEAD + layer("Convolution", text="convolution_param { num_output: 1 kernel_size: 1 pad: 1 }", name="a/é")
V1 = (
    HEAD
    + """layers { name: "a/é" type: CONVOLUTION bottom: "x" top: "y" blobs_lr: 1 param: "w"
               convolution_param { num_output: 1 kernel_size: 1 pad: 1 } }"""
)
V0 = (
    HEAD
    + """layers { layer { name: "pad" type: "padding" pad: 1 } bottom: "x" top: "padded" }
      layers { layer { name: "a/é" type: "conv" num_output: 1 kernelsize: 1 } bottom: "padded" top: "y" }"""
)
AS_TYPED = (
    "\ufeff# a net { \r\ninput: ['x']\r\ninput_shape < dim: [1, 1, 0x1, 2] >;\r\n"
    "layer: {\tname: 'a/' \"\\303\\251\", type: 'Convolution' bottom: 'x' top: 'y' # }\r\n"
    "convolution_param { num_output: 1 kernel_size: 1 pad: 1 bias_term: True "
    "engine: MKL2017 weight_filler { std: 1e-2f } } }"
)
FEEDS = {"x": np.float32([[[[1, 2]]]])}
RESULT = {"y": [[[[5, 5, 5, 5], [5, 8, 11, 5], [5, 5, 5, 5]]]]}
_LEGACY = [{"num": 1, "channels": 1, "height": 1, "width": 1, "data": [value]} for value in (3, 5)]


def _modern(field, encode=lambda value: [value], **more):
    shapes = ([1, 1, 1, 1], [1])
    blobs = [{"shape": {"dim": s}, field: encode(value), **more} for s, value in zip(shapes, (3, 5), strict=True)]
    return {"layer": [{"name": "a/é", "type": "Convolution", "blobs": blobs}]}


STORED = {
    "v2": _modern("data"),
    "double": _modern("double_data"),
    "nvcaffe_half": _modern("raw_data", lambda value: np.float16(value).tobytes(), raw_data_type=2),
    "v1": {"layers": [{"name": "a/é", "type": 4, "blobs": _LEGACY}]},
    "v0": {"layers": [{"layer": {"name": "a/é", "type": "conv", "blobs": _LEGACY}}]},
}


def assert_result(files):
    assert_close(converted(files, FEEDS), RESULT)
    assert_close(interpreted(files, FEEDS, "y"), RESULT)


@pytest.mark.parametrize("text", [NEW, V1, V0, AS_TYPED], ids=["v2", "v1", "v0", "as_typed"])
def test_prototxt(tmp_path, text):
    assert_result(write_net(tmp_path, text, {"a/é/0": [[[[3]]]], "a/é/1": [5]}))


@pytest.mark.parametrize("net", STORED.values(), ids=STORED)
def test_caffemodel(tmp_path, net):
    files = write_net(tmp_path, NEW, {})
    files[1].write_bytes(MESSAGES["StoredNet"](**net).SerializeToString())
    assert_result(files)
    weights = modelport.load_weights(files[1])
    found = {name: (weight.role, weight.layout, weight.numpy().tolist()) for name, weight in weights.items()}
    assert found == {"a/é/0": ("conv", "OIHW", [[[[3]]]]), "a/é/1": ("bias", None, [5])}


def test_hdf5(tmp_path):
    files = write_net(tmp_path, NEW, {})
    with h5py.File(files[1], "w") as file:
        file["data/a/é/0"], file["data/a/é/1"], file["diff/a/é/1"] = [[[[3.0]]]], [5.0], [9.0]
    assert_result(files)
    assert list(modelport.load_weights(files)) == ["a/é/0", "a/é/1"]


def test_the_copy_of_a_shared_blob_that_is_loaded_last_wins(tmp_path):
    text = inputs(x=(1, 1)) + "".join(layer("Bias", "x", top, "param { name: 'b' }") for top in "pqr")
    files, feeds = write_net(tmp_path, text, {"q/0": [1], "p/0": [2]}), {"x": np.float32([[0]])}
    wanted = {top: [[2]] for top in "pqr"}
    assert_close(converted(files, feeds), wanted)
    assert_close(interpreted(files, feeds, "pqr"), wanted)
    assert list(slots(identify(files[0]), ReadOptions())) == ["p/0"]


def test_an_activation_may_have_its_convolutions_name(tmp_path):
    assert_result(write_net(tmp_path, NEW + layer("ReLU", "y", "y", name="a/é"), {"a/é/0": [[[[3]]]], "a/é/1": [5]}))


def test_roles_and_layouts(tmp_path):
    text = CASES["lstm_with_state"] + inputs(image=(1, 2, 3, 3), gate=(1, 2))
    text += one("Convolution", "num_output: 4 group: 2 kernel_size: 1 bias_term: false", "image", "depth")
    text += one("InnerProduct", "num_output: 2 transpose: true bias_term: false", "gate", "fc")
    text += one("Scale", "axis: 0 bias_term: true", "image gate", "gated") + one("BatchNorm", "", "image", "bn")
    files = write_net(tmp_path, text)
    for weights in (modelport.load_weights(files), slots(identify(files[0]), ReadOptions())):
        assert weights["depth/0"].channels == 2
        assert {name: (weight.role, weight.layout, weight.shape) for name, weight in weights.items()} == {
            "y/0": ("lstm_input", "OI", (8, 3)),
            "y/1": ("lstm_bias", "O", (8,)),
            "y/2": ("lstm_input", "OI", (8, 4)),
            "y/3": ("lstm_recurrent", "OI", (8, 2)),
            "depth/0": ("depthwise", "(CM)1HW", (4, 1, 1, 1)),
            "fc/0": ("dense", "IO", (2, 2)),
            "gated/0": ("beta", None, (1, 2)),
            "bn/0": ("mean", None, (2,)),
            "bn/1": ("variance", None, (2,)),
            "bn/2": ("factor", None, (1,)),
        }


def test_weights_can_take_the_place_of_a_caffemodel(tmp_path):
    files = write_net(tmp_path, NEW, {"a/é/0": [[[[3]]]], "a/é/1": [5]})
    assert read(identify(files[0]), ReadOptions()).missing_weights == ["a/é"]
    assert_close(run_onnx(read(identify(files[0]), ReadOptions(), modelport.load_weights(files)), FEEDS), RESULT)


def test_notes(tmp_path):
    text = inputs(x=(1, 1)) + one("BatchNorm", "eps: 4")
    files = write_net(tmp_path, text, {"y/0": [7], "y/1": [9], "y/2": [0], "classifier/0": [1]})
    zero_factor, unused = modelport.load(files).notes
    assert "third blob is 0" in zero_factor and "'classifier'" in unused
    feeds = {"x": np.float32([[6]])}
    assert_close(converted(files, feeds), {"y": [[3]]})
    assert_close(interpreted(files, feeds, "y"), {"y": [[3]]})


def test_mean_file(tmp_path):
    mean, path = noise(1, 3, 40, 40), tmp_path / "mean.binaryproto"
    path.write_bytes(
        MESSAGES["BlobProto"](num=1, channels=3, height=40, width=40, data=mean.ravel()).SerializeToString()
    )
    np.testing.assert_array_equal(read_binaryproto(path), mean)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(modelport.InputError, match=r"mean\.binaryproto"):
        read_binaryproto(path)
