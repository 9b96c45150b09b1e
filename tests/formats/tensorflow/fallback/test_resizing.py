"""Crops and resizes beside an op that only tf2onnx converts. TensorFlow computes the expected values."""

import numpy as np
import pytest

import modelport
from tests.support.graphs import assert_close, noise, run_onnx

BOXES = np.float32([[0.1, 0.2, 0.7, 0.9], [0.8, 0.6, 0.3, 0.1], [-0.2, 0.3, 0.6, 1.3]])
OPEN = (None, None, None, 3)


@pytest.fixture
def check(tf, frozen, quick_worker):
    def checked(build, declared, shapes, engine="tf2onnx"):
        model = modelport.load(frozen(build, declared), engine=engine)
        for x in (noise(*shape) for shape in shapes):
            assert_close(run_onnx(model, {"x": x}), {"y": build(tf.constant(x)).numpy()})

    return checked


@pytest.mark.parametrize("engine", ["native", "tf2onnx"])
@pytest.mark.parametrize("method, size", [("bilinear", (4, 5)), ("nearest", (4, 5)), ("bilinear", (1, 5))])
def test_a_crop_as_large_as_its_map(engine, method, size, tf, check):
    def build(x):
        return tf.image.crop_and_resize(x, BOXES, [1, 0, 1], size, method, extrapolation_value=7)

    check(build, OPEN, [(2, 4, 5, 3), (2, 4, 9, 3), (2, 8, 5, 3), (2, 7, 6, 3)], engine)


def test_crops_inside_a_loop(tf, check):
    def build(x):
        return tf.map_fn(lambda image: tf.image.crop_and_resize(image[None], BOXES, [0, 0, 0], (4, 5)), x)

    check(build, (2, 4, 5, 3), [(2, 4, 5, 3)])


def test_computed_boxes_may_be_none_at_all(tf, check):
    def build(x):
        count = tf.shape(x)[0] - 1
        return tf.image.crop_and_resize(x, tf.constant(BOXES)[:count], tf.range(count), tf.shape(x)[1:3])

    check(build, OPEN, [(3, 4, 5, 3), (1, 4, 5, 3)])


MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


@pytest.mark.parametrize("kind", ["ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor"])
def test_resizes(kind, tf, check):
    def build(x):
        modes = MODES[:2] if kind == "ResizeArea" else MODES
        sizes = [(7, 13), (1, 23), (14, 46), (31, 7)]
        results = [getattr(tf.raw_ops, kind)(images=x, size=size, **mode) for mode in modes for size in sizes]
        return tf.concat([tf.reshape(result, [-1]) for result in results], 0)

    check(build, (1, 7, 23, 3), [(1, 7, 23, 3)])


@pytest.mark.parametrize("engine", ["native", "tf2onnx"])
@pytest.mark.parametrize("mode", MODES)
def test_a_cubic_of_open_size(engine, mode, tf, check):
    def build(x):
        return tf.raw_ops.ResizeBicubic(images=x, size=tf.shape(x)[1:3] * [0, 3] + [7, -2], **mode)

    check(build, OPEN, [(2, 7, 1, 3), (1, 12, 5, 3), (1, 3, 9, 3)], engine)


def test_an_area_of_open_size_is_refused(tf, frozen, quick_worker):
    path = frozen(lambda x: tf.raw_ops.ResizeArea(images=x, size=(2, 2)), OPEN)
    with pytest.raises(modelport.UnsupportedError, match="ResizeArea"):
        modelport.load(path)
