"""A tiny model of each format. A function has its format's name, takes a folder, and returns the model's files."""

import numpy as np
import pytest

import modelport
from tests.formats.caffe2.nets import Net
from tests.formats.darknet import nets as darknet_nets
from tests.formats.tfjs import models as tfjs_models
from tests.support.graphs import noise
from tests.support.models import CAFFE, FROZEN, save_convnet


def caffe(folder):
    return CAFFE


def caffe2(folder):
    net = Net(outputs=["y"], weights={"w": noise(4, 3, 2, 2), "b": noise(4)})
    return net.add("Conv", "x w b", "y", kernel=2).save(folder)


def checkpoints(folder):
    np.savez(folder / "weights.npz", w=noise(4, 3), b=noise(4))
    return [folder / "weights.npz"]


def darknet(folder):
    return darknet_nets.save_net(folder, "[convolutional] filters=4 size=2")


def keras(folder):
    pytest.importorskip("tensorflow")
    keras = pytest.importorskip("keras")
    keras.Sequential([keras.Input((5, 6, 3)), keras.layers.Conv2D(4, 2)]).save(folder / "model.keras")
    return [folder / "model.keras"]


def onnx(folder):
    return [save_convnet(folder / "model.onnx")]


def pytorch(folder):
    return modelport.convert(save_convnet(folder / "model.onnx"), folder / "model.py", verify=False).written


def tensorflow(folder):
    pytest.importorskip("tensorflow")
    return [FROZEN]


def tfjs(folder):
    pytest.importorskip("tensorflow")
    settings = {"name": "conv", "filters": 4, "kernel_size": 2, "batch_input_shape": [None, 5, 6, 3]}
    model = {"class_name": "Sequential", "config": [{"class_name": "Conv2D", "config": settings}]}
    return [tfjs_models.save(folder, model, {"conv/kernel": noise(2, 2, 3, 4), "conv/bias": noise(4)})[0]]


def tflite(folder):
    tf = pytest.importorskip("tensorflow")
    function = tf.function(lambda image: tf.nn.conv2d(image, noise(2, 2, 3, 4), 1, "VALID"), autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec((1, 5, 6, 3)))
    (folder / "model.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module()).convert()
    )
    return [folder / "model.tflite"]
