"""Building small graphs in TensorFlow, running them there, and converting them."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from modelport.core.options import Options
from modelport.formats.registry import identify
from modelport.pipeline.preparation import prepare
from tests.support.graphs import run_onnx

v1 = tf.compat.v1


def session(graph=None):
    """It runs each op's own kernel, with none of TensorFlow's rewriting."""
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    return v1.Session(graph=graph, config=config)


def trace(function, arrays, open_axes=()):
    """A graph of `function` over the placeholders x0, x1.., and its results y0, y1..

    `open_axes` are those, of every input that has them, whose size the graph is not told.
    """
    with tf.Graph().as_default() as graph:
        inputs = [
            v1.placeholder(array.dtype, [None if a in open_axes else n for a, n in enumerate(array.shape)], f"x{i}")
            for i, array in enumerate(arrays)
        ]
        results = tf.nest.flatten(function(*inputs))
        return graph, [tf.identity(result, f"y{index}").op.name for index, result in enumerate(results)]


def run_tensorflow(graph, feeds, outputs):
    with session(graph) as running:
        return running.run({name: f"{name}:0" for name in outputs}, {f"{k}:0": v for k, v in feeds.items()})


def save(graph, folder):
    """A graph, or a GraphDef."""
    path = Path(folder, "graph.pb")
    path.write_bytes((graph.as_graph_def() if isinstance(graph, tf.Graph) else graph).SerializeToString())
    return path


def load(graph, **options):
    """The neutral graph, by the native reader and after the passes."""
    with tempfile.TemporaryDirectory() as folder:
        return prepare(identify(save(graph, folder)), Options.parse({"engine": "native", **options}, "load"))


def assert_same(actual, wanted, tolerance=1e-5):
    """Types and shapes agree, integers are equal, and floats are within a share of the largest finite one."""
    assert actual.keys() == wanted.keys()
    for name, expected in wanted.items():
        expected = np.asarray(expected)
        assert (actual[name].dtype, actual[name].shape) == (expected.dtype, expected.shape), name
        if expected.dtype.kind == "f":
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual[name], expected, rtol=0, atol=tolerance * largest, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], expected, err_msg=name)


def check(function, *arrays, open_axes=(), tolerance=1e-5, **options):
    """Converts `function`, and holds ONNX Runtime's results to TensorFlow's. Returns the neutral graph."""
    graph, outputs = trace(function, arrays, open_axes)
    model = load(graph, outputs=outputs, **options)
    feeds = {f"x{index}": array for index, array in enumerate(arrays)}
    actual = run_onnx(model, {name: feeds[name] for name in model.inputs})
    assert_same(actual, run_tensorflow(graph, feeds, outputs), tolerance)
    for name, value in model.outputs.items():
        if value.shape is not None:
            stated = zip(value.shape, actual[name].shape, strict=True)
            assert all(size == real for size, real in stated if isinstance(size, int)), name
    return model


def loop(x, steps):
    """Multiplies `x` by `steps` three times, in a while loop."""
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * steps), (0, x))[1]
