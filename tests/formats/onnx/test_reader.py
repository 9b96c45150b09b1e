"""ONNX to ONNX keeps what ONNX Runtime computes for the source file, whatever its opset."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import modelport
from modelport import InputError, UnsupportedError
from tests.formats.caffe.writer.nets import written_layers
from tests.support.graphs import assert_close, noise, run_onnx

X = noise(2, 4, 5, 6)


def save(folder, opset, body, inputs="float[N,4,5,6] x", outputs="float[] y", **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {opset}]> g ({inputs}) => ({outputs}) {{ {body} }}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx"


def converted(source, **options):
    modelport.convert(source, source.with_name("out.onnx"), verify=False, **options)
    return source.with_name("out.onnx")


def ops(path):
    return [node.op_type for node in onnx.load(path).graph.node]


SPELLINGS = [
    (9, "y = Clip<min=-1.0>(x)"),
    (9, "y = Pad<pads=[0,0,1,2,0,0,0,1], value=3.0>(x)"),
    (9, "y = Slice<starts=[1,-3], ends=[3,99], axes=[1,3]>(x)"),
    (7, "y = ImageScaler<scale=0.5, bias=[1.0,2.0,3.0,4.0]>(x)"),
    (7, "y = Affine<alpha=2.0, beta=-1.0>(x)"),
    (7, "y = Crop<border=[1,2,0,1]>(x)"),
    (7, "y = Crop<border=[1,2,0,0], scale=[2,3]>(x)"),
    (9, "a = Constant<value=int64[2]{0,1}>() b = Constant<value=int64[2]{1,-1}>() y = DynamicSlice(x, a, b)"),
    (9, "y, i = TopK<k=2, axis=1>(x)"),
    (9, "y, mask = Dropout<ratio=0.3>(x)"),
    (7, 'y = Upsample<scales=[1.0,1.0,2.0,3.0], mode="linear">(x)'),
    (9, "s = Constant<value=float[4]{1,1,1.5,2}>() y = Upsample(x, s)"),
    (10, "s = Constant<value=float[4]{1,1,0.6,0.7}>() y = Resize(x, s)"),
    (11, "e = Constant<value=float[0]{}>() s = Constant<value=int64[4]{2,4,7,9}>() y = Resize(x, e, e, s)"),
    (11, "y = Softmax(x)"),
    (11, "y = LogSoftmax<axis=2>(x)"),
    (11, "a, y = Split<axis=1, split=[1,3]>(x)"),
    (13, "a, y = Split<axis=3>(x)"),
    (11, "u = Unsqueeze<axes=[0,2]>(x) y = Squeeze<axes=[2]>(u)"),
    (11, "y = ReduceSum<axes=[1], keepdims=0>(x)"),
    (13, "y = ReduceMax(x)"),
    (13, "y = Softmax(x)"),
    (13, "n = Constant<value=int64[2]{3,2}>() y = ReverseSequence<batch_axis=0, time_axis=1>(x, n)"),
    (19, "y = AveragePool<kernel_shape=[2,2], dilations=[1,1]>(x)"),
    (20, "y = Gelu(x)"),
    (20, 'y = Gelu<approximate="tanh">(x)'),
    (21, "g = Constant<value=float[4]{1,2,3,4}>() y = GroupNormalization<num_groups=2>(x, g, g)"),
    (13, "y = MeanVarianceNormalization(x)"),
    (23, "g = Constant<value=float[6]{1,2,3,4,5,6}>() y = RMSNormalization(x, g)"),
    (21, "y = Cast<to=6, saturate=1>(x)"),
]


@pytest.mark.parametrize(("opset", "body"), SPELLINGS)
def test_each_opsets_spelling(tmp_path, opset, body):
    source = save(tmp_path, opset, body, outputs="int32[] y" if "Cast" in body else "float[] y")
    assert_close(run_onnx(converted(source), {"x": X}), run_onnx(source, {"x": X}))


@settings(max_examples=150)
@given(st.data(), st.sampled_from(["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "]))
def test_pooling_that_rounds_up(tmp_path, data, pool):
    kernel, strides = (data.draw(st.lists(st.integers(1, 4), min_size=2, max_size=2)) for _ in range(2))
    pads = [data.draw(st.integers(0, size - 1)) for size in kernel * 2]
    source = save(tmp_path, 22, f"y = {pool}ceil_mode=1, kernel_shape={kernel}, strides={strides}, pads={pads}>(x)")
    wanted = run_onnx(source, {"x": X})
    assert_close(run_onnx(converted(source), {"x": X}), wanted)
    assert modelport.inspect(source).outputs[0].shape[1:] == list(wanted["y"].shape[1:])


def test_a_real_signal_without_its_last_axis(tmp_path):
    x, window = noise(2, 40), np.hanning(8).astype(np.float32)
    source = save(tmp_path, 17, "y = STFT(x, step, window)", "float[N,T] x", step=np.int64(4), window=window)
    spectrum = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 8, 1)[:, ::4] * window)
    assert_close(run_onnx(converted(source), {"x": x})["y"], np.stack([spectrum.real, spectrum.imag], -1))


def test_parity_runs_a_resize_to_computed_sizes(tmp_path):
    body = """s = Shape<start=2, end=3>(x) h = Squeeze(s) half = Div(h, two) side = Reshape(half, flat)
        sides = Concat<axis=0>(side, side) sizes = Concat<axis=0>(first, sides) y = Resize(table, , , sizes)"""
    weights = {"two": np.int64(2), "flat": [-1], "first": [1, 2], "table": noise(1, 2, 3, 3)}
    source = save(tmp_path, 18, f"{body} m = ReduceMean(x) z = Add(y, m)", "float[N,3,H,W] x", "float[] z", **weights)
    assert modelport.convert(source, tmp_path / "out.onnx").parity.passed


def test_a_model_that_draws_random_numbers_is_verified_and_stays_random(tmp_path):
    body = (
        "a = RandomNormalLike(x) b = RandomNormalLike(x) u = RandomUniform<shape=[6]>() d = Sub(a, b) y = Sum(x, d, u)"
    )
    source, target = save(tmp_path, 15, body), tmp_path / "out.onnx"
    assert modelport.convert(source, target).parity.passed
    assert [each for node in onnx.load(target).graph.node for each in node.attribute if each.name == "seed"] == []
    save(tmp_path, 15, body.replace("Sub(a, b)", "Sub(a, a)"))
    assert not modelport.verify(source, target).ok


def test_padding_that_no_window_reaches_is_dropped(tmp_path):
    pool = "y = AveragePool<kernel_shape=[2,2], strides=[3,3], pads=[0,1,2,2]>(x)"
    padded = np.pad(X, [(0, 0), (0, 0), (0, 2), (1, 2)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 2), axis=(2, 3))[:, :, ::3, ::3]
    assert_close(run_onnx(converted(save(tmp_path, 9, pool)), {"x": X})["y"], np.nanmean(windows, axis=(4, 5)))
    with pytest.raises(UnsupportedError, match="as large as its kernel"):
        converted(save(tmp_path, 9, pool, "float[N,4,H,W] x"))


def test_batch_norm_with_statistics_for_each_cell(tmp_path):
    source = save(tmp_path, 7, "y = BatchNormalization<spatial=0>(x, k, k, k, v)", k=X[0], v=np.exp(X[1]))
    assert_close(run_onnx(converted(source), {"x": X}), run_onnx(source, {"x": X}))


def test_a_branch_on_the_batch_size_is_decided_for_caffe(tmp_path):
    body = """s = Shape(x)  n = Gather(s, zero)  single = Equal(n, one)
        t = If(single) <then_branch = a () => (float[] r) { r = Squeeze<axes=[0]>(x) },
                        else_branch = b () => (float[] r) { r = Identity(x) }>
        y = Relu(t)"""
    source = save(tmp_path, 11, body, zero=np.int64(0), one=np.int64(1))
    modelport.convert(source, tmp_path / "net.caffemodel")
    assert [layer.type for layer in written_layers(tmp_path / "net.prototxt")] == ["Input", "Reshape", "ReLU"]


def test_a_reduction_of_a_later_opset_is_refused(tmp_path):
    source = save(tmp_path, 22, 'y = ScatterND<reduction="mean">(x, first, new)', first=np.int64([[0]]), new=X[:1])
    with pytest.raises(UnsupportedError, match="no reduction mean"):
        converted(source)


def test_a_file_too_old_to_run_is_upgraded(tmp_path):
    body = """r = Relu<consumed_inputs=[0]>(x)  a = Add<broadcast=1, axis=1>(r, b)  n = Neg(a)  p = PRelu(n, b)
              y = Reshape<shape=[2,120]>(p)"""
    bias = noise(4)
    source = save(tmp_path, 1, body, b=bias)
    negated = -(np.maximum(X, 0) + bias[:, None, None])
    wanted = np.where(negated > 0, negated, negated * bias[:, None, None]).reshape(2, 120)
    assert_close(run_onnx(converted(source), {"x": X})["y"], wanted)
    assert "upgraded" in modelport.inspect(source).notes[0]


LOOP = """
    t = Transpose<perm=[0,2,3,1]>(x)  n = Constant<value=int64{3}>()  go = Constant<value=bool{1}>()
    y, sums = Loop(n, go, t) <body = step (int64 i, bool c, float[] s) => (bool again, float[] longer, float[] sum) {
        again = Identity(c)  scaled = Mul(t, k)  longer = Concat<axis=1>(s, scaled)  sum = ReduceMean<axes=[1,2]>(s)
    }>"""
BRANCH = """
    m = ReduceMean<keepdims=0>(x)  zero = Constant<value=float{0}>()  c = Greater(m, zero)  sums = Neg(x)
    y = If(c) <then_branch = a () => (float[] r) { r = Softmax(x) },
               else_branch = b () => (float[] r) { r = Mul(x, m) }>"""
SCAN = """
    first = ReduceSum<axes=[1], keepdims=0>(x)
    y, sums = Scan(first, x) <num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[-1],
        body = step (float[] s, float[] row) => (float[] next, float[] seen) { next = Add(s, row)  seen = Tanh(s) }>"""


@pytest.mark.parametrize("body", [LOOP, BRANCH, SCAN], ids=["Loop", "If", "Scan"])
def test_bodies_read_the_values_around_them(tmp_path, body):
    source = save(tmp_path, 11, body, outputs="float[] y, float[] sums", k=noise(4))
    for x in (X + 1, X[:1] - 1):
        assert_close(run_onnx(converted(source), {"x": x}), run_onnx(source, {"x": x}))


def test_a_pinned_flag_leaves_only_its_branch(tmp_path):
    body = """y = If(c) <then_branch = a () => (float[] r) { r = Frob(x) },
                         else_branch = b () => (float[] r) { r = Neg(x) }>"""
    assert ops(converted(save(tmp_path, 13, body, "float[2] x, bool c"), set={"c": False})) == ["Neg"]


def test_shape_arithmetic_becomes_a_constant(tmp_path):
    body = (
        "s = Shape(x)  n = Gather(s, zero)  u = Unsqueeze<axes=[0]>(n)  t = Concat<axis=0>(u, rest)  y = Reshape(x, t)"
    )
    source = save(tmp_path, 11, body, zero=np.int64(0), rest=np.int64([-1]))
    assert ops(converted(source)) == ["Reshape"]
    assert modelport.inspect(source).outputs[0].shape == [-1, 120]


def test_cutting_at_inner_tensors_drops_what_is_not_supported(tmp_path):
    source = save(tmp_path, 13, "a = Relu(x)  b = Neg(a)  y = Frob(b)")
    assert_close(run_onnx(converted(source, inputs="a", outputs="b:0"), {"a": X})["b"], -X)


def test_every_unsupported_op_and_attribute_is_listed(tmp_path):
    with pytest.raises(UnsupportedError, match=r"(?s)source\.onnx.*Frob.*Relu.*unknown attribute tilt.*Nicate"):
        converted(save(tmp_path, 13, "a = Frob(x)  b = Relu<tilt=1>(a)  y = Nicate(b)"))


def test_a_misspelt_tensor_gets_near_names(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'features'"):
        converted(save(tmp_path, 13, "features = Relu(x)  y = Neg(features)"), outputs="featurs")


def test_a_cycle_is_refused(tmp_path):
    with pytest.raises(InputError, match="cycle"):
        converted(save(tmp_path, 13, "a = Add(x, y)  y = Relu(a)"))


@pytest.mark.parametrize("location", ["weights.bin", "../weights.bin"])
def test_external_data_must_lie_in_the_models_folder(tmp_path, location):
    (folder := tmp_path / "model").mkdir()
    weight = noise(6, 300)
    model = onnx.load(source := save(folder, 13, "y = MatMul(x, w)", w=weight))
    (folder / location).write_bytes(weight.tobytes())
    model.graph.initializer[0].ClearField("raw_data")
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value=location)
    source.write_bytes(model.SerializeToString())
    if location.startswith(".."):
        with pytest.raises(InputError, match="outside the model's folder"):
            converted(source)
    else:
        assert_close(run_onnx(converted(source), {"x": X})["y"], X @ weight)


def test_a_model_too_large_for_one_message_gets_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr("modelport.formats.onnx.writer.MAX_MESSAGE_BYTES", 5000)
    source = save(tmp_path, 13, "a = MatMul(x, v)  y = MatMul(a, w)", v=noise(6, 301), w=noise(301, 77))
    result = converted(source)
    assert result.stat().st_size < 5000 < result.with_name("out.onnx.data").stat().st_size
    assert_close(run_onnx(result, {"x": X}), run_onnx(source, {"x": X}))


@pytest.mark.parametrize(("producer", "inputs"), [("other", ["x"]), ("modelport", ["x", "like"])])
def test_an_unread_input_is_dropped_unless_modelport_kept_it(tmp_path, producer, inputs):
    model = onnx.load(source := save(tmp_path, 13, "y = Neg(x)", "float[2] x, float[3] like"))
    model.producer_name = producer
    onnx.save(model, source)
    assert [value.name for value in onnx.load(converted(source)).graph.input] == inputs
