"""Saves a tiny model from each framework into the current folder, for check_install.sh."""

from pathlib import Path

import keras
import tensorflow as tf
import tf_keras
import torch


def convnet(package):
    package.utils.set_random_seed(0)
    return package.Sequential([package.Input((8, 8, 3)), package.layers.Conv2D(4, 3, activation="relu")])


convnet(keras).save("keras3.keras")
convnet(tf_keras).save("keras2.h5")
convnet(tf_keras).save("saved_model")
Path("lite.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model("saved_model").convert())

torch.manual_seed(0)
module, example = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU()), torch.rand(1, 3, 8, 8)
torch.export.save(torch.export.export(module, (example,)), "exported.pt2")
torch.jit._trace.trace(module, example).save("traced.pt")  # PyTorch 2.16 has no `torch.jit.trace`
