"""Weights that fit their slots, but mean something else there. No parity check stands behind these transplants."""

import json

import h5py
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from modelport import InputError, Network, UnsupportedError, convert, load_weights, transplant
from tests.support.graphs import assert_close, noise, run_onnx

IMAGE, KERNEL, SEQUENCE = noise(1, 3, 3, 3), noise(3, 3, 3, 3, seed=1), noise(4, 1, 3)
CONVOLVED = np.einsum("nchw,hwco->no", IMAGE, KERNEL[::-1, ::-1])[..., None, None]
CORRELATED = np.einsum("nchw,hwco->no", IMAGE, KERNEL)[..., None, None]


def save_keras(path, tensors, config=None, **attributes):
    """One layer, named `layer`, as Keras 1 and 2 store it."""
    with h5py.File(path, "w") as file:
        file.attrs.update(layer_names=[b"layer"], **attributes)
        if config:
            file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": [config]})
        file.create_group("layer").attrs["weight_names"] = [name.encode() for name in tensors]
        for name, value in tensors.items():
            file["layer"][name] = value
    return path


def save_onnx(path, op, x, shapes, **attributes):
    tensors = [numpy_helper.from_array(noise(*shape), name) for name, shape in shapes.items()]
    node = helper.make_node(op, ["x", *shapes], ["y"], "layer", **attributes)
    specs = [helper.make_tensor_value_info(*spec) for spec in (("x", 1, x.shape), ("y", 1, [None] * 4))]
    graph = helper.make_graph([node], "net", specs[:1], specs[1:], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), path)
    return path


def result(source, into, x, **options):
    transplant(source, into, output := into.with_name("out.onnx"), verify=False, **options)
    return run_onnx(output, {"x": x})["y"]


@pytest.fixture
def conv(tmp_path):
    return save_onnx(tmp_path / "conv.onnx", "Conv", IMAGE, {"w": (3, 3, 3, 3)})


@pytest.fixture
def theano(tmp_path):
    return save_keras(tmp_path / "theano.h5", {"layer/kernel": KERNEL}, keras_version="2.2.4", backend="theano")


@pytest.mark.parametrize("mapping", [None, {"framework": "tensorflow"}, {"layout": {"layer": "HWIO"}}])
def test_theano_kernels_are_flipped(mapping, theano, conv):
    assert_close(result(theano, conv, IMAGE, map=mapping), CONVOLVED)


def test_an_export_remembers_theano(theano, conv, tmp_path):
    convert(theano, tmp_path / "weights.npz")
    assert_close(result(tmp_path / "weights.npz", conv, IMAGE), CONVOLVED)
    with pytest.raises(UnsupportedError, match="--layout"):
        convert(theano, tmp_path / "other.npz", layout="tensorflow")


def test_a_depthwise_kernel_from_theano_is_not_flipped(tmp_path):
    tensors = {"layer/depthwise_kernel": KERNEL[..., :1]}
    source = save_keras(tmp_path / "theano.h5", tensors, keras_version="2.2.4", backend="theano")
    into = save_onnx(tmp_path / "conv.onnx", "Conv", IMAGE, {"w": (3, 1, 3, 3)}, group=3)
    assert_close(result(source, into, IMAGE)[..., 0, 0], np.einsum("nchw,hwc->nc", IMAGE, KERNEL[..., 0]))


@pytest.mark.parametrize("ordering, stored", [("tf", KERNEL), ("th", KERNEL.transpose(3, 2, 0, 1))])
def test_keras_1_needs_its_backend_and_tells_its_ordering(ordering, stored, conv, tmp_path):
    config = {"class_name": "Convolution2D", "config": {"name": "layer", "dim_ordering": ordering}}
    source = save_keras(tmp_path / "old.h5", {"layer_W": stored}, config, keras_version="1.2.2")
    for mapping in (None, {"layout": {"layer": "HWIO"}}):
        with pytest.raises(InputError, match='"theano"'):
            result(source, conv, IMAGE, map=mapping)
    assert_close(result(source, conv, IMAGE, map={"framework": "theano"}), CONVOLVED)
    assert_close(result(source, conv, IMAGE, map={"framework": "tensorflow"}), CORRELATED)


def save_cell(path, op, has_bias=True, directions=1, **attributes):
    rows = {"GRU": 6, "LSTM": 8}[op]
    shapes = {"W": (directions, rows, 3), "R": (directions, rows, 2)}
    shapes |= {"B": (directions, 2 * rows)} if has_bias else {}
    attributes |= {"direction": "bidirectional"} if directions == 2 else {}
    return save_onnx(path, op, SEQUENCE, shapes, hidden_size=2, **attributes)


def saved_by_keras(package, path, op, is_bidirectional=False, **settings):
    """Returns what Keras computes, as (steps, 1, features)."""
    keras = pytest.importorskip(package)
    layer = getattr(keras.layers, op)(
        2, return_sequences=True, name="inner" if is_bidirectional else "layer", **settings
    )
    layer = keras.layers.Bidirectional(layer, name="layer") if is_bidirectional else layer
    model = keras.Sequential([keras.Input((4, 3)), layer])
    model.set_weights([noise(*weight.shape, seed=seed) / 2 for seed, weight in enumerate(model.weights)])
    (model.save_weights if "weights" in path.name else model.save)(str(path))
    return np.asarray(model(SEQUENCE.swapaxes(0, 1))).swapaxes(0, 1)


HARD = {"recurrent_activation": "hard_sigmoid"}
HARD_2 = {"activations": ["HardSigmoid", "Tanh", "Tanh"], "activation_alpha": [0.2], "activation_beta": [0.5]}
HARD_3 = HARD_2 | {"activation_alpha": [1 / 6]}
BEFORE, AFTER, NO_BIAS = {"linear_before_reset": 0}, {"linear_before_reset": 1}, {"has_bias": False}
BOTH_WAYS = {"directions": 2}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "package, name, op, settings, right, wrong",
    [
        ("tf_keras", "weights.h5", "GRU", {"reset_after": False}, BEFORE, AFTER),
        ("tf_keras", "weights.h5", "GRU", {"reset_after": True}, AFTER, BEFORE),
        ("tf_keras", "model.h5", "GRU", {"reset_after": False, "use_bias": False}, BEFORE | NO_BIAS, AFTER | NO_BIAS),
        ("tf_keras", "model.h5", "LSTM", HARD, HARD_2, {}),
        ("tf_keras", "model.keras", "LSTM", HARD, HARD_2, HARD_3),
        ("keras", "model.keras", "LSTM", HARD, HARD_3, HARD_2),
        ("keras", "model.h5", "LSTM", HARD, HARD_3, HARD_2),
        ("keras", "model.keras", "GRU", {"reset_after": False}, BEFORE, AFTER),
        (
            "tf_keras",
            "model.h5",
            "LSTM",
            {"activation": "relu", "is_bidirectional": True},
            BOTH_WAYS | {"activations": ["Sigmoid", "Relu", "Relu"] * 2},
            BOTH_WAYS,
        ),
    ],
)
def test_a_keras_cell_goes_only_into_its_like(package, name, op, settings, right, wrong, tmp_path):
    expected = saved_by_keras(package, source := tmp_path / name, op, **settings)
    with pytest.raises(InputError, match="change the architecture"):
        result(source, save_cell(tmp_path / "wrong.onnx", op, **wrong), SEQUENCE)
    actual = result(source, save_cell(tmp_path / "right.onnx", op, **right), SEQUENCE)
    assert_close(actual.reshape(expected.shape), expected)


@pytest.mark.parametrize("setting", [AFTER, {"clip": 0.5}, {"activations": ["Sigmoid", "Relu"]}])
def test_an_onnx_cell_goes_only_into_its_like(setting, tmp_path):
    source = save_cell(tmp_path / "source.onnx", "GRU", **setting)
    with pytest.raises(InputError, match=next(iter(setting))):
        result(source, save_cell(tmp_path / "wrong.onnx", "GRU"), SEQUENCE)
    actual = result(source, save_cell(tmp_path / "right.onnx", "GRU", **setting), SEQUENCE)
    assert_close(actual, run_onnx(source, {"x": SEQUENCE})["y"])


def test_a_pytorch_gru_resets_after_its_product(tmp_path):
    np.savez(source := tmp_path / "gru.npz", **{"layer.weight_ih_l0": noise(6, 3), "layer.weight_hh_l0": noise(6, 2)})
    with pytest.raises(InputError, match="linear_before_reset is 1 in the source"):
        result(source, save_cell(tmp_path / "net.onnx", "GRU", has_bias=False), SEQUENCE)


@pytest.mark.parametrize(
    "shapes",
    [
        {"kernel": (3, 8), "recurrent_kernel": (2, 8), "bias": (16,)},
        {"lstm_cell/kernel": (5, 8), "lstm_cell/bias": (8,)},
    ],
    ids=["cudnn", "tensorflow_1"],
)
def test_cells_that_store_their_weights_otherwise_are_refused(shapes, tmp_path):
    tensors = {f"layer/{name}:0": noise(*shape) for name, shape in shapes.items()}
    source = save_keras(tmp_path / "cell.h5", tensors, keras_version="2.2.4", backend="tensorflow")
    with pytest.raises(InputError, match="does not fit"):
        result(source, save_cell(tmp_path / "net.onnx", "LSTM"), SEQUENCE)


@pytest.mark.parametrize("attributes", [{"keras_version": "2.2.4", "backend": "theano"}, {"keras_version": "1.2.2"}])
def test_a_network_refuses_a_kernel_that_may_be_flipped(attributes, tmp_path):
    (kernel,) = load_weights(save_keras(tmp_path / "old.h5", {"layer/kernel": KERNEL}, **attributes)).values()
    net = Network("tensorflow")
    x = net.input("x", IMAGE.shape)
    with pytest.raises(InputError, match="flip"):
        net.conv(x, kernel)
    net.output(y=net.conv(x, np.flip(kernel.numpy(), (0, 1))))
    net.save(tmp_path / "net.onnx", verify=False)
    assert_close(run_onnx(tmp_path / "net.onnx", {"x": IMAGE})["y"], CONVOLVED)


def test_a_network_refuses_another_cell_than_the_file_names(tmp_path):
    shapes = {"layer/kernel": (3, 8), "layer/recurrent_kernel": (2, 8)}
    settings = {"name": "layer", "activation": "tanh", "unit_forget_bias": True} | HARD
    tensors, config = (
        {name: noise(*shape) for name, shape in shapes.items()},
        {"class_name": "LSTM", "config": settings},
    )
    cell = [*load_weights(save_keras(tmp_path / "lstm.h5", tensors, config, keras_version="2.2.4")).values()]
    net = Network("tensorflow")
    x = net.input("x", (1, 4, 3))
    with pytest.raises(InputError, match="HardSigmoid"):
        net.lstm(x, cell)
    assert net.shape(net.lstm(x, cell, **HARD_2)[0]) == (1, 4, 2)
