"""Diagnosis holds a few layers at a time."""

import tracemalloc

import numpy as np
import pytest

from modelport import verify
from modelport.parity.diagnosis import locate
from modelport.parity.diagnosis.causes import likely_cause
from modelport.parity.models import sweep
from tests.support.graphs import noise

SHAPE, DEPTH = [1, 4, 128, 128], 60


def residual_net(model, wrong=None):
    body = " ".join(f"m{n} = Mul(t{n}, k{n}) t{n + 1} = Add(m{n}, t0)" for n in range(DEPTH))
    factors = {f"k{n}": 0.5 if n == wrong else 0.95 for n in range(DEPTH)}
    return model(f"(float{SHAPE} t0) => (float{SHAPE} t{DEPTH})", body, **factors)


@pytest.mark.parametrize("wrong", [None, 40], ids=["a report", "a failure"])
def test_memory_does_not_follow_the_number_of_layers(model, monkeypatch, tmp_path, wrong):
    layer = 4 * np.prod(SHAPE)
    for module in (sweep, locate):
        monkeypatch.setattr(module, "WORKING_BYTES", int(2 * layer))
    fetch = sweep.ModelUnderTest.fetch

    def copying_fetch(self, feeds, tensors):  # tracemalloc does not see the runtime's own memory
        return {name: value.copy() for name, value in fetch(self, feeds, tensors).items()}

    monkeypatch.setattr(sweep.ModelUnderTest, "fetch", copying_fetch)
    source, target = residual_net(model), residual_net(model, wrong)
    verify(source, source)
    tracemalloc.start()
    try:
        verdict = verify(source, target, report=tmp_path / "report.html").parity
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(verdict.layers) == 2 * DEPTH
    assert (verdict.fault and verdict.fault.target.name) == (wrong and f"m{wrong}")
    assert peak < DEPTH * layer  # a quarter of what both models compute


def test_the_pattern_of_a_large_error_is_sought_where_it_is_worst():
    wanted = noise(1, 8, 400, 400)
    actual = wanted.copy()
    actual[..., -1] *= noise(400)
    assert "only the borders" in likely_cause(actual, wanted)
