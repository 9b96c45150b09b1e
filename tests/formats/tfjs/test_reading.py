"""Graph models and layers models, held to the definitions of their ops and to Keras."""

import json
import random

import numpy as np
import pytest

import modelport
from tests.formats.tfjs.models import save, save_convolution
from tests.support.graphs import assert_close, noise, run_onnx

pytest.importorskip("tensorflow")


@pytest.mark.parametrize(
    ("activation", "quantize"), [("Relu6", None), ("Prelu", "uint8"), ("LeakyRelu", "uint16"), ("Relu6", "float16")]
)
def test_a_fused_convolution(tmp_path, activation, quantize):
    _, weights = save_convolution(tmp_path, ["BiasAdd", activation], quantize)
    modelport.convert(tmp_path, target := tmp_path / "model.onnx", engine="native")
    y = (x := noise(2, 5, 6, 3)) @ weights["w"][0, 0] + weights["b"]
    expected = y.clip(0, 6) if activation == "Relu6" else np.where(y > 0, y, y * weights.get("alpha", np.float32(0.1)))
    assert_close(run_onnx(target, {"image": x}), {"scores": expected})


def test_nested_models_take_their_weights_by_name(tmp_path):
    keras = pytest.importorskip("tf_keras")
    both = keras.layers.Bidirectional(keras.layers.LSTM(2, name="cell"), input_shape=(4, 3), name="both")
    head = keras.Sequential([keras.layers.Dense(2, input_shape=(4,), name="dense")], "head")
    model = keras.Sequential([keras.Sequential([both], "body"), head])
    named = {one.name.removesuffix(":0").replace("/lstm_cell", ""): one.numpy() for one in reversed(model.weights)}
    path, _ = save(tmp_path, {**json.loads(model.to_json()), "keras_version": "tfjs-layers 1.3.1"}, named)
    report = modelport.convert(path, target := tmp_path / "model.onnx", engine="native")
    assert_close(run_onnx(target, {report.inputs[0].name: noise(2, 4, 3)})["head"], model(noise(2, 4, 3)).numpy())


def built_in_javascript(folder, shape, layers, weights):
    layers = [{"class_name": name, "config": {"name": name.lower(), **settings}} for name, settings in layers.items()]
    layers[0]["config"]["batch_input_shape"] = [None, *shape]
    return save(folder, {"class_name": "Sequential", "config": layers, "keras_version": "tfjs-layers 4.22.0"}, weights)[
        0
    ]


def test_javascript_applies_no_depthwise_dilation_and_saves_an_open_size_as_null(tmp_path):
    depthwise = {"kernel_size": [2, 2], "dilation_rate": [2, 2], "use_bias": False}
    layers, kernel = {"DepthwiseConv2D": depthwise, "Reshape": {"target_shape": [None]}}, noise(2, 2, 1, 1)
    path = built_in_javascript(tmp_path, (3, 3, 1), layers, {"depthwiseconv2d/depthwise_kernel": kernel})
    report = modelport.convert(path, target := tmp_path / "model.onnx")
    windows = np.lib.stride_tricks.sliding_window_view(x := noise(2, 3, 3, 1), (2, 2), (1, 2))
    assert_close(run_onnx(target, {report.inputs[0].name: x})["reshape"], windows.reshape(2, 4, 4) @ kernel.ravel())


def test_a_mask_that_javascript_treats_otherwise_is_refused(tmp_path):
    layers = {"Embedding": {"input_dim": 3, "output_dim": 2, "mask_zero": True}, "GlobalAveragePooling1D": {}}
    with pytest.raises(modelport.UnsupportedError, match="a mask and a GlobalAveragePooling1D"):
        modelport.load(built_in_javascript(tmp_path, (4,), layers, {"embedding/embeddings": noise(3, 2)}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"a.bin"', '"../a.bin"', "outside"), ('"a.bin"', '"c.bin"', "c.bin"), ('"b", "shape"', '"c", "shape"', "'b'")],
)
def test_weights_that_are_not_there_are_refused(tmp_path, old, new, message):
    path, _ = save_convolution(tmp_path, ["BiasAdd"])
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(modelport.InputError, match=message):
        modelport.load(path)


def test_a_shard_may_link_only_to_where_the_model_lies(tmp_path):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    save_convolution(tmp_path / "blobs", ["BiasAdd"])
    for name in ("model.json", "a.bin", "b.bin"):  # as in the cache of a model hub
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    assert modelport.load(tmp_path / "snapshot").op_counts()["Conv"] == 1
    (tmp_path / "blobs/a.bin").rename(tmp_path / "private")
    (tmp_path / "blobs/a.bin").symlink_to(tmp_path / "private")
    with pytest.raises(modelport.InputError, match="outside"):
        modelport.load(tmp_path / "blobs")


@pytest.mark.parametrize("names", [["big.bin"] * 100, [f"link{index}.bin" for index in range(100)]])
def test_a_shard_that_is_listed_again_and_again_is_refused(tmp_path, names):
    path, _ = save_convolution(tmp_path, ["BiasAdd"])
    (tmp_path / "big.bin").write_bytes(bytes(1 << 20))
    for name in set(names) - {"big.bin"}:
        (tmp_path / name).symlink_to("big.bin")
    path.write_text(path.read_text().replace('["a.bin", "b.bin"]', json.dumps(names)))
    with pytest.raises(modelport.InputError, match="repeats its shards"):
        modelport.load(path)


def test_a_table_is_refused_only_if_the_graph_looks_something_up(tmp_path):
    path, _ = save_convolution(tmp_path, ["BiasAdd"])
    model = {**json.loads(path.read_text()), "modelInitializer": {"node": [{"name": "table", "op": "HashTableV2"}]}}
    path.write_text(json.dumps(model))
    assert modelport.load(path).op_counts()["Conv"] == 1
    model["modelTopology"]["node"].append({"name": "find", "op": "LookupTableFindV2"})
    path.write_text(json.dumps(model))
    with pytest.raises(modelport.UnsupportedError, match="fills lookup tables"):
        modelport.load(path)


def test_damaged_json_is_never_a_fault_of_ours(tmp_path):
    path, _ = save_convolution(tmp_path, ["BiasAdd", "Prelu"], "uint8")
    text, chance, refused = path.read_text(), random.Random(0), 0
    for _ in range(150):
        holder = model = json.loads(text)
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[key] and isinstance(holder[key], dict | list)) or chance.random() < 0.2:
                break
            holder = holder[key]
        holder[key] = chance.choice([None, -1, 1 << 70, "x", [], {}, [[]]])
        path.write_text(json.dumps(model))
        try:
            modelport.load(path, engine="native")
        except (modelport.InputError, modelport.UnsupportedError):
            refused += 1
    assert refused > 75
