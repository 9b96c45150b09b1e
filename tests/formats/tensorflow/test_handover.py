"""What the native reader hands to the fallback, and what it refuses instead."""

from dataclasses import dataclass, field
from unittest.mock import patch

import pytest
import tensorflow as tf

from modelport.core.errors import UnsupportedError
from modelport.core.options import Options
from modelport.formats.registry import identify
from modelport.formats.tensorflow import reader
from modelport.formats.tensorflow.advice import NeedsChoice
from tests.support.graphs import noise, run_onnx
from tests.support.tensorflow import assert_same, loop, save, trace, v1

X = noise(3, 4, 5, 2)


@dataclass
class Fallback:
    loader: object
    signature: object
    problems: object = ()
    notes: list = field(default_factory=list)
    missing_weights: tuple = ()


def read(graph, folder, **options):
    """Returns the model, or what the reader hands to the fallback."""
    with patch.object(reader, "convert_graph", Fallback):
        return reader.read(identify(save(graph, folder)), Options.parse(options, "load").reading)


def test_a_loop_goes_to_the_fallback_with_all_that_it_reads(cond, tmp_path):
    graph, _ = trace(
        lambda x, steps, _: loop(x, tf.math.lgamma(steps) * v1.placeholder(tf.float32, [], "k")), [X, X[0], X]
    )
    handed = read(graph, tmp_path, set="k=2", outputs="y0")
    assert isinstance(handed, Fallback)
    assert {problem.op for problem in handed.problems} == {"Lgamma"}
    assert [(spec.tensor, spec.dims) for spec in handed.signature.inputs] == [("x0", X.shape), ("x1", X.shape[1:])]
    assert list(handed.signature.fixed_inputs) == ["k"]
    with pytest.raises(UnsupportedError, match="not supported"):
        read(graph, tmp_path, set="k=2", engine="native")


@pytest.mark.parametrize("place", ["loop", "branch"])
def test_dropout_is_not_left_to_the_fallback(cond, place, tmp_path):
    def network(x):
        rate = v1.placeholder(tf.float32, [], "rate")
        if place == "branch":
            return cond(x[0, 0, 0, 0] > 0, lambda: tf.nn.dropout(x, rate), lambda: x)
        return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.nn.dropout(y, rate)), (0, x))[1]

    graph, _ = trace(network, [X])
    with pytest.raises(NeedsChoice, match="dropout is on"):
        read(graph, tmp_path, set="rate=0.5", outputs="y0")
    with pytest.raises(NeedsChoice, match="'rate' must be pinned"):
        read(graph, tmp_path, inputs="rate", outputs="y0")
    assert_same(run_onnx(read(graph, tmp_path, outputs="y0"), {"x0": X}), {"y0": X})


def test_what_cannot_be_exact_is_not_left_to_the_fallback(tmp_path):
    graph, _ = trace(lambda x: tf.nn.avg_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"), [X])
    with pytest.raises(NeedsChoice, match="no conversion would be exact"):
        read(graph, tmp_path)
    graph_def = trace(tf.tanh, [X])[0].as_graph_def()
    graph_def.node[1].attr["gain"].f = 2
    with pytest.raises(NeedsChoice, match="unknown attribute gain"):
        read(graph_def, tmp_path)


def test_a_branch_goes_to_the_fallback_with_its_predicate(cond, tmp_path):
    graph, _ = trace(lambda x, y: x * cond(tf.math.lgamma(y[0, 0, 0, 0]) > 0, lambda: 1.0, lambda: 2.0), [X, X])
    handed = read(graph, tmp_path)
    assert {problem.op for problem in handed.problems} == {"Lgamma"}
    assert [spec.name for spec in handed.signature.inputs] == ["x0", "x1"]


@pytest.mark.parametrize("engine", ["auto", "tf2onnx"])
def test_the_fallback_is_not_asked_for_what_only_the_user_knows(tmp_path, engine):
    graph, _ = trace(lambda: loop(v1.placeholder(tf.float32, name="it"), 2.0), [])
    with pytest.raises(NeedsChoice, match=r"the shape of 'it' is unknown.*\n(.*\n)*.* --inputs 'it\[SIZES\]'"):
        read(graph, tmp_path, engine=engine)


def test_randomness_is_not_left_to_the_fallback(tmp_path):
    graph, _ = trace(lambda x: x + tf.random.stateless_normal(X.shape, tf.bitcast(x[0, 0, 0], tf.int32)), [X])
    with pytest.raises(NeedsChoice, match="its result is random"):
        read(graph, tmp_path)
