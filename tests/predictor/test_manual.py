"""The example of docs/predictor.md gives the same results in each of its three ways."""

import numpy as np

from tests.support.docs import blocks
from tests.support.models import EXAMPLES


def test_the_predictor_example(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    exec(*blocks("predictor.md", "python"), names := {})
    np.testing.assert_allclose([names["one"], names["each"]], names["features"][[0, -1]], atol=1e-3)
