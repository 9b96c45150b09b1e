"""Layers that neither BVLC Caffe 1.0 nor OpenCV 4 runs, against values worked out from their definitions."""

import numpy as np
import pytest

import modelport
from tests.formats.caffe.cases import CASES, one
from tests.support.caffe import converted, inputs, interpreted, layer, write_net
from tests.support.graphs import assert_close, noise

ROW = [[[[1, 2, 3, 4, 5]]]]
PAIR = [[[[1, 3]], [[2, 6]]]]
_COLUMN = np.reshape([2, 3], (1, 2, 1, 1))

DEFINED = {
    "clip": (one("Clip", "min: 2 max: 4"), ROW, [], [2, 2, 3, 4, 4]),
    "swish": (one("Swish", f"beta: {np.log(3)}"), [[1, -1]], [], [0.75, -0.25]),
    "leaky_relu6": (one("ReLU6", "negative_slope: 0.5"), [[-2, 3, 7]], [], [-1, 3, 6]),
    "unscaled_dropout": (one("Dropout", "dropout_ratio: 0.25 scale_train: false"), [[4, 8]], [], [3, 6]),
    "floor_pooling": (one("Pooling", "kernel_h: 1 kernel_w: 2 stride: 2 round_mode: FLOOR"), ROW, [], [2, 4]),
    "average_without_pad": (
        one("Pooling", "pool: AVE kernel_h: 1 kernel_w: 3 pad_w: 1 avg_include_pad: false"),
        ROW,
        [],
        [1.5, 2, 3, 4, 4.5],
    ),
    "stochastic_pooling": (one("Pooling", "pool: STOCHASTIC global_pooling: true"), PAIR, [], [2.5, 5]),
    "depthwise": (
        layer("ConvolutionDepthwise", text="convolution_param { num_output: 9 kernel_size: 1 bias_term: false }"),
        PAIR,
        [_COLUMN.reshape(2, 1, 1, 1)],
        [2, 6, 6, 18],
    ),
    "crop_center": (layer("CropCenter", text="crop_center_param { crop_size: [0, 0, 0, 1] }"), ROW, [], [2, 3, 4]),
    "nearest": (one("Upsample", "scale: 2"), [[[[1, 2]]]], [], [1, 1, 2, 2, 1, 1, 2, 2]),
    "unpooling": (
        one("Pooling", "kernel_size: 2 stride: 2", tops="p mask")
        + one("Upsample", "scale: 2 pad_out_w: true", "p mask"),
        [[[[1, 7, 2], [3, 4, 5]], [[9, 1, 8], [3, 4, 5]]]],
        [],
        [0, 7, 0, 0, 0, 5, 9, 0, 8, 0, 0, 0],
    ),
    "interp_shrinks_then_zooms": (one("Interp", "shrink_factor: 4 zoom_factor: 2"), ROW, [], [1, 3, 5]),
    "interp_crops": (one("Interp", "height: 1 width: 3 pad_beg: -1"), [[[[0, 0, 0], [0, 2, 4]]]], [], [2, 3, 4]),
    "normalize_whole_item": (one("Normalize"), [[[[3, 0]], [[0, 4]]]], [10], [6, 0, 0, 8]),
    "segnet_bn": (one("BN", "bn_mode: INFERENCE"), PAIR, [_COLUMN, -_COLUMN], [0, 4, 3, 15]),
    "segnet_bn_learning": (one("BN"), PAIR, [_COLUMN, _COLUMN], [0, 4, 0, 6]),
    "pspnet_bn": (
        one("BN", "frozen: true eps: 1"),
        PAIR,
        [_COLUMN, -_COLUMN, _COLUMN - 1, _COLUMN * 12 - 21],
        [-2, 0, -3, 0],
    ),
    "axpy": (
        one("Pooling", "global_pooling: true", tops="a")
        + one("Power", "shift: 1", tops="b")
        + one("Axpy", "", "a x b"),
        PAIR,
        [],
        [5, 13, 15, 43],
    ),
}


@pytest.mark.parametrize(("text", "x", "blobs", "wanted"), DEFINED.values(), ids=DEFINED)
def test_layer(tmp_path, text, x, blobs, wanted):
    feeds = {"x": np.float32(x)}
    files = write_net(tmp_path, inputs(x=np.shape(x)) + text, {f"y/{index}": blob for index, blob in enumerate(blobs)})
    actual = converted(files, feeds)
    assert_close(actual["y"].ravel(), wanted)
    assert_close(interpreted(files, feeds, "y"), actual)


def test_an_indicator_makes_the_sequence_one_lstm(tmp_path):
    indicator = layer(
        "ContinuationIndicator", "", "cont", "continuation_indicator_param { time_step: 4 batch_size: 2 }"
    )
    files = write_net(tmp_path / "a", inputs(x=(4, 2, 3)) + indicator + one("LSTM", "num_output: 2", "x cont"))
    feeds = {"x": noise(4, 2, 3)}
    wanted = interpreted(write_net(tmp_path / "b", CASES["lstm"]), feeds | {"cont": [[0, 0]] + [[1, 1]] * 3}, "y")
    assert_close(converted(files, feeds), wanted)
    assert_close(interpreted(files, feeds, "y"), wanted)
    assert modelport.load(files).op_counts()["LSTM"] == 1


def test_prior_sizes_are_whole_numbers(tmp_path):
    text = inputs(x=(1, 1, 1, 1), image=(1, 3, 20, 20)) + layer(
        "PriorBox", "x image", "y", "prior_box_param { min_size: 10.9 }"
    )
    files, feeds = write_net(tmp_path, text), {"x": noise(1, 1, 1, 1), "image": noise(1, 3, 20, 20)}
    wanted = {"y": [[[0.25, 0.25, 0.75, 0.75], [0.1] * 4]]}
    assert_close(converted(files, feeds), wanted)
    assert_close(interpreted(files, feeds, "y"), wanted)


def detect(folder, settings, moves, scores):
    """Two priors side by side, and one class beside the background."""
    text = inputs(moves=(1, 8), scores=(1, 4)) + one("Parameter", "shape { dim: [1, 2, 8] }", "", "priors")
    text += layer(
        "DetectionOutput", "moves scores priors", "y", f"detection_output_param {{ num_classes: 2 {settings} }}"
    )
    files = write_net(folder, text, {"priors/0": [[[0, 0, 0.5, 1, 0.5, 0, 1, 1], [1] * 8]]})
    feeds = {"moves": np.float32(moves), "scores": np.float32(scores)}
    actual = converted(files, feeds)
    assert_close(interpreted(files, feeds, "y"), actual)
    return actual["y"][0, 0]


def test_each_image_keeps_its_own_best_detections(tmp_path):
    rows = detect(tmp_path, "keep_top_k: 1", np.zeros((2, 8)), [[0, 0.9, 0, 0.8], [0, 0.1, 0, 0.2]])
    assert_close(rows, [[0, 1, 0.9, 0, 0, 0.5, 1], [1, 1, 0.2, 0.5, 0, 1, 1]])


def test_no_detection_gives_a_blank_row_for_each_image(tmp_path):
    rows = detect(tmp_path, "confidence_threshold: 0.5", np.zeros((2, 8)), np.full((2, 4), 0.5))
    assert_close(rows, [[0] + [-1] * 6, [1] + [-1] * 6])


def test_eta_counts_only_for_a_threshold_above_a_half(tmp_path):
    moves, scores = [[0, 0, 0.2, 0, -0.5, 0, 0, 0]], [[0, 0.9, 0, 0.8]]
    rows = detect(tmp_path, "nms_param { nms_threshold: 0.5 eta: 0.9 }", moves, scores)
    assert_close(rows, [[0, 1, 0.9, 0, 0, 0.7, 1]])
    with pytest.raises(modelport.UnsupportedError, match="eta"):
        detect(tmp_path, "nms_param { nms_threshold: 0.6 eta: 0.9 }", moves, scores)


def test_an_inverted_box_overlaps_nothing(tmp_path):
    rows = detect(tmp_path, "code_type: CORNER_SIZE", [[0, 0, 0, 0, 0, 0, -2, 0]], [[0, 0.9, 0, 0.8]])
    assert_close(rows, [[0, 1, 0.9, 0, 0, 0.5, 1], [0, 1, 0.8, 0.5, 0, 0, 1]])
