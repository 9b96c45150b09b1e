"""A layer that works in place changes every blob that has the same memory."""

import numpy as np
import pytest

import modelport
from tests.formats.caffe.cases import one
from tests.support.caffe import converted, inputs, interpreted, layer, write_net
from tests.support.graphs import assert_close

X = inputs(x=(1, 2, 1))
FEEDS = {"x": np.float32([[[-1], [2]]])}
FLATTEN, SPLIT = one("Flatten", tops="a"), layer("Split", "x", "a b")
RELU = layer("ReLU", "a", "a", name="relu")
DOUBLE = one("Power", "scale: 2")

NETS = {
    "read_later": (FLATTEN + RELU + DOUBLE, {"a": [[0, 2]], "y": [[[0], [4]]]}),
    "read_before": (FLATTEN + DOUBLE + RELU, {"a": [[0, 2]], "y": [[[-2], [4]]]}),
    "never_read": (SPLIT + RELU, {"a": [[[0], [2]]], "b": [[[0], [2]]]}),
    "both_change": (
        SPLIT + RELU + layer("Power", "b", "b", "power_param { shift: 1 }"),
        {"a": [[[1], [3]]], "b": [[[1], [3]]]},
    ),
    "dropout_changes_nothing": (
        FLATTEN + layer("Dropout", "a", "a", name="drop") + DOUBLE,
        {"a": [[-1, 2]], "y": [[[-2], [4]]]},
    ),
}


@pytest.mark.parametrize(("text", "wanted"), NETS.values(), ids=NETS)
def test_the_result_is_caffes(tmp_path, text, wanted):
    files = write_net(tmp_path, X + text)
    actual = converted(files, FEEDS)
    assert actual.keys() == wanted.keys()
    assert_close(actual, wanted)
    assert_close(interpreted(files, {modelport.load(files).signature.inputs[0].tensor: FEEDS["x"]}, wanted), wanted)
    assert modelport.convert(files, tmp_path / "net.onnx").parity.passed


def test_a_note_tells_only_of_a_change_that_is_seen(tmp_path):
    assert modelport.load(write_net(tmp_path, X + FLATTEN + RELU)).notes == []
    (note,) = modelport.load(write_net(tmp_path, X + FLATTEN + RELU + DOUBLE)).notes
    assert "'x' is the same memory as 'a'" in note
