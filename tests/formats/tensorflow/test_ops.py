"""Every lowering gives what TensorFlow's own kernel gives."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from modelport.core.errors import UnsupportedError
from modelport.core.tables import table
from modelport.formats.tensorflow.ops import lowers
from modelport.formats.tensorflow.schema import KINDS, MESSAGES, Attributes
from tests.formats.tensorflow.cases import CASES, FUSED, IMAGE, KERNEL, STATISTICS
from tests.support.graphs import run_onnx
from tests.support.tensorflow import assert_same, check, load, run_tensorflow, trace

FACTS = table("tensorflow")


@pytest.mark.parametrize("name", CASES)
def test_with_fixed_sizes(name):
    case = CASES[name]
    check(case.function, *case.arrays, tolerance=case.tolerance)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.open_axes])
def test_with_open_sizes(name):
    case = CASES[name]
    check(case.function, *case.arrays, open_axes=case.open_axes, tolerance=case.tolerance)


def test_ops_that_tensorflow_no_longer_writes():
    """Their old spellings are held to the ops that replaced them."""
    graph, outputs = trace(lambda x: [*tf.math.top_k(x, 2, name="top"), _plain_batch_norm(x)], [IMAGE])
    graph_def = graph.as_graph_def()
    nodes = {node.name: node for node in graph_def.node}
    nodes["top"].op, nodes["top"].attr["k"].i = "TopK", 2
    del nodes["top"].input[1], nodes["top"].attr["index_type"]
    norm = nodes["norm"]
    norm.op, norm.input[:] = "BatchNormWithGlobalNormalization", [norm.input[i] for i in (0, 3, 4, 2, 2)]
    norm.attr.clear()
    norm.attr["variance_epsilon"].f, norm.attr["scale_after_normalization"].b = 0.01, False
    actual = run_onnx(load(graph_def, outputs=outputs), {"x0": IMAGE})
    assert_same(actual, run_tensorflow(graph, {"x0": IMAGE}, outputs))


def _plain_batch_norm(x):
    given = STATISTICS | {"scale": np.ones(6, np.float32)}
    return tf.raw_ops.FusedBatchNorm(x=x, **given, epsilon=0.01, is_training=False, name="norm")[0]


def test_every_lowering_has_a_case():
    traced = {op.type for case in CASES.values() for op in trace(case.function, case.arrays)[0].get_operations()}
    elsewhere = {"TopK", "BatchNormWithGlobalNormalization", "dropout", "masked", "atrous padding", "predicate"}
    # Those of variables and branches are run by test_forms.py and test_training.py.
    stateful = {"Variable", "ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "RefIdentity"}
    branching = {"Switch", "RefSwitch", "Merge", "RefMerge", "PlaceholderWithDefault"}
    # Those of lists, tables and cuDNN are run by test_control_flow.py and test_recurrent_loops.py.
    traced |= {op for op in lowers if op.startswith(("TensorArray", "LookupTable", "table", "Cudnn"))}
    traced |= {op for op in lowers if "TensorList" in op}
    traced |= {f"complex {op}" for op in traced}
    assert lowers.keys() - traced - KINDS["random"] == elsewhere | stateful | branching


@pytest.mark.parametrize(
    "op", sorted(op for op in lowers if op_def_registry.get(op) and op not in {"Variable", *KINDS["random"]})
)
def test_the_signature_is_that_of_tensorflow(op):
    """Exporters strip attributes that have their default, so a wrong default would be a wrong model."""
    definition, lowering = op_def_registry.get(op), lowers[op]
    if len(definition.output_arg) > 1:
        assert FACTS["results"][op] == [result.name for result in definition.output_arg]
    for attribute in definition.attr:
        if attribute.name not in lowering.keywords:
            assert attribute.name in {*lowering.ignores, *FACTS["redundant_attributes"]}
        elif attribute.HasField("default_value"):
            node = MESSAGES["NodeDef"]()
            node.attr["it"].ParseFromString(attribute.default_value.SerializeToString())
            wanted, ours = Attributes(node, None)["it"], lowering.signature.parameters[attribute.name].default
            if attribute.name == "dilations":
                assert (set(wanted), ours) == ({1}, ())
            else:
                assert ours == (pytest.approx(wanted) if isinstance(wanted, float) else wanted), attribute.name


REFUSED = {
    "span the batch or the channels": lambda x: tf.nn.max_pool2d(x, [2, 1, 1, 1], [2, 1, 1, 1], "VALID"),
    "must be constant": lambda x: tf.reduce_sum(x, tf.argmax(x[0, 0, 0, :3])),
    "no tensor of real numbers": lambda x: tf.cast(x, tf.complex64),
    "ONNX rounds where this truncates": lambda x: tf.raw_ops.Cast(x=x, DstT=tf.float16, Truncate=True),
    r"Lgamma \('Lgamma'\): not supported\n  Digamma": lambda x: tf.math.digamma(tf.math.lgamma(x)),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_exact_is_refused(reason):
    with pytest.raises(UnsupportedError, match=reason):
        load(trace(REFUSED[reason], [IMAGE])[0])


def fused(x, **settings):
    return tf.raw_ops.FusedPadConv2D(input=x, mode="REFLECT", **FUSED | settings)


def test_a_fused_convolution_takes_one_image():
    """TensorFlow's kernel gives every image of a batch the result of the first."""
    graph, _ = trace(fused, [IMAGE], open_axes=[0])
    first, second = run_tensorflow(graph, {"x0": IMAGE}, ["y0"])["y0"]
    np.testing.assert_allclose(first, second, atol=1e-4)
    assert load(graph).signature.inputs[0].dims[0] == 1
    with pytest.raises(UnsupportedError, match="unless the batch is 1"):
        load(trace(fused, [IMAGE])[0])


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_fused_convolution_with_a_long_stride(padding):
    for width in (5, 6, 7):
        check(partial(fused, strides=[1, 3, 3, 1], padding=padding), IMAGE[:1, :width, :width])
    with pytest.raises(UnsupportedError, match="misplaces its windows"):
        load(trace(partial(fused, strides=[1, 5, 5, 1], padding=padding), [IMAGE[:1]])[0])


def test_a_float64_network_loads():
    def network(x):
        y = tf.nn.avg_pool2d(tf.nn.gelu(tf.nn.conv2d(x, np.float64(KERNEL), 1, "SAME")), 2, 2, "SAME")
        return tf.reduce_mean(y, [1, 2]), tf.reduce_max(y, [1, 2], keepdims=True)

    assert "float32" in check(network, np.float64(IMAGE)).notes[0]


def test_quantizing_by_axis_is_quantizing_each_slice():
    """TensorFlow's own kernel no longer takes the ranges that its older releases wrote."""
    lows, highs = [-1.0, -2.0], [4.0, 1.0]
    rounding = partial(tf.raw_ops.QuantizeAndDequantizeV2, range_given=True)
    whole, _ = trace(lambda x: rounding(input=x, input_min=lows, input_max=highs, axis=0), [IMAGE])
    apart, _ = trace(
        lambda x: tf.stack([rounding(input=x[i], input_min=lows[i], input_max=highs[i]) for i in (0, 1)]), [IMAGE]
    )
    assert_same(run_onnx(load(whole), {"x0": IMAGE}), run_tensorflow(apart, {"x0": IMAGE}, ["y0"]))
