"""The search for tensors that must stay in float32."""

import numpy as np
import pytest

import modelport
from modelport.compression import sensitivity
from tests.support.graphs import noise
from tests.support.running import dense


@pytest.mark.parametrize("count", [5, 60, 1000])
def test_the_worst_sites_are_singled_out_in_few_runs(count):
    alone, runs = np.full(count, 1e-3), []
    culprits = [1, count // 2, count - 1]
    alone[culprits] = [0.5, 0.3, 0.2]

    class Simulation:
        def error(self, rounded, batches):
            runs.append(rounded)
            return float(np.linalg.norm(alone[rounded]))

    harms = sensitivity._harms(Simulation(), count)
    assert sorted(index for group in harms for index in group) == list(range(count))
    assert [list(group) for group in sorted(harms, key=harms.get, reverse=True)[:3]] == [[i] for i in culprits]
    assert len(runs) <= 10 + 6 * np.log2(count)


def test_timeout_bounds_the_search(shrink):
    with pytest.raises(modelport.UnverifiedError, match=r"search .* timed out"):
        shrink(
            lambda op, x: dense(op, x, 4, 4),
            ["n", 4],
            precision="int8",
            calibration=noise(9, 4),
            verify=False,
            timeout=0,
        )
