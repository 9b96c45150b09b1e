"""Which blobs become inputs and outputs, and with which sizes."""

from unittest.mock import Mock

import numpy as np
import pytest

import modelport
from modelport.core.options import Options
from modelport.formats.caffe import reader
from modelport.formats.registry import identify
from modelport.pipeline.preparation import prepare
from tests.formats.caffe.cases import CASES, one
from tests.support.caffe import converted, inputs, interpreted, layer, write_net
from tests.support.graphs import assert_close, noise

CONV = one("Convolution", "num_output: 2 kernel_size: 3", "data", "conv") + layer("ReLU", "conv", "conv", name="relu")
CONV_BLOBS = {"conv/0": noise(2, 3, 3, 3), "conv/1": noise(2)}
TRAIN_VAL = (
    layer("Data", "", "data label", "include { phase: TRAIN } data_param { batch_size: 64 }")
    + layer(
        "Data",
        "",
        "data label",
        "include { phase: TEST } data_param { batch_size: 5 source: 'val' } "
        "transform_param { crop_size: 6 mean_value: 120 scale: 0.5 }",
    )
    + CONV
    + layer("Frobnicate", "conv", "conv", "exclude { phase: TEST }")
    + layer("Frobnicate", "conv", "conv", "include { stage: 'other' } include { min_level: 1 }")
    + layer("SoftmaxWithLoss", "conv label", "loss")
    + layer("Accuracy", "conv label", "accuracy", "accuracy_param { top_k: 5 }")
)


def specs(files, **options):
    report = modelport.inspect(files, **options)
    return [{tensor.name: tensor.shape for tensor in side} for side in (report.inputs, report.outputs)]


def test_a_training_net_becomes_its_inference_net(tmp_path):
    files = write_net(tmp_path, TRAIN_VAL, CONV_BLOBS)
    assert specs(files) == [{"data": [-1, 3, 6, 6]}, {"conv": [-1, 2, 4, 4]}]
    model = prepare(identify(files), Options())
    assert model.op_counts() == {"Conv": 1, "Relu": 1}
    assert model.declared_sizes == {"batch": 5}
    assert model.notes[0].endswith("--mean 120 --scale 0.5")
    assert modelport.convert(files, tmp_path / "net.onnx").parity.passed


def test_a_data_layer_of_another_stage_still_gives_the_input(tmp_path):
    files = write_net(tmp_path, layer("Data", "", "data", "include { stage: 'val' }") + CONV, CONV_BLOBS)
    assert specs(files)[0] == {"data": [-1, 3, -1, -1]}


def test_a_loss_leaves_the_prediction_whichever_bottom_it_is(tmp_path):
    text = inputs(data=(1, 3, 4, 4), truth=(1, 2, 2, 2)) + CONV + layer("EuclideanLoss", "truth conv", "loss")
    text += one("TanH", "", "data", "unwanted") + layer("Silence", "unwanted", "", name="hush")
    assert [list(side) for side in specs(write_net(tmp_path, text))] == [["data"], ["conv"]]


@pytest.mark.parametrize("kind", ["Silence", "HDF5Output", "MatWrite"])
def test_a_result_that_is_only_silenced_or_saved_is_the_output(tmp_path, kind):
    text = inputs(data=(1, 3, 4, 4)) + CONV + layer(kind, "conv", "", name="end")
    assert specs(write_net(tmp_path, text))[1] == {"conv": [-1, 2, 2, 2]}


def test_a_lone_dummy_data_is_the_input(tmp_path):
    dummy = layer("DummyData", "", "data", "dummy_data_param { num: 1 channels: 3 height: 4 width: 5 }")
    assert specs(write_net(tmp_path, dummy + CONV))[0] == {"data": [-1, 3, 4, 5]}


def test_a_cut_takes_the_first_value_in_and_the_last_out(tmp_path):
    files = write_net(tmp_path, inputs(data=(1, 3, 4, 4)) + CONV + one("Power", "shift: 1", "conv"))
    assert specs(files, inputs="conv")[0] == {"conv": [-1, 2, 2, 2]}
    x = noise(3, 2, 2, 2)
    assert_close(converted(files, {"conv": x}, inputs="conv"), {"y": np.maximum(x, 0) + 1})
    feeds = {"data": noise(1, 3, 4, 4)}
    both = converted(files, feeds, outputs="conv,conv@conv")
    assert both["conv@conv"].min() < 0 == both["conv"].min()
    assert_close(interpreted(files, feeds, both), both)


def test_an_input_that_is_changed_in_place_and_is_the_output(tmp_path):
    files = write_net(tmp_path, inputs(x=(1, 2)) + layer("ReLU", "x", "x", name="relu"))
    assert_close(converted(files, {"x@x": np.float32([[-1, 2]])}), {"x": [[0, 2]]})


def test_one_pinned_number_fills_a_blob(tmp_path):
    files, x = write_net(tmp_path, CASES["lstm"]), noise(4, 2, 3)
    wanted = interpreted(files, {"x": x, "cont": np.ones((4, 2))}, "y")
    assert_close(converted(files, {"x": x}, set="cont=1"), wanted)


@pytest.mark.parametrize(
    ("text", "batch"),
    [
        (one("Reshape", "shape { dim: [0, -1] }"), -1),
        (one("Reshape", "shape { dim: [-1, 2] }"), -1),
        (one("Reshape", "shape { dim: [1, -1] }"), 2),
        (one("Reshape", "shape { dim: [2, 6] }"), 2),
        (one("Slice", "axis: 0", tops="a b"), 2),
        (one("Scale", "axis: 0"), 2),
        (one("Flatten", "axis: 0", tops="f") + one("Bias", "axis: 0", "f"), 2),
        (one("InnerProduct", "axis: 0 num_output: 1"), 2),
        (one("Parameter", "shape { dim: [2, 6] }", "", "p") + one("Eltwise", "", "x p"), 2),
    ],
)
def test_the_batch_is_open_only_where_any_size_is_right(tmp_path, text, batch):
    assert specs(write_net(tmp_path, inputs(x=(2, 6)) + text))[0] == {"x": [batch, 6]}


def test_a_layer_that_needs_a_static_size_fixes_the_batch(tmp_path):
    text = one("Permute", "order: 1 order: 0", tops="t") + one("Convolution", "num_output: 1 kernel_size: 1", "t")
    assert specs(write_net(tmp_path, inputs(x=(2, 3, 4, 4)) + text))[0] == {"x": [2, 3, 4, 4]}


def test_a_refusal_that_holds_at_any_batch_size_lowers_once(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "lower", lower := Mock(wraps=reader.lower))
    with pytest.raises(modelport.UnsupportedError, match="Frobnicate") as refusal:
        prepare(identify(write_net(tmp_path, inputs(x=(2, 6)) + layer("Frobnicate", "x", "y"))), Options())
    assert lower.call_count == 1
    assert [spec.dims for spec in refusal.value.signature.inputs] == [(2, 6)]


def test_a_given_shape_is_taken_as_it_stands(tmp_path):
    files = write_net(tmp_path, inputs(data=(1, 3, 4, 4)) + CONV)
    assert specs(files, inputs="data[4,3,-1,9]") == [{"data": [4, 3, -1, 9]}, {"conv": [4, 2, -1, 7]}]


@pytest.mark.parametrize(
    "text",
    [
        one("Deconvolution", "num_output: 2 kernel_size: 4 stride: 2", tops="up")
        + one("Crop", "offset: 1", "up x", "c")
        + one("BatchNorm", "", "c"),
        one("Pooling", "kernel_size: 2 stride: 2", tops="p mask") + one("Upsample", "", "p mask"),
        one("Interp", "zoom_factor: 3 shrink_factor: 2"),
        one("Upsample", "scale: 3"),
        one("ArgMax", "axis: 3 top_k: 2"),
        one("Permute", "order: [0, 2, 3]", tops="p") + one("Flatten", "end_axis: 2", "p"),
        layer("ShuffleChannel", text="shuffle_channel_param { group: 2 }"),
        layer("PriorBox", "x x", "priors", "prior_box_param { min_size: 3 }")
        + one("Flatten", tops="moves")
        + one("Convolution", "num_output: 2 kernel_size: 1", tops="c")
        + one("Flatten", "", "c", "scores")
        + layer(
            "DetectionOutput",
            "moves scores priors",
            "y",
            "detection_output_param { num_classes: 2 code_type: CENTER_SIZE keep_top_k: 50 nms_param { top_k: 70 } }",
        ),
    ],
    ids=["crop", "unpool", "interp", "upsample", "argmax", "flatten", "shuffle", "ssd"],
)
def test_open_height_and_width(tmp_path, text):
    files = write_net(tmp_path, inputs(x=(1, 4, 4, 4)) + text)
    for x in (noise(2, 4, 6, 10), noise(1, 4, 12, 8)):
        assert_close(converted(files, {"x": x}, inputs="x[-1,4,-1,-1]"), interpreted(files, {"x": x}, "y"))


def test_batch_norm_and_scale_fold_into_the_convolution(tmp_path):
    text = inputs(x=(1, 3, 4, 4)) + one("Convolution", "num_output: 2 kernel_size: 3 bias_term: false")
    text += layer("BatchNorm", "y", "y", name="bn") + layer("Scale", "y", "y", "scale_param { bias_term: true }", "s")
    files, feeds = write_net(tmp_path, text), {"x": noise(2, 3, 4, 4)}
    assert modelport.load(files).op_counts() == {"Conv": 1}
    assert_close(converted(files, feeds), interpreted(files, feeds, "y"))
