"""CuDNNLSTM and CuDNNGRU, held to cuDNN's equations on the buffers that Keras hands to it."""

import json

import h5py
import numpy as np
import pytest

import modelport
from tests.support.graphs import assert_close, noise, run_onnx

UNITS, FEATURES = 4, 3
GATES = {"CuDNNLSTM": 4, "CuDNNGRU": 3}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cudnn(x, kernel, recurrent_kernel, bias):
    """Keras flattens each gate's columns as they are, and cuDNN reads them as a matrix with a row for each unit."""
    count = kernel.shape[1] // UNITS
    w, r = ([part.reshape(UNITS, -1) for part in np.hsplit(one, count)] for one in (kernel, recurrent_kernel))
    w_bias, r_bias = bias.reshape(2, count, UNITS)
    h = c = np.zeros((len(x), UNITS), np.float32)
    outputs = []
    for step in x.swapaxes(0, 1):
        a = [step @ matrix.T + offset for matrix, offset in zip(w, w_bias, strict=True)]
        b = [h @ matrix.T + offset for matrix, offset in zip(r, r_bias, strict=True)]
        first, second = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
        if count == 4:  # input, forget, cell, output
            c = second * c + first * np.tanh(a[2] + b[2])
            h = sigmoid(a[3] + b[3]) * np.tanh(c)
        else:  # update, reset, new
            h = first * h + (1 - first) * np.tanh(a[2] + second * b[2])
        outputs.append(h)
    return np.stack(outputs, 1)


@pytest.mark.parametrize("class_name", GATES)
@pytest.mark.parametrize("form", ["plain", "bidirectional", "nested", "json"])
def test_a_layer_computes_what_cudnn_does(tmp_path, class_name, form):
    random, width, x = np.random.default_rng(0), GATES[class_name] * UNITS, noise(2, 5, FEATURES)
    shapes = [(FEATURES, width), (UNITS, width), (2 * width,)] * (1 if form == "plain" else 2)
    weights = [random.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]
    layer = {"class_name": class_name, "config": {"name": "it", "units": UNITS, "return_sequences": True}}
    expected = cudnn(x, *weights[:3])
    if form != "plain":
        layer = {"class_name": "Bidirectional", "config": {"name": "it", "layer": layer}}
        expected = np.concatenate([expected, cudnn(x[:, ::-1], *weights[3:])[:, ::-1]], -1)
    layer["config"]["batch_input_shape"] = [None, 5, FEATURES]
    if form == "nested":
        layer = {"class_name": "Sequential", "config": {"name": "it", "layers": [layer]}}
    config = json.dumps({"class_name": "Sequential", "config": {"name": "model", "layers": [layer]}})
    sources = [tmp_path / "model.h5"]
    with h5py.File(sources[0], "w") as file:
        root = file if form == "json" else file.create_group("model_weights")
        for index, weight in enumerate(weights):
            root[f"it/{index}"] = weight
        root.attrs["layer_names"], root["it"].attrs["weight_names"] = ["it"], list(map(str, range(len(weights))))
        file.attrs.update(keras_version="2.2.4", backend="tensorflow")
        if form == "json":
            sources.append(tmp_path / "model.json")
            sources[1].write_text(config)
        else:
            file.attrs["model_config"] = config
    report = modelport.convert(sources, target := tmp_path / "model.onnx", engine="native", verify=False)
    assert_close(run_onnx(target, {report.inputs[0].name: x})["it"], expected, 3e-5)
