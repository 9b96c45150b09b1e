"""Loops and branches become Python's own, and compute what ONNX Runtime does."""

import numpy as np
import onnx
import pytest

import modelport
from tests.formats.pytorch.writing import assert_ruff_accepts, run
from tests.support.graphs import assert_close, noise, run_onnx

HEAD = '<ir_version: 8, opset_import: ["" : 18]>'
GRAPHS = {
    "swapped_states": """
        main (float[N,2] x, int64 n) => (float[N,2] a, float[N,2] b, float[T,N,2] steps) {
            other = Neg(x)
            a, b, steps = Loop(n, "", x, other) <body = step (int64 i, bool go, float[N,2] p, float[N,2] q)
                => (bool on, float[N,2] p2, float[N,2] q2, float[N,2] each) {
                on = Identity(go)
                number = Cast<to = 1>(i)
                p2 = Add(q, number)
                q2 = Identity(p)
                each = Relu(p2)
            }>
        }""",
    "until_large": """
        main (float[N,2] x, int64 n) => (float[N,2] y) <float limit = {50}, int64 zero = {0}> {
            start = Greater(n, zero)
            y = Loop("", start, x) <body = step (int64 i, bool go, float[N,2] p) => (bool on, float[N,2] p2) {
                p2 = Add(p, p)
                size = ReduceL1<keepdims = 0>(p2)
                on = Less(size, limit)
            }>
        }""",
    "branch_in_a_loop": """
        main (float[N,2] x, int64 n) => (float[N,2] y)
            <float[2,2] w = {1, -2, 0.5, 1}, int64 two = {2}, float limit = {90}, bool yes = {1}> {
            y = Loop(n, yes, x) <body = step (int64 i, bool go, float[N,2] p) => (bool on, float[N,2] p2) {
                is_early = Less(i, two)
                p2 = If(is_early) <
                    then_branch = early () => (float[N,2] r) { r = MatMul(p, w) },
                    else_branch = late () => (float[N,2] s) { s = Sub(p, x) }>
                size = ReduceL1<keepdims = 0>(p2)
                on = Less(size, limit)
            }>
        }""",
    "scan_backward": """
        main (float[N,2] x, int64 n) => (float[2] last, float[2,N] sums) <float[2] first = {1, 2}> {
            last, sums = Scan(first, x) <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
                scan_output_directions = [1], body = step (float[2] h, float[2] item) => (float[2] h2, float[2] each) {
                h2 = Add(h, item)
                each = Tanh(h2)
            }>
        }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_it_computes_what_onnx_runtime_does(name, tmp_path):
    source, output = tmp_path / "model.onnx", tmp_path / "model.py"
    onnx.save(onnx.parser.parse_model(HEAD + GRAPHS[name]), source)
    modelport.convert(source, output, verify=False)
    for count in (1, 5, 0):
        feeds = {"x": noise(count + 1, 2), "n": np.array(count)}
        actual, expected = run(output, feeds), run_onnx(source, feeds)
        assert actual.keys() == expected.keys()
        for key, value in expected.items():
            if value.size:
                assert_close(actual[key], value)
            else:  # no step ran, so the other sizes are not defined
                assert len(actual[key]) == 0
    assert_ruff_accepts(output)
