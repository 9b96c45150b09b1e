"""Trains the example models, which tell four shapes apart in drawn 20x20 pictures.

python scripts/make_example_models.py tensorflow              needs TensorFlow
$ORACLES/caffe/bin/python scripts/make_example_models.py caffe     needs BVLC Caffe
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

MODELS = Path(__file__).resolve().parent / "examples/models"
SIZE, BATCH, STEPS = 20, 64, 2500


def pictures(random, count):
    """NCHW pixels from 0 to 255, and labels: disc, square, cross, ring."""
    labels = random.integers(0, 4, count)
    rows, columns = np.mgrid[:SIZE, :SIZE]
    drawn = random.uniform(0, 70, (count, 3, SIZE, SIZE))
    for picture, label in zip(drawn, labels):  # noqa: B905  (Caffe's Python has no `strict`)
        y, x = np.abs([rows, columns] - random.uniform(7.5, 11.5, (2, 1, 1))) / random.uniform(4.5, 7)
        distance, far, near = np.hypot(y, x), np.maximum(y, x), np.minimum(y, x)
        masks = [distance < 1, far < 0.9, (far < 1) & (near < 0.25), (distance < 1) & (distance > 0.6)]
        picture += masks[label] * random.uniform(70, 185, (3, 1, 1))
    return drawn.astype(np.uint8), labels


def train_in_caffe(random):
    import caffe

    deploy = (MODELS / "shapes.prototxt").read_text()
    head = f'layer {{ name: "label" type: "Input" top: "label" input_param {{ shape {{ dim: {BATCH} }} }} }}\n'
    loss = 'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "logits" bottom: "label" top: "loss" }\n'
    with tempfile.TemporaryDirectory() as scratch:
        net, settings = Path(scratch, "train.prototxt"), Path(scratch, "solver.prototxt")
        net.write_text(deploy.replace("dim: 1 ", f"dim: {BATCH} ", 1) + head + loss)
        settings.write_text(f'net: "{net}" type: "Adam" base_lr: 0.003 momentum: 0.9 lr_policy: "fixed" random_seed: 1')
        solver = caffe.get_solver(str(settings))
        for _ in range(STEPS):
            solver.net.blobs["image"].data[...], solver.net.blobs["label"].data[...] = pictures(random, BATCH)
            solver.step(1)
        trained = caffe.Net(str(MODELS / "shapes.prototxt"), caffe.TEST)
        trained.share_with(solver.net)
        trained.save(str(MODELS / "shapes.caffemodel"))


def train_in_tensorflow(random):
    import keras
    import tensorflow as tf
    from keras import layers
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    keras.utils.set_random_seed(1)
    model = keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 3)),
            layers.Conv2D(8, 3, 2, "same", use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(6.0),
            layers.SeparableConv2D(16, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(3, 2),
            layers.Flatten(),
            layers.Dense(4, activation="softmax"),
        ],
        name="shapes",
    )
    model.compile(keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy")
    x, y = pictures(random, BATCH * STEPS // 10)
    model.fit(np.float32(x.transpose(0, 2, 3, 1)), y, BATCH, epochs=10, verbose=0)
    forward = tf.function(lambda image: tf.identity(model(image, training=False), "probabilities"))
    frozen = convert_variables_to_constants_v2(
        forward.get_concrete_function(tf.TensorSpec(model.input_shape, name="image"))
    )
    graph = tf.compat.v1.graph_util.extract_sub_graph(frozen.graph.as_graph_def(), ["probabilities"])
    (MODELS / "shapes.pb").write_bytes(graph.SerializeToString())


if __name__ == "__main__":
    {"caffe": train_in_caffe, "tensorflow": train_in_tensorflow}[sys.argv[1]](np.random.default_rng(0))
    for name, array in zip(("pictures", "labels"), pictures(np.random.default_rng(1), 32)):  # noqa: B905
        np.save(MODELS / name, array)
