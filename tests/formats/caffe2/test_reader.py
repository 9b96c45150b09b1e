"""Whole nets: finding their inputs and results, cutting them, and refusing what cannot be converted."""

import numpy as np
import pytest
from google.protobuf import text_format

import modelport
from modelport import InputError, UnsupportedError
from tests.formats.caffe2.nets import Net, converted, noise, operator, runner, save_minidb
from tests.support.graphs import assert_close, run_onnx

X, W, B = noise(2, 3, 4, 5), noise(4, 3, 1, 1), noise(4)
CONV = np.einsum("nchw,oc->nohw", X, W[:, :, 0, 0]) + B[:, None, None]


def conv_net(**arguments):
    return Net().given(w=W, b=B).add("Conv", "data w b", "conv", kernel=1, **arguments)


def described(paths, **options):
    return {spec.name: (spec.dtype, spec.shape) for spec in modelport.inspect(paths, **options).inputs}


def test_converts_and_verifies_with_no_options_and_the_files_in_any_order(cli, tmp_path):
    paths = conv_net().add("Relu", "conv", "conv").save(tmp_path)
    assert cli("convert", *reversed(paths), "-o", tmp_path / "out.onnx").code == 0
    assert_close(run_onnx(tmp_path / "out.onnx", {"data": X}), {"conv": np.maximum(CONV, 0)})


@pytest.mark.parametrize("mark, newline", [("", "\n"), ("\ufeff", "\r\n")])
def test_text_nets_as_users_save_them(mark, newline, tmp_path):
    net = conv_net().add("Relu", "conv", "größe")
    paths = [tmp_path / "a.pbtxt", tmp_path / "b.pbtxt"]
    for path, message in zip(paths, (net.predict_net(), net.init_net()), strict=True):
        text = text_format.MessageToString(message, as_utf8=True).replace("  ", "\t")
        text = f"{mark}# ein Netz für Bilder\n{text}device_option {{ device_type: CUDA cuda_gpu_id: 0 }}\n"
        path.write_text(text, "utf-8", newline=newline)
    assert_close(converted(paths, {"data": X}), {"größe": np.maximum(CONV, 0)})


def test_a_misspelt_field_is_refused(tmp_path):
    (path := tmp_path / "net.pbtxt").write_text('op { input: "x" output: "y" type: "Elu" args { name: "alpha" f: 2 } }')
    with pytest.raises(InputError, match="args"):
        modelport.inspect(path)


def test_a_large_fill_is_read_in_place(tmp_path):
    x, w = noise(2, 700), noise(9, 700)
    paths = Net().given(w=w, b=noise(9)).add("FC", "x w b", "y").save(tmp_path)
    assert not modelport.load_weights(paths)["w"].tensor.numpy().flags.c_contiguous
    assert_close(converted(paths, {"x": x}), {"y": x @ w.T + noise(9)})


@pytest.mark.parametrize(
    "placeholder",
    [
        operator("ConstantFill", "", "data", shape=[1]),
        operator("ConstantFill", "", "data", shape=[1, 3, 4, 5]),
        operator("GivenTensorFill", "", "data", shape=[1, 1], values=[0.0]),
        operator("GivenTensorFill", "", "data", shape=[1, 3, 1, 1], values=[1.0, 2.0, 3.0]),
    ],
)
def test_a_filled_input_is_still_an_input(placeholder, tmp_path):
    net = conv_net()
    net.setup.append(placeholder)
    assert_close(converted(net.save(tmp_path), {"data": X}, inputs=None), {"conv": CONV})
    assert list(modelport.load_weights(net.save(tmp_path))) == ["w", "b"]


def test_constants_are_not_taken_for_inputs(tmp_path):
    """One comes first in a product that a convolution reads, and the others are single zeros."""
    zero = np.zeros(1, np.float32)
    net = Net().given(gain=noise(3, 1, 1), w=W[:1], b=zero, floor=zero).add("Mul", "gain data", "x")
    net.add("Conv", "x w b", "conv", kernel=1).add("Max", "conv floor", "y")
    wanted = np.maximum(((X * noise(3, 1, 1)) * W[0]).sum(1, keepdims=True), 0)
    assert_close(converted(net.save(tmp_path), {"data": X}), {"y": wanted})


def test_a_second_input_with_the_mobile_exporters_fill(tmp_path):
    dummy = np.zeros((1, 1), np.float32)
    paths = conv_net().given(data=dummy, skip=dummy).add("Add", "conv skip", "y").save(tmp_path)
    with pytest.raises(UnsupportedError, match=r"--inputs 'skip\["):
        modelport.load(paths)
    assert_close(converted(paths, {"data": X, "skip": CONV}, inputs="skip[2,4,4,5]"), {"y": 2 * CONV})


@pytest.mark.parametrize(
    "net, wanted",
    [
        (Net().given(w=noise(4, 3, 1, 1)).add("Conv", "x w", "y", kernel=1, group=2), ("float32", [-1, 6, -1, -1])),
        (
            Net().given(w=noise(4, 1, 1, 3)).add("Conv", "x w", "y", kernel=1, order="NHWC"),
            ("float32", [-1, -1, -1, 3]),
        ),
        (Net().given(w=noise(4, 3, 2)).add("Conv", "x w", "y", kernels=[2]), ("float32", [-1, 3, -1])),
        (Net().given(w=noise(4, 7), b=B).add("Relu", "x", "r").add("FC", "r w b", "y"), ("float32", [-1, 7])),
        (Net().add("MaxPool", "x", "y", kernel=2), ("float32", [-1, -1, -1, -1])),
        (
            Net().given(w=W).add("Cast", "x", "f", to=1).add("NHWC2NCHW", "f", "f").add("Conv", "f w", "y", kernel=1),
            ("uint8", [-1, -1, -1, 3]),
        ),
    ],
)
def test_an_inputs_type_and_shape_come_from_its_readers(net, wanted, tmp_path):
    assert described(net.save(tmp_path)) == {"x": wanted}


def test_indices_and_lengths_are_integers(tmp_path):
    paths = Net().given(rows=noise(9, 2)).add("SparseLengthsSum", "rows ids lengths", "y").save(tmp_path)
    assert described(paths) == {"ids": ("int64", [-1]), "lengths": ("int32", [-1])}


def test_a_blob_is_its_first_value_as_an_input_and_its_last_as_an_output(tmp_path):
    net = Net().add("Unknown", "data", "a").add("Tanh", "a", "b").add("Exp", "b", "a").add("Sqrt", "a", "b")
    paths = net.add("Unknown", "b", "end").save(tmp_path)
    assert_close(converted(paths, {"a": X}, outputs="b"), {"b": np.sqrt(np.exp(np.tanh(X)))})
    assert_close(converted(paths, {"a@a": X}, inputs={"a": X.shape}, outputs="a"), {"a": np.exp(np.tanh(X))})


def test_a_cut_leaves_nothing_of_the_classifier(tmp_path):
    net = conv_net().add("AveragePool", "conv", "pool", global_pooling=1).given(fc_w=noise(3, 4), fc_b=noise(3))
    model = modelport.load(net.add("FC", "pool fc_w fc_b", "fc").save(tmp_path), outputs="pool")
    assert model.op_counts() == {"Conv": 1, "GlobalAveragePool": 1}
    assert_close(run_onnx(model, {"data": X}), {"pool": CONV.mean((2, 3), keepdims=True)})


def test_an_input_can_be_pinned(tmp_path):
    paths = conv_net().add("Mul", "conv gain", "y").save(tmp_path)
    assert_close(converted(paths, {"data": X}, set={"gain": 3}), {"y": 3 * CONV})


def test_declared_outputs_lose_their_bookkeeping(tmp_path):
    net = conv_net().add("Dropout", "conv", "kept _mask", is_test=1).add("Concat", "kept kept", "y _sizes")
    net.outputs = ["_mask", "y", "_sizes"]
    assert_close(converted(net.save(tmp_path), {"data": X}), {"y": np.concatenate([CONV, CONV], 1)})


def test_an_init_net_may_compute_a_weight(tmp_path):
    net = Net().given(w=W * 2, b=B).add("Conv", "data w b", "conv", kernel=1)
    net.setup.append(operator("Scale", "w", "w", scale=0.5))
    paths = net.save(tmp_path)
    assert_close(converted(paths, {"data": X}), {"conv": CONV})
    assert_close(runner(paths).run({"data": X}, ["conv"]), {"conv": CONV})


def test_slice_bounds_that_are_built_as_the_onnx_importer_does(tmp_path):
    net = Net().given(axes=np.int64([1]), first=np.int64([1]), last=np.int64([3])).add("Shape", "x", "shape")
    for bounds, value, given in (("starts", 0, "first"), ("ends", -1, "last")):
        net.add("ConstantFill", "shape", bounds, value=value).add("ScatterAssign", f"{bounds} axes {given}", bounds)
    paths = net.add("Slice", "x starts ends", "y").save(tmp_path)
    assert modelport.load(paths, inputs="x[-1,3,4,5]").op_counts() == {"Slice": 1}
    assert_close(converted(paths, {"x": X}), {"y": X[:, 1:3]})


def test_nhwc_layers_share_their_transposes(tmp_path):
    net = Net().given(w=W.transpose(0, 2, 3, 1), b=B, s=B, m=B, v=abs(B))
    net.add("Conv", "data w b", "a", kernel=1, order="NHWC").add("SpatialBN", "a s b m v", "c", is_test=1, order="NHWC")
    paths = net.add("Relu", "c", "c").add("MaxPool", "c", "y", kernel=2, order="NHWC").save(tmp_path)
    assert modelport.load(paths).op_counts() == {"Transpose": 2, "Conv": 1, "Relu": 1, "MaxPool": 1}
    modelport.convert(paths, tmp_path / "out.onnx", channels_first=True)
    assert modelport.load(tmp_path / "out.onnx").op_counts() == {"Conv": 1, "Relu": 1, "MaxPool": 1}


def sparse_net(columns):
    net = Net().given(values=noise(3), rows=np.int32([0, 2, 2, 3]), columns=np.int32(columns), b=B[:3])
    return net.add("Transpose", "x", "t").add("FC_Sparse", "t values rows columns b", "u").add("Transpose", "u", "y")


def test_a_sparse_layer_is_one_gemm(tmp_path):
    paths, x, dense = sparse_net([0, 3, 1]).save(tmp_path), noise(2, 5), np.zeros((3, 5), np.float32)
    dense[[0, 0, 2], [0, 3, 1]] = noise(3)
    assert modelport.load(paths, inputs="x[-1,5]").op_counts() == {"Gemm": 1}
    assert_close(converted(paths, {"x": x}), {"y": x @ dense.T + B[:3]})
    assert_close(runner(paths).run({"x": x}, ["y"]), {"y": x @ dense.T + B[:3]})


def test_detectrons_upsampling(tmp_path):
    paths, wanted = Net().add("UpsampleNearest", "x", "y", scale=3).save(tmp_path), np.kron(X, np.ones((3, 3)))
    assert_close(converted(paths, {"x": X}), {"y": wanted})
    assert_close(runner(paths).run({"x": X}, ["y"]), {"y": wanted})


def test_a_net_without_weights_can_be_inspected_but_not_converted(tmp_path):
    path, _ = conv_net().add("Mul", "conv scale", "y", broadcast=1, axis=1).save(tmp_path)
    report = modelport.inspect(path)
    assert [spec.name for spec in report.inputs] == ["data"] and report.facts["unsupported"] == 0
    with pytest.raises(InputError, match="'w', 'b', 'scale'"):
        modelport.load(path)


def test_an_init_net_can_be_inspected_but_not_converted(tmp_path):
    _, path = conv_net().save(tmp_path)
    assert modelport.inspect(path).facts["parameters"] == 16
    with pytest.raises(UnsupportedError, match="predict net"):
        modelport.load(path)


def test_a_missing_weight_does_not_become_an_input(tmp_path):
    path, _ = conv_net().save(tmp_path)
    with pytest.raises(InputError, match="no value is given for 'b'"):
        modelport.load([path, save_minidb(tmp_path / "weights.minidb", {"w": W})])


def test_every_obstacle_is_listed_at_once(tmp_path):
    net = conv_net(activation="Tanh").add("GenerateProposals", "conv", "rois").add("Mul", "rois gain", "y")
    net.setup.append(operator("XavierFill", "", "gain", shape=[1]))
    with pytest.raises(UnsupportedError) as refusal:
        modelport.load(net.save(tmp_path))
    reasons = {problem.op: problem.reason for problem in refusal.value.problems}
    assert reasons.keys() == {"Conv", "GenerateProposals", "XavierFill"}
    assert "activation" in reasons["Conv"] and "untrained" in reasons["XavierFill"]


def with_fill(kind, **arguments):
    net = Net().add("Add", "data w", "y")
    net.setup.append(operator(kind, "", "w", **arguments))
    return net


@pytest.mark.parametrize(
    "net, message",
    [
        (with_fill("GivenTensorFill", shape=[2, 3], values=[1.0]), "do not fill"),
        (with_fill("ConstantFill", shape=[1 << 20, 1 << 20]), "limit"),
        (with_fill("ConstantFill", shape=[-1]), "impossible"),
        (conv_net(order="CHWN"), "NCHW or NHWC"),
        (conv_net(stride=0), "positive"),
        (Net().given(w=W).add("Conv", "data w", "y", kernel=3), "its filters are"),
        (Net().add("MaxPool", "data", "y", kernel=1, stride=5, legacy_pad=2), "crops"),
        (Net().add("MaxPool", "data", "y", kernel=2, dilation=2), "dilated"),
        (Net().given(b=B).add("Add", "data b", "y", broadcast=1, axis=4), "does not fit"),
        (Net().add("Dropout", "data", "kept mask").add("Cast", "mask", "y"), "output 1"),
    ],
)
def test_refusals(net, message, tmp_path):
    with pytest.raises((InputError, UnsupportedError), match=message):
        modelport.load(net.save(tmp_path), inputs="data[2,3,4,5]")


def test_a_sparse_column_outside_the_input_is_refused(tmp_path):
    with pytest.raises(InputError, match="column outside"):
        modelport.load(sparse_net([0, 5, 1]).save(tmp_path), inputs="x[2,5]")


def test_two_predict_nets_are_refused(tmp_path):
    path, other = conv_net().save(tmp_path)
    other.write_bytes(path.read_bytes())
    with pytest.raises(InputError, match="one init net"):
        modelport.load([path, other])
