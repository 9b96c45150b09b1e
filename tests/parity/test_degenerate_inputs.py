"""On an input of zeros all scores tie and every variance is zero, so that correct runtimes part."""

import numpy as np

from modelport import convert, verify
from tests.support.graphs import noise


def test_ties_on_zeros_may_fall_either_way_in_a_selection(model):
    signature = "(float[1,300,300] x) => (int64[1,300,1] y)"
    source = model(signature, "top, y = TopK(x, one)", one=[1])
    last, least = (model(signature, f"y = {op}<axis=2, select_last_index=1>(x)") for op in ("ArgMax", "ArgMin"))
    verdict = verify(source, last).parity
    assert verdict.passed and any("zeros" in note and "not judged" in note for note in verdict.notes)
    assert not verify(source, least).ok


def test_an_instance_norm_over_a_large_constant_image_is_no_alarm(model, tmp_path):
    weights = {"w": noise(4, 1, 1, 1), "b": noise(4) / 10, "gamma": np.ones(4), "beta": np.zeros(4)}
    body = "c = Conv(x, w, b) y = InstanceNormalization(c, gamma, beta)"
    source = model("(float[1,1,260,260] x) => (float[1,4,260,260] y)", body, **weights)
    assert convert(source, tmp_path / "net.caffemodel").parity.passed


def test_an_output_whose_first_row_is_padding_is_not_constant(model):
    path = model("(float[2,3] x) => (float[3,3] y)", "y = Pad(x, pads)", pads=[1, 0, 0, 0])
    assert verify(path, path).ok
