"""Building and running small neutral graphs."""

import numpy as np
import onnx_ir as ir
import onnxruntime

from modelport.formats.onnx.writer import to_bytes
from modelport.graph import Builder, Model


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, 2, shape).astype(np.float32)


def build(function, **shapes):
    """`function(op, *inputs)` returns one value or several; they become the outputs y, y1, y2..."""
    op = Builder(Model())
    op.layer = "layer"
    results = function(op, *(op.input(name, np.float32, tuple(shape)) for name, shape in shapes.items()))
    for index, value in enumerate(results if isinstance(results, list | tuple) else [results]):
        op.output(f"y{index or ''}", value)
    op.model.remove_unread()
    return op.model


def run_onnx(model, feeds):
    """Runs a neutral or a loaded model, a path or bytes in ONNX Runtime, exactly as it is written."""
    if isinstance(model, ir.Model):
        model = ir.to_proto(model).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(to_bytes(model) if isinstance(model, Model) else model, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))


def assert_close(actual, wanted, tolerance=1e-5):
    """Arrays, or dicts of them. The tolerance is a share of the largest wanted value."""
    if isinstance(wanted, dict):
        assert wanted and actual.keys() == wanted.keys()
        for name in wanted:
            assert_close(actual[name], wanted[name], tolerance)
        return
    wanted = np.asarray(wanted)
    assert actual.shape == wanted.shape
    np.testing.assert_allclose(
        actual, wanted, rtol=0, atol=tolerance * float(np.abs(wanted.astype(float)).max(initial=0))
    )
