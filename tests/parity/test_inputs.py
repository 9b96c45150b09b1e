"""Made-up inputs must suit whatever a model does with them."""

import numpy as np
import pytest
from PIL import Image

from modelport import InputError, UnverifiedError, verify
from modelport.core.options import Options
from modelport.data import datasets
from modelport.formats.registry import identify
from modelport.parity.inputs import user_data
from modelport.parity.inputs.generator import made_up_inputs
from modelport.parity.models.opening import open_source
from modelport.pipeline.preparation import signature_of
from tests.support import caffe
from tests.support.graphs import noise


def inputs_for(*paths):
    source = identify(paths)
    signature = signature_of(source, Options())
    return made_up_inputs(open_source(source, signature, Options()), signature)


def test_they_are_the_same_every_time(model):
    path = model("(float[N,8] x) => (float[N,8] y)", "y = Relu(x)")
    first, second = inputs_for(path), inputs_for(path)
    assert len(first) == 4 and all(np.array_equal(a["x"], b["x"]) for a, b in zip(first, second, strict=True))


def test_other_sizes_are_tried_until_the_source_takes_one(model):
    path = model("(float[N,1,H,W] x) => (float[N,2] y)", "f = Flatten(x) y = MatMul(f, w)", w=noise(28 * 28, 2))
    assert [case["x"].shape for case in inputs_for(path)] == [(2, 1, 28, 28), *[(1, 1, 28, 28)] * 3]


def test_two_sizes_are_found_for_a_net_that_needs_multiples(model):
    body = "p = MaxPool<kernel_shape=[16,16], strides=[16,16]>(x) u = Resize(p, , scales) y = Add(x, u)"
    path = model("(float[N,3,H,W] x) => (float[N,3,H,W] y)", body, scales=[1.0, 1, 16, 16])
    assert {case["x"].shape[2:] for case in inputs_for(path)} == {(96, 128), (128, 160)}


def test_open_channels_are_found(model):
    path = model("(float[N,C,H,W] x) => (float[N,2,H,W] y)", "y = Conv(x, w)", w=noise(2, 1, 1, 1))
    assert inputs_for(path)[0]["x"].shape == (2, 1, 96, 128)


def test_a_size_that_cannot_be_guessed_asks_for_help(model):
    path = model("(float[N,K] x) => (float[N,2] y)", "r = Relu(x) y = MatMul(r, w)", w=noise(777, 2))
    with pytest.raises(UnverifiedError, match=r"rejects made-up inputs.*--data.*--inputs"):
        verify(path, path)
    assert verify(path, path, inputs="x[-1,777]").ok
    assert "zeros [3, 777]" in verify(path, path, data=noise(3, 777)).parity.inputs


def test_each_table_gets_indices_of_its_own_range(model):
    signature = "(int64[N,T] words, int32[N,T] kinds) => (float[N,T,1] y)"
    body = "a = Gather(big, words) b = Gather(small, kinds) y = Add(a, b)"
    case = inputs_for(model(signature, body, big=noise(1500, 1), small=noise(2, 1)))[0]
    assert case["words"].min() >= 0 and 500 < case["words"].max() < 1500
    assert case["kinds"].dtype == np.int32 and set(case["kinds"].flat) == {0, 1}


def test_indices_may_be_floats(model):
    path = model("(float[N,9] x) => (float[N,9,2] y)", "i = Cast<to=7>(x) y = Gather(table, i)", table=noise(12, 2))
    values = np.concatenate([case["x"] for case in inputs_for(path)])
    assert set(values.flat) == set(range(12))


def test_integers_for_arithmetic_have_both_signs_and_no_zero(model):
    values = inputs_for(model("(int32[N,20] x) => (int32[N,20] y)", "y = Div(k, x)", k=np.int32(100)))[0]["x"]
    assert values.min() < 0 < values.max() and values.all()


def test_bytes_fill_their_range(model):
    pixels = inputs_for(model("(uint8[1,8,8,3] x) => (float[1,8,8,3] y)", "y = Cast<to=1>(x)"))[0]["x"]
    assert (pixels.dtype, pixels.min(), pixels.max()) == (np.uint8, 0, 255)


def test_regions_lie_inside_the_image(model):
    signature = "(float[1,2,20,30] x, float[R,5] rois) => (float[R,2,2,2] y)"
    for case in inputs_for(model(signature, "y = MaxRoiPool<pooled_shape=[2,2]>(x, rois)")):
        image, left, top, right, bottom = case["rois"].T
        assert (image == 0).all() and (left >= 0).all() and (top >= 0).all()
        assert (left <= right).all() and (right < 30).all() and (top <= bottom).all() and (bottom < 20).all()


def test_a_setting_beside_the_real_input_stays_sane(model):
    path = model("(float[N,8] x, float factor) => (float[N,8] y)", "y = Mul(x, factor)")
    assert all(0 < case["factor"] < 1 for case in inputs_for(path))


@pytest.mark.parametrize(
    ("ending", "is_setting"),
    [("n = Cast<to=7>(a) r = Range(zero, n, one) y = Gather(x, r)", True), ("y = Mul(x, a)", False)],
)
def test_a_list_of_factors_stays_sane_if_a_size_follows_from_it(model, ending, is_setting):
    body = f"pace = Gather(scales, one) a = Exp(pace) {ending}"
    path = model("(float[8] x, float[3] scales) => (float[N] y)", body, zero=np.int64(0), one=np.int64(1))
    assert all(0.5 <= case["scales"][1] <= 0.8 for case in inputs_for(path)) == is_setting


def test_inputs_too_large_to_make_up_are_refused(model):
    path = model("(float[1000,1000,1000] x) => (float[1000,1000,1000] y)", "y = Relu(x)")
    with pytest.raises(UnverifiedError, match="too large"):
        verify(path, path)


def test_data_that_the_source_rejects_is_bad_input(model):
    path = model("(int64[N] x) => (float[N] y)", "y = Gather(table, x)", table=noise(4))
    with pytest.raises(InputError, match="the source does not run on these inputs"):
        verify(path, path, data=np.array([9]))


def test_only_the_images_that_are_used_are_decoded(model, tmp_path, monkeypatch):
    (folder := tmp_path / "pictures").mkdir()
    for number in range(40):
        Image.fromarray(np.full((8 + number, 8, 3), number, np.uint8)).save(folder / f"{number:02}.png")
    decoded, read_image = set(), datasets.read_image
    monkeypatch.setattr(datasets, "read_image", lambda path, *more: decoded.add(path) or read_image(path, *more))
    monkeypatch.setattr(user_data, "_MOST_DATA_RUNS", 3)
    path = model("(float[N,3,H,W] x) => (float[N,3,H,W] y)", "y = Relu(x)")
    assert "3 of 40 examples" in verify(path, path, data=folder).parity.inputs[0]
    assert len(decoded) == 3


def test_a_python_proposal_layer_gets_the_size_of_the_image(tmp_path):
    code = 'python_param { module: "rpn.proposal_layer" layer: "ProposalLayer" }'
    text = caffe.inputs(image=(1, 3, 32, 48), info=(1, 3))
    for name, count in (("scores", 18), ("deltas", 36)):
        settings = f"convolution_param {{ num_output: {count} kernel_size: 16 stride: 16 }}"
        text += caffe.layer("Convolution", "image", name, settings)
    files = caffe.write_net(tmp_path, text + caffe.layer("Python", "scores deltas info", "rois", code))
    assert inputs_for(*files)[0]["info"].tolist() == [[32, 48, 1]]


def test_masks_lengths_and_image_sizes_are_known_by_their_readers(model):
    body = "o = Sub(one, b) p = Mul(o, big) y = Add(a, p)"
    case = inputs_for(model("(float[N,T] a, float[N,T] b) => (float[N,T] y)", body, one=1.0, big=-1e4))[0]
    assert set(case["b"].flat) == {0, 1} and len(set(case["a"].flat)) == 24

    body = "y = ReverseSequence<batch_axis=0, time_axis=1>(a, b)"
    cases = inputs_for(model("(float[6,40,2] a, int64[6] b) => (float[6,40,2] y)", body))
    assert all(case["b"].min() >= 1 and 20 < case["b"].max() <= 40 for case in cases)

    body = "width = Gather<axis=1>(b, one) y = Min(a, width)"
    case = inputs_for(model("(float[1,2,20,30] a, float[1,3] b) => (float[1,2,20,30] y)", body, one=1))[0]
    assert case["b"].tolist() == [[20, 30, 1]]
