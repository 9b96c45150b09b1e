"""Saves models with Keras 1.2.2 on its current backend, beside the inputs and what it computed from them.

KERAS_BACKEND=tensorflow|theano python save_keras1.py FOLDER

Theano 0.9 needs no compiler with THEANO_FLAGS=cxx=,optimizer=None.
"""

import sys
from pathlib import Path

import numpy as np
from keras import backend, layers, models


def image(ordering):
    backend.set_image_dim_ordering(ordering)
    return [
        layers.ZeroPadding2D((1, 0, 2, 1), input_shape=(2, 9, 8) if ordering == "th" else (9, 8, 2)),
        layers.Convolution2D(3, 3, 2, border_mode="same", subsample=(2, 1)),
        layers.BatchNormalization(axis=1 if ordering == "th" else -1),
        layers.MaxPooling2D((2, 3), (1, 2), "same"),
        layers.UpSampling2D(),
        layers.Convolution2D(3, 3, 3, activation="tanh"),
        layers.Flatten(),
        layers.Dense(4),
        layers.Highway(activation="tanh"),
        layers.MaxoutDense(3),
    ]


def sequence():
    branch = models.Sequential([layers.Convolution1D(3, 2, border_mode="same", input_shape=(5, 3))])
    gates = [layers.Bidirectional(layers.LSTM(3, return_sequences=True)), layers.GRU(3, return_sequences=True)]
    return [branch, *gates, layers.TimeDistributed(layers.Dense(2)), layers.LSTM(2, consume_less="gpu")]


def main(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    random = np.random.RandomState(0)
    for name, case in {"th": lambda: image("th"), "tf": lambda: image("tf"), "sequence": sequence}.items():
        model = models.Sequential(case())
        for weight in model.weights:
            value = random.normal(0, 0.4, backend.get_value(weight).shape)
            backend.set_value(weight, abs(value) if "std" in weight.name else value)
        x = random.normal(0, 1, (2, *model.input_shape[1:])).astype("float32")
        np.savez(f"{folder}/{name}.npz", model.predict(x), x=x)
        model.save(f"{folder}/{name}.h5")


if __name__ == "__main__":
    main(*sys.argv[1:])
