"""A user's own profile for ONNX."""

import numpy as np
import onnx
import pytest

import modelport
from modelport.formats.onnx.writer import to_bytes
from tests.support.graphs import build


def converted(function, table, folder):
    (folder / "source.onnx").write_bytes(to_bytes(build(function, x=(1, 2, 4, 4))))
    (folder / "mine.toml").write_text(f"[onnx]\n{table}")
    modelport.convert(folder / "source.onnx", folder / "net.onnx", runtime=folder / "mine.toml", verify=False)
    return [node.op_type for node in onnx.load(folder / "net.onnx").graph.node]


def test_an_attribute_that_is_left_out_is_held_to_the_profile(tmp_path):
    table = 'attribute_values.Resize.coordinate_transformation_mode = ["asymmetric"]'
    with pytest.raises(modelport.UnsupportedError, match="is half_pixel, and must be asymmetric"):
        converted(lambda op, x: op.Resize(x, None, np.float32([1, 1, 2, 2]), mode="linear"), table, tmp_path)


def test_only_an_identity_that_is_written_is_refused(tmp_path):
    table = 'missing_operators = ["Identity"]'
    assert converted(lambda op, x: op.Relu(x), table, tmp_path) == ["Relu"]
    with pytest.raises(modelport.UnsupportedError, match="no Identity"):
        converted(lambda op, x: [op.Relu(x)] * 2, table, tmp_path)
