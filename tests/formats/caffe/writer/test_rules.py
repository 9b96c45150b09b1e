"""Each rule alone in ONNX Runtime; then all of them together, written and run in real Caffe."""

import numpy as np
import pytest

from modelport.formats.caffe.writer.legalize import (
    PATTERNS,
    STOCK_RULES,
    economy,
    legalize,
    rewrite_illegal,
    selection,
    substitutes,
)
from modelport.graph.rewriting import rewrite
from tests.formats.caffe.writer.cases import CASES, one
from tests.formats.caffe.writer.nets import feeds_for, layer_types
from tests.support.graphs import assert_close, build, run_onnx

RULES = {rule.function.__name__: rule for rule in (*PATTERNS, *STOCK_RULES, *selection.last)}
LATER = {rule.function.__name__ for rule in (*substitutes.rewrites, *economy.rewrites)}
LATER |= {"compute_constants", "share_filled_blobs"}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.rule or case.layers)


@each([case for case in CASES if case.rule in LATER])
def test_a_rule_for_legal_nodes_keeps_the_numbers(case):
    model = case.model()
    feeds = feeds_for(model)
    wanted = run_onnx(model, feeds)
    legalize(model)
    assert model.rewrites[case.rule]
    assert_close(run_onnx(model, feeds), wanted)


@each([case for case in CASES if case.rule and case.rule not in LATER])
def test_a_rule_alone_keeps_the_numbers(case):
    model, rule = case.model(), RULES[case.rule]
    feeds = feeds_for(model)
    wanted = run_onnx(model, feeds)
    (rewrite if rule in PATTERNS else rewrite_illegal)(model, [rule])
    assert model.rewrites[case.rule]
    assert_close(run_onnx(model, feeds), wanted)


@each([case for case in CASES if not case.rule])
def test_a_layer_is_not_rewritten(case):
    legalize(model := case.model())
    assert not model.rewrites


@each([case for case in CASES if case.layers])
def test_it_takes_no_more_layers_than_it_must(case):
    assert layer_types(case.model()) == case.layers


@each(CASES)
def test_real_caffe_agrees(case, real_caffe):
    real_caffe.assert_agrees(case.model())


def test_every_rule_has_a_case():
    assert RULES.keys() - {case.rule for case in CASES} == {"lrn_by_pooling"}  # ONNX Runtime cannot run what needs it


@pytest.mark.parametrize(("size", "shape"), [(4, (2, 6, 3, 3)), (3, (2, 6, 5))])
def test_lrn_that_the_layer_cannot_do(size, shape, real_caffe):
    model = build(one("LRN", size=size, alpha=0.3, beta=0.6, bias=2.0), x=shape)
    x = feeds_for(model)["x"]
    sums = [np.square(x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1]).sum(axis=1) for c in range(6)]
    assert_close(real_caffe.run(model, {"x": x})["y"], x / (2 + 0.3 / size * np.stack(sums, axis=1)) ** 0.6)


@pytest.mark.parametrize("function", [one("Clip", 0, 6), one("Clip", -0.1, 0.3), one("Min", 1e6), one("Max", -1e6)])
def test_clipping_is_exact_to_the_bit_at_any_magnitude(function, real_caffe):
    x = np.float32([1e-30, 1e-7, 0.2, 5.9999995, 6.0000005, 1e7 + 1, 3e9, 1e30])
    real_caffe.assert_agrees(build(function, x=(16,)), {"x": np.concatenate([x, -x])}, tolerance=0)


def test_a_long_average_does_not_drift(real_caffe):
    blobs = real_caffe.run(build(one("GlobalAveragePool"), x=(1, 1, 600, 500)), {"x": np.full((1, 1, 600, 500), 0.1)})
    assert_close(blobs["y"], np.full((1, 1, 1, 1), 0.1), tolerance=2e-5)


def test_a_flat_image_is_normalized_to_its_bias(real_caffe):
    model = build(one("InstanceNormalization", [1.0], [0.5]), x=(1, 1, 56, 40))
    assert_close(real_caffe.run(model, {"x": np.full((1, 1, 56, 40), 7.1)})["y"], np.full((1, 1, 56, 40), 0.5))


def test_padding_never_wins_a_maximum(real_caffe):
    model = build(one("MaxPool", kernel_shape=(2, 3), pads=(0, 2, 1, 0)), x=(1, 1, 4, 4))
    real_caffe.assert_agrees(model, {"x": -np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)}, tolerance=0)


@pytest.mark.parametrize(
    ("move", "shape"),
    [
        (one("Transpose", perm=(0, 2, 1, 3)), (2, 12, 23, 3)),
        (one("Transpose", perm=(0, 2, 1, 3)), (2, 13, 18, 3)),
        (one("Transpose", perm=(3, 0, 2, 1)), (2, 10, 9, 15)),
        (one("DepthToSpace", blocksize=2), (2, 12, 3, 5)),
        (one("DepthToSpace", blocksize=2, mode="CRD"), (2, 12, 3, 5)),
        (one("SpaceToDepth", blocksize=2), (2, 3, 4, 6)),
        (one("Gather", np.arange(20)[::-1], axis=1), (2, 20, 3)),
        (one("MaxPool", kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1)), (1, 2, 8, 8)),
    ],
)
def test_moving_an_exp_that_overflows_spoils_no_other_cell(move, shape, real_caffe):
    model = build(lambda op, x: move(op, op.Mul(op.Exp(x), 2)), x=shape)
    feeds = feeds_for(model)
    feeds["x"].flat[[7, -1]] = 100
    expected = run_onnx(model, feeds)["y"]
    assert np.isinf(expected).any()
    np.testing.assert_allclose(real_caffe.run(model, feeds)["y"], expected, rtol=1e-5)
