"""Saves the two trained example models in the other forms that the manual reads. It needs TensorFlow.

The results are in `models` already. Run this again only after training them anew:

    python scripts/examples/save_in_other_formats.py
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from PIL import Image

import modelport
from modelport.formats.caffe2.schema.messages import MESSAGES

MODELS = Path(__file__).resolve().parent / "models"
CLASSES = ("disc", "square", "cross", "ring")
v1 = tf.compat.v1


def caffe_weights() -> dict[str, np.ndarray]:
    """Returns the Caffe net's weights under the names of a state dict, with its BatchNorm and Scale as one layer."""
    blobs = {name: weight.numpy() for name, weight in modelport.load_weights(MODELS / "shapes.caffemodel").items()}
    return {
        "block1.conv.weight": blobs["conv1/0"],
        "block1.bn.weight": blobs["scale1/0"],
        "block1.bn.bias": blobs["scale1/1"],
        "block1.bn.running_mean": blobs["norm1/0"] / blobs["norm1/2"],
        "block1.bn.running_var": blobs["norm1/1"] / blobs["norm1/2"],
        "block2.conv.weight": blobs["conv2/0"],
        "block2.conv.bias": blobs["conv2/1"],
        "head.weight": blobs["logits/0"],
        "head.bias": blobs["logits/1"],
    }


def save_checkpoint(weights: dict[str, np.ndarray]) -> None:
    """As from a net that flattens channels last, and that has a second head for training."""
    head = weights["head.weight"].reshape(4, 16, 4, 4).transpose(0, 2, 3, 1).reshape(4, -1)
    np.savez(MODELS / "checkpoint.npz", **weights | {"head.weight": head, "aux.weight": head[:, :8]})


def save_darknet(weights: dict[str, np.ndarray]) -> None:
    """The order is that of shapes.cfg, after the version and the count of images. Darknet's pixels are 0..1."""
    kernel, gamma, beta, mean, variance, kernel2, bias2, matrix, bias = weights.values()
    arrays = (np.int32([0, 2, 5, 0, 0]), beta, gamma, mean, variance, kernel * 255, bias2, kernel2, bias, matrix)
    (MODELS / "shapes.weights").write_bytes(b"".join(array.tobytes() for array in arrays))


def save_caffe2(weights: dict[str, np.ndarray]) -> None:
    names = ["conv1_w", "norm1_s", "norm1_b", "norm1_rm", "norm1_riv", "conv2_w", "conv2_b", "logits_w", "logits_b"]
    init, predict = MESSAGES["Net"](name="shapes_init"), MESSAGES["Net"](name="shapes")
    for name, array in zip(names, weights.values(), strict=True):
        fill = init.op.add(type="GivenTensorFill", output=[name])
        fill.arg.add(name="shape", ints=array.shape)
        fill.arg.add(name="values", floats=array.ravel().tolist())
    pooling = {"kernel": 3, "stride": 2, "legacy_pad": 3}  # which rounds up, as Caffe does
    last = "image"
    for kind, result, parameters, arguments in [
        ("Conv", "conv1", names[:1], {"kernel": 3, "pad": 1}),
        ("SpatialBN", "norm1", names[1:5], {"is_test": 1}),
        ("Relu", "relu1", [], {}),
        ("MaxPool", "pool1", [], pooling),
        ("Conv", "conv2", names[5:7], {"kernel": 3}),
        ("Relu", "relu2", [], {}),
        ("AveragePool", "pool2", [], pooling),
        ("FC", "logits", names[7:], {}),
        ("Softmax", "probabilities", [], {}),
    ]:
        operator, last = predict.op.add(type=kind, input=[last, *parameters], output=[result]), result
        for name, value in arguments.items():
            operator.arg.add(name=name, i=value)
    (MODELS / "init_net.pb").write_bytes(init.SerializeToString())
    (MODELS / "predict_net.pb").write_bytes(predict.SerializeToString())


def keras_model() -> keras.Model:
    """Returns the net from which shapes.pb was frozen."""
    stored = (weight.numpy() for weight in modelport.load_weights(MODELS / "shapes.pb").values())
    kernel, variance, gamma, beta, mean, *rest = stored
    image = keras.Input((20, 20, 3), name="image")
    x = layers.Conv2D(8, 3, 2, "same", use_bias=False, name="conv1")(image)
    x = layers.ReLU(6.0, name="relu1")(layers.BatchNormalization(name="norm1")(x))
    x = layers.SeparableConv2D(16, 3, padding="same", activation="relu", name="conv2")(x)
    x = layers.Flatten(name="features")(layers.MaxPooling2D(3, 2, name="pool")(x))
    model = keras.Model(image, layers.Dense(4, activation="softmax", name="probabilities")(x), name="shapes")
    model.set_weights([kernel, gamma, beta, mean, variance, *rest])
    return model


def save_tensorflow(weights: list[np.ndarray]) -> None:
    """Saves a checkpoint whose dropout has a flag for training, and a SavedModel and a .tflite file without it."""
    for has_flag in (True, False):
        with tf.Graph().as_default(), v1.Session() as session:
            image = v1.placeholder(tf.float32, [None, 20, 20, 3], "image")
            names = [
                "kernel1",
                "gamma",
                "beta",
                "mean",
                "variance",
                "depthwise",
                "pointwise",
                "bias2",
                "matrix",
                "bias",
            ]
            variables = [v1.Variable(array, name=name) for name, array in zip(names, weights, strict=True)]
            kernel, gamma, beta, mean, variance, depthwise, pointwise, bias2, matrix, bias = variables
            x = tf.nn.batch_normalization(tf.nn.conv2d(image, kernel, 2, "SAME"), mean, variance, beta, gamma, 1e-3)
            x = tf.nn.separable_conv2d(tf.nn.relu6(x), depthwise, pointwise, [1] * 4, "SAME")
            x = tf.reshape(tf.nn.max_pool2d(tf.nn.relu(x + bias2), 3, 2, "VALID"), [-1, 256], "features")
            if has_flag:
                x = tf.cond(
                    v1.placeholder(tf.bool, [], "phase_train"), lambda x=x: tf.nn.dropout(x, 0.5), lambda x=x: x
                )
            y = tf.nn.softmax(x @ matrix + bias, name="probabilities")
            session.run(v1.global_variables_initializer())
            if has_flag:
                v1.train.Saver().save(session, str(MODELS / "shapes.ckpt"), write_state=False)
                continue
            shutil.rmtree(folder := MODELS / "saved_model", ignore_errors=True)
            v1.saved_model.simple_save(session, str(folder), {"image": image}, {"probabilities": y})
    (MODELS / "shapes.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert())


def save_photos() -> None:
    (folder := MODELS / "photos").mkdir(exist_ok=True)
    pictures, labels = np.load(MODELS / "pictures.npy"), np.load(MODELS / "labels.npy").tolist()
    for label, name in enumerate(CLASSES):
        Image.fromarray(pictures[labels.index(label)].transpose(1, 2, 0)).save(folder / f"{name}.png")
    (MODELS / "classes.txt").write_text("".join(f"{name}\n" for name in CLASSES))


if __name__ == "__main__":
    for save in (save_checkpoint, save_darknet, save_caffe2):
        save(caffe_weights())
    (model := keras_model()).save(MODELS / "shapes.keras")
    save_tensorflow(model.get_weights())
    save_photos()
