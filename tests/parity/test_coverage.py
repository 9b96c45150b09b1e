"""Made-up inputs reach every weight and both sides of every threshold, or the verdict says what they missed."""

import numpy as np
import onnx
import pytest

from modelport import convert, verify
from modelport.parity.inputs import tables
from tests.support.graphs import noise


def spoiled(table, rows):
    copy = table.copy()
    copy[rows] = 0
    return copy


def lookup(signature, body, rows, lost, **more):
    table = noise(rows, 4)
    return signature, (body, {"t": table, **more}), (body, {"t": spoiled(table, lost), **more})


def changed(signature, body, key, right, wrong, **more):
    return signature, (body, {key: right, **more}), (body, {key: wrong, **more})


def added(signature, right, wrong, **weights):
    return signature, (right, weights), (wrong, weights)


IDS, SEQUENCE = "(int64[N,T] x) => (float[N,T,4] y)", "(float[N,T,4] x) => (float[N,T,4] y)"
ROWS, W = "(float[N,8] x) => (float[N,8] y)", noise(8, 8)
LENGTH = "s = Shape(x) n = Gather(s, one) "
BRANCH = """y = If(c) <then_branch = a () => (float[N,8] p) { p = MatMul(x, v) },
                       else_branch = b () => (float[N,8] q) { q = MatMul(x, w) }>"""
FAULTS = {
    "one row": lookup(IDS, "y = Gather(t, x)", 40000, 31337),
    "the last row": lookup(IDS, "y = Gather(t, x)", 777, -1),
    "the first row": lookup(IDS, "y = Gather(t, x)", 777, 0),
    "one row, at a fixed size": lookup("(int32[1,6] x) => (float[1,6,4] y)", "y = Gather(t, x)", 3000, 2111),
    "a row behind an offset": lookup(IDS, "i = Sub(x, k) y = Gather(t, i)", 500, 499, k=1000),
    "a row of the longer of two columns": lookup(
        "(int64[N,2] x) => (float[N,4] y)",
        "a = Gather<axis=1>(x, zero) b = Gather<axis=1>(x, one) e = Gather(t, a) f = Gather(u, b) y = Add(e, f)",
        900, 850, u=noise(5, 4), zero=0, one=1,
    ),
    "the last position": lookup(
        SEQUENCE, LENGTH + "r = Range(zero, n, one) p = Gather(t, r) y = Add(x, p)", 300, -1, zero=0, one=1
    ),
    "the last position, counted from 2": lookup(
        SEQUENCE, LENGTH + "m = Add(n, two) r = Range(two, m, one) p = Gather(t, r) y = Add(x, p)",
        130, -1, two=2, one=1,
    ),
    "another padding index": changed(
        IDS, "e = Gather(t, x) q = Equal(x, pad) m = Unsqueeze(q, two) y = Where(m, z, e)",
        "pad", 4321, 4322, t=noise(9000, 4), two=[2], z=0.0,
    ),
    "a strict comparison": added(
        ROWS, "c = Greater(x, k) y = Cast<to=1>(c)", "c = GreaterOrEqual(x, k) y = Cast<to=1>(c)", k=0.7
    ),
    "a lower limit, deep inside": added(ROWS, "y = MatMul(x, w)", "m = MatMul(x, w) y = Max(m, k)", w=W, k=-3e4),
    "a limit lost": added(ROWS, "m = MatMul(x, w) y = Clip(m, , k)", "y = MatMul(x, w)", w=W, k=65504.0),
    "a limit behind small weights": added(ROWS, "y = MatMul(x, w)", "m = MatMul(x, w) y = Min(m, k)", w=W / 1e4, k=6.0),
    "a limit on integers": added(
        "(int32[N,8] x) => (int32[N,8] y)", "y = Neg(x)", "m = Min(x, k) y = Neg(m)", k=np.int32(999)
    ),
    "a branch for large inputs": changed(
        ROWS, "m = ReduceMax<keepdims=0>(x) c = Greater(m, k) " + BRANCH, "v", -W, W.T, w=W, k=1e5
    ),
    "a branch for large batches": changed(
        ROWS, "s = Shape(x) n = Gather(s, zero) c = Greater(n, k) " + BRANCH, "v", -W, W.T, w=W, k=16, zero=0
    ),
    "a branch behind a switch": changed("(float[N,8] x, bool c) => (float[N,8] y)", BRANCH, "w", -W, W.T, v=W),
    "a sequence cut short": added(
        SEQUENCE, LENGTH + "f = Cast<to=1>(n) y = Div(x, f)", LENGTH + "m = Min(n, k) f = Cast<to=1>(m) y = Div(x, f)",
        one=1, k=200,
    ),
    "a squeeze of every axis": added(
        "(float[N,T,1] x) => (float[N,T] y)", "y = Squeeze(x, two)", "y = Squeeze(x)", two=[2]
    ),
}  # fmt: skip


def renamed(path, name):
    """Saves the model with `name` for its first input, and meaningless names for its inner tensors."""
    proto = onnx.load(path)
    graph = proto.graph
    names = {graph.input[0].name: name}
    names |= {old: f"mask_len_{n}" for n, node in enumerate(graph.node[:-1]) for old in node.output}

    def rename(nodes):
        for node in nodes:
            node.input[:], node.output[:] = ([names.get(x, x) for x in side] for side in (node.input, node.output))
            for attribute in node.attribute:
                rename(attribute.g.node)

    rename(graph.node)
    graph.input[0].name = name
    onnx.save(proto, path := path.with_name(f"{name}_{path.name}"))
    return path


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_reached_whatever_the_names(model, fault):
    signature, *sides = FAULTS[fault]
    right, wrong = (model(signature, body, **weights) for body, weights in sides)
    sound = verify(right, right).parity
    assert sound.passed and sound.coverage.covered >= 0.98 * sound.coverage.weights
    assert not verify(right, wrong).ok
    for name in ("calendar_size", "mask"):
        again = verify(renamed(right, name), renamed(right, name)).parity
        assert (again.passed, again.inputs, again.coverage.covered) == (True, sound.inputs, sound.coverage.covered)
        assert not verify(renamed(right, name), renamed(wrong, name)).ok


def test_a_wrong_row_is_found_though_the_whole_model_can_run_on_few(model, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_PRODUCTS", 16 * 50)
    signature, *sides = lookup(IDS, "e = Gather(t, x) y = MatMul(e, w)", 20000, 12345, w=noise(4, 4))
    right, wrong = (model(signature, body, **weights) for body, weights in sides)
    assert not verify(right, wrong).ok
    assert "covering 100% of 80,016 weights" in str(verify(right, right))


def test_a_table_that_two_inputs_share_may_be_wrong_for_one_of_them(model, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_PRODUCTS", 16 * 50)
    signature, table = "(int64[N,5] x, int64[N,5] z) => (float[N,5,4] y)", noise(20000, 4)
    body = "a = Gather(t, x) b = Gather({}, z) e = Add(a, b) y = MatMul(e, w)"
    right = model(signature, body.format("t"), t=table, w=noise(4, 4))
    assert "covering 100% of 80,016 weights" in str(verify(right, right))
    assert not verify(right, model(signature, body.format("u"), t=table, u=spoiled(table, 12345), w=noise(4, 4))).ok


def test_a_table_is_swept_in_a_target_whose_graph_cannot_be_read(model, monkeypatch, tmp_path):
    pytest.importorskip("torch")
    monkeypatch.setattr(tables, "_MOST_PRODUCTS", 16 * 50)
    body = "e = Gather(t, x) p = MatMul(e, w) s = Shape(z) y = Expand(p, s)"  # the trace must get past an Expand
    source = model("(int64[N,T] x, float[M,K,4] z) => (float[?,?,4] y)", body, t=noise(20000, 4), w=noise(4, 4))
    assert "covering 100% of 80,016 weights" in str(convert(source, tmp_path / "net.py"))
    assert "broadcast_shapes" in (tmp_path / "net.py").read_text()


def test_a_branch_that_no_input_takes_is_named(model):
    body = "t = Tanh(x) m = ReduceMax<keepdims=0>(t) c = Greater(m, k) " + BRANCH
    report = verify(path := model(ROWS, body, v=-W, w=W, k=2.0), path)
    assert (report.parity.coverage.covered, report.parity.coverage.weights) == (64, 128)
    assert "covering 50% of 128 weights" in str(report)
    assert report.parity.coverage.gaps == ["the branch of 'y' for a true condition", "values above 2 at 'c'"]


def test_positions_beyond_a_fixed_length_are_named(model):
    body = "c = Cast<to=7>(x) i = CumSum(c, one) y = Gather(t, i)"
    path = model("(bool[1,10] x) => (float[1,10,4] y)", body, t=noise(100, 4), one=1)
    coverage = verify(path, path).parity.coverage
    assert 0 < coverage.covered <= 44 and "weights in the table of 'y'" in coverage.gaps[0]


def test_a_model_that_stretches_its_input_gets_shorter_sequences(model):
    body = "n = Shape<start=1>(x) p = Slice(t, zero, n, one) a = Add(x, p) y = Tile(a, repeats)"
    path = model("(float[1,T] x) => (float[1,?] y)", body, t=noise(1, 512), zero=[0], one=[1], repeats=[1, 1 << 14])
    parity = verify(path, path).parity
    assert "long sequences [1, 64]" in parity.inputs and "448 of the 512 weights" in parity.coverage.gaps[0]


def test_a_batch_that_only_runs_at_one_is_declared_as_one(model, tmp_path):
    path = model("(float[N,2,4] x) => (float[?,8] y)", "r = Reshape(x, s) y = MatMul(r, w)", s=[1, 8], w=W)
    report = convert(path, output := tmp_path / "out.onnx")
    assert [size.dim_value for size in onnx.load(output).graph.input[0].type.tensor_type.shape.dim] == [1, 2, 4]
    assert report.inputs[0].shape == [1, 2, 4] and "only with a batch of 1" in str(report)


def test_a_caffe_embedding_is_covered_to_its_last_row(model, tmp_path):
    table = noise(700, 4)
    signature, body = "(float[N,3] x) => (float[N,3,4] y)", "i = Cast<to=7>(x) y = Gather(t, i)"
    convert(model(signature, body, t=table), weights := tmp_path / "net.caffemodel")
    net = [weights.with_suffix(".prototxt"), weights]
    assert "covering 100% of 2,800 weights" in str(convert(net, tmp_path / "back.onnx"))
    assert not verify(net, model(signature, body, t=spoiled(table, -1))).ok


def test_a_tensorflow_embedding_is_covered_with_its_padding(model, tmp_path):
    tf = pytest.importorskip("tensorflow")
    table, source = noise(900, 4), tmp_path / "net.pb"
    with tf.Graph().as_default() as graph:
        ids = tf.compat.v1.placeholder(tf.int32, [None, None], name="x")
        tf.multiply(tf.gather(table, ids), tf.cast(tf.not_equal(ids, 555), tf.float32)[..., None], name="y")
    source.write_bytes(graph.as_graph_def().SerializeToString())
    body = "e = Gather(t, x) q = Equal(x, pad) m = Unsqueeze(q, two) y = Where(m, z, e)"

    def passes(table, pad):
        signature = "(int32[N,T] x) => (float[N,T,4] y)"
        return verify(source, model(signature, body, t=table, pad=np.int32(pad), two=[2], z=0.0)).ok

    assert passes(table, 555) and not passes(table, 900) and not passes(spoiled(table, 899), 555)
