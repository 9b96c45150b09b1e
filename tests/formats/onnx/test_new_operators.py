"""The operators of opsets 19 to 24, against ONNX's own reference implementation."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import modelport
from tests.support.graphs import assert_close, noise, run_onnx


def check(folder, op_type, opset, inputs, *, results=1, constant=(), dynamic=(), target="onnx", **attributes):
    """`constant` lists the inputs that are stored, and `dynamic` the axes that the file leaves open."""
    arrays = {f"x{index}": np.asarray(value) for index, value in enumerate(inputs) if value is not None}
    stored = {name: arrays.pop(name) for name in (f"x{index}" for index in constant)}
    outputs = [f"y{index}" for index in range(results)]
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            [None if axis in dynamic else size for axis, size in enumerate(array.shape)],
        )
        for name, array in arrays.items()
    ]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, outputs, **attributes)],
        "g",
        declared,
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        [onnx.numpy_helper.from_array(array, name) for name, array in stored.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    onnx.save(model, folder / "source.onnx")
    modelport.convert(folder / "source.onnx", folder / f"out.{target}", verify=target != "onnx")
    if target == "onnx":
        expected = dict(zip(outputs, ReferenceEvaluator(model).run(None, arrays), strict=True))
        assert_close(run_onnx(folder / "out.onnx", arrays), expected)


Q, K, V = noise(2, 4, 3, 8), noise(2, 4, 5, 8), noise(2, 4, 5, 6)
ALLOWED = np.arange(15).reshape(3, 5) % 4 > 0
ATTENTIONS = {
    "plain": ([Q, K, V], {}),
    "causal": ([Q, K, V], {"is_causal": 1, "scale": 0.2}),
    "grouped": ([Q, K[:, :2], V[:, :2]], {"softcap": 3.0}),
    "one head of keys": ([Q, K[:, :1], V[:, :1]], {}),
    "packed": ([noise(2, 3, 32), noise(2, 5, 16), noise(2, 5, 12)], {"q_num_heads": 4, "kv_num_heads": 2}),
    "boolean mask": ([Q, K, V, ALLOWED], {"is_causal": 1}),
    "added mask": ([Q, K, V, noise(2, 1, 3, 5)], {"results": 4, "qk_matmul_output_mode": 3}),
    "short mask": ([Q, K, V, noise(3, 4)], {}),
    "cache": ([Q, K, V, None, noise(2, 4, 2, 8), noise(2, 4, 2, 6)], {"is_causal": 1, "results": 3}),
    "lengths": ([Q, K, V, None, None, None, np.array([4, 2])], {"is_causal": 1}),
}


@pytest.mark.parametrize("dynamic", [(), (0,)])
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(tmp_path, name, dynamic):
    inputs, settings = ATTENTIONS[name]
    check(tmp_path, "Attention", 24, inputs, dynamic=dynamic, **settings)


def test_a_mask_of_one_column_is_broadcast_before_opset_24(tmp_path):
    check(tmp_path, "Attention", 23, [Q, K, V, np.zeros((3, 5), np.float32)])
    feeds = {"x0": Q, "x1": K, "x2": V}
    expected = run_onnx(tmp_path / "out.onnx", feeds | {"x3": np.zeros((3, 5), np.float32)})
    model = onnx.load(tmp_path / "source.onnx")  # the reference implementation pads at every opset, against the spec
    model.graph.input[3].type.tensor_type.shape.dim[1].dim_value = 1
    onnx.save(model, tmp_path / "narrow.onnx")
    modelport.convert(tmp_path / "narrow.onnx", tmp_path / "out.onnx", verify=False)
    assert_close(run_onnx(tmp_path / "out.onnx", feeds | {"x3": np.zeros((3, 1), np.float32)}), expected)


def test_attention_over_any_length(tmp_path):
    check(tmp_path, "Attention", 23, [Q, K, V, noise(1, 1, 3, 5)], dynamic=(2,), is_causal=1)


@pytest.mark.parametrize("settings", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 4, "interleaved": 1}])
@pytest.mark.parametrize("is_packed", [False, True])
def test_rotary_embedding(tmp_path, settings, is_packed):
    half = settings.get("rotary_embedding_dim", 8) // 2
    if is_packed:
        inputs = [noise(2, 3, 32), noise(2, 3, half), noise(2, 3, half, seed=1)]
    else:
        inputs = [Q, noise(9, half), noise(9, half, seed=1), np.array([[0, 4, 8], [2, 1, 1]])]
    check(tmp_path, "RotaryEmbedding", 23, inputs, dynamic=(0,), num_heads=4, **settings)


@pytest.mark.parametrize(("starts", "mode"), [(None, "linear"), ([2, 0], "linear"), ([4, 1], "circular")])
def test_tensor_scatter(tmp_path, starts, mode):
    check(tmp_path, "TensorScatter", 24, [K, Q, starts], mode=mode)


@pytest.mark.parametrize("dynamic", [(), (2, 3)])
@pytest.mark.parametrize("pads", [[0, 0, 1, 2, 0, 0, 2, 0], [0, 1, 7, 0, 0, 0, 4, 9]])
def test_wrap_padding(tmp_path, pads, dynamic):
    check(tmp_path, "Pad", 19, [Q, pads], constant=[1], dynamic=dynamic, mode="wrap")


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [[2, 3, 4, 5], [2, 1, 3, 2, 4]])
def test_affine_grid(tmp_path, size, align_corners):
    theta = noise(2, len(size) - 2, len(size) - 1)
    check(tmp_path, "AffineGrid", 20, [theta, size], constant=[1], align_corners=align_corners)


def test_deformable_convolution(tmp_path):
    inputs = [noise(2, 4, 5, 6), noise(6, 2, 3, 2), noise(2, 24, 3, 4), noise(6), noise(2, 12, 3, 4)]
    settings = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [1, 0, 1, 0], "dilations": [1, 2]}
    check(tmp_path, "DeformConv", 19, inputs, constant=[1, 3], **settings)


def test_a_symmetric_resize_with_nothing_to_centre(tmp_path):
    settings = {"mode": "linear", "coordinate_transformation_mode": "half_pixel_symmetric"}
    check(tmp_path, "Resize", 19, [Q, None, np.float32([1, 1, 2, 1.5])], constant=[2], **settings)
    with pytest.raises(modelport.UnsupportedError, match="half_pixel_symmetric"):
        check(tmp_path, "Resize", 19, [Q, None, np.float32([1, 1, 1.5, 1])], constant=[2], **settings)


@pytest.mark.parametrize(
    ("op_type", "inputs", "settings"),
    [
        ("Attention", [Q, K[:, :2], V[:, :2]], {"is_causal": 1}),
        ("Attention", [Q, K, V, ALLOWED], {"constant": [3]}),
        ("Attention", [Q, K, V, noise(2, 1, 3, 5)], {}),
        ("RotaryEmbedding", [Q, noise(2, 3, 4), noise(2, 3, 4, seed=1)], {"constant": [1, 2], "interleaved": 1}),
        ("Pad", [Q, [0, 0, 1, 2, 0, 0, 2, 0]], {"constant": [1], "mode": "wrap"}),
    ],
)
def test_they_reach_caffe(tmp_path, op_type, inputs, settings):
    check(tmp_path, op_type, 23, inputs, target="caffemodel", **settings)
    assert (tmp_path / "out.prototxt").exists()
