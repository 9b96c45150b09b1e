import json

import numpy as np
import pytest

from modelport import InputError, UnverifiedError, convert, record, verify
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.models import CAFFE, save_convnet

VECTOR = "(float[N,8] x) => (float[N,8] y)"


def test_a_record_stands_in_for_its_source(cli, tmp_path):
    source, path = save_convnet(tmp_path / "source.onnx"), tmp_path / "record.npz"
    assert cli("record", source, "-o", path).code == 0
    with np.load(path) as stored:
        assert_close(stored["out/features"], run_onnx(source, {"image": stored["in/image"]})["features"])
    source.unlink()
    assert cli("verify", save_convnet(tmp_path / "right.onnx"), "--expect", path).code == 0
    outcome = cli("verify", save_convnet(tmp_path / "wrong.onnx", flipped=True), "--expect", path, "--json")
    assert outcome.code == 1 and json.loads(outcome.out)["parity"]["outputs"][0]["error"] > 0.1


@pytest.mark.parametrize("name", ["m.onnx", "m.caffemodel"])
def test_converted_files_match_the_record_of_their_source(tmp_path, name):
    record(CAFFE, path := tmp_path / "record.npz", scale=0.5)
    assert verify(convert(CAFFE, tmp_path / name, scale=0.5, verify=False).written, expect=path).ok
    assert verify(CAFFE, expect=path, scale=0.5).ok and not verify(CAFFE, expect=path).ok


def test_the_same_source_gives_the_same_bytes(model, tmp_path):
    source, paths = model(VECTOR, "y = Relu(x)"), [tmp_path / "a.npz", tmp_path / "b.npz"]
    for path in paths:
        record(source, path)
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_the_users_data_comes_first_and_made_up_cases_still_count(model, tmp_path):
    data = np.abs(noise(3, 8)) / 10
    record(model(VECTOR, "y = Clip(x, zero, six)", zero=0.0, six=6.0), path := tmp_path / "record.npz", data=data)
    assert np.array_equal(np.load(path)["in/x"], data)
    assert not verify(model(VECTOR, "y = Relu(x)"), expect=path).ok


def test_a_record_keeps_what_a_saturated_softmax_hides(model, tmp_path):
    right, wrong = (
        model(VECTOR, "t = Tanh(x) logits = Gemm(t, w, b) y = Softmax(logits)", w=w, b=np.eye(8)[0] * 1e4)
        for w in (noise(8, 8), noise(8, 8).T)
    )
    record(right, path := tmp_path / "record.npz")
    assert verify(right, expect=path).ok and not verify(wrong, expect=path).ok


def test_cases_on_which_rounding_matters_are_left_out(model, tmp_path):
    source = model(VECTOR, "t = Div(x, k) y = Sin(t)", k=0.3)
    assert "0..255" not in record(source, path := tmp_path / "record.npz").facts["cases"]
    assert verify(model(VECTOR, "t = Mul(x, k) y = Sin(t)", k=1 / 0.3), expect=path).ok


def test_the_first_format_of_record_stays_readable(model, tmp_path):
    """Spelled out here, so that a change to the writer cannot change it unnoticed."""
    x = noise(2, 8)
    arrays = {"version": 1, "reference": "Caffe", "in/x": x, "out/y": np.abs(x), "label": "first", "added/later": 0}
    arrays |= {"case1/in/x": -x, "case1/out/y": np.abs(x), "case1/label": "second"}
    np.savez(path := tmp_path / "record.npz", **arrays)
    verdict = verify(model(VECTOR, "y = Abs(x)"), expect=path).parity
    assert (verdict.passed, verdict.inputs) == (True, ["first", "second"])
    np.savez(path, **arrays | {"version": 2})
    with pytest.raises(InputError, match="newer release"):
        verify(model(VECTOR, "y = Abs(x)"), expect=path)


def test_a_batch_is_split_for_a_target_that_takes_one_example(model, tmp_path):
    x, target = noise(3, 8), model("(float[1,8] x) => (float[1,8] y)", "y = Neg(x)")
    np.savez(path := tmp_path / "record.npz", **{"in/x": x, "out/y": -x})
    assert verify(target, expect=path).ok
    np.savez(path, **{"in/x": x, "out/y": -x * [[1], [1], [2]]})
    assert not verify(target, expect=path).ok


@pytest.mark.parametrize(
    ("arrays", "error", "words"),
    [
        ({"in/x": noise(2, 8)}, InputError, "needs arrays named"),
        ({"x": noise(2, 8), "y": noise(2, 8)}, InputError, "needs arrays named"),
        ({"in/x": -np.ones((2, 8)), "out/y": np.zeros((2, 8))}, UnverifiedError, "constant or empty"),
        ({"in/x": noise(2, 7), "out/y": noise(2, 7)}, UnverifiedError, "No recorded input fits"),
    ],
)
def test_records_that_prove_nothing(model, tmp_path, arrays, error, words):
    np.savez(path := tmp_path / "record.npz", **arrays)
    with pytest.raises(error, match=words):
        verify(model(VECTOR, "y = Relu(x)"), expect=path)


def test_a_constant_source_leaves_no_record(model, tmp_path):
    with pytest.raises(UnverifiedError, match="would prove nothing"):
        record(model(VECTOR, "y = Sub(x, x)"), tmp_path / "record.npz")
    assert not (tmp_path / "record.npz").exists()


def test_one_varying_output_does_not_vouch_for_a_constant_one(model, tmp_path):
    source = model("(float[N,8] x) => (float[N,8] y, float[N,8] z)", "y = Neg(x) z = Sub(x, x)")
    record(source, tmp_path / "record.npz")
    with pytest.raises(UnverifiedError, match="'z' is constant"):
        verify(source, expect=tmp_path / "record.npz")


def test_a_record_reaches_both_sides_of_a_limit(model, tmp_path):
    limited = model(VECTOR, "y = Min(x, top)", top=3000.0)
    record(limited, path := tmp_path / "record.npz")
    assert verify(limited, expect=path).ok
    assert not verify(model(VECTOR, "y = Identity(x)"), expect=path).ok
