import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelport.core import arrays
from modelport.core.arrays import LazyArray
from tests.support.graphs import noise


@settings(max_examples=200)
@given(st.data())
def test_any_chain_of_views_gives_what_numpy_gives(monkeypatch, data):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", data.draw(st.sampled_from([64, 4096, 1 << 20])))
    factors = [2, 3, 1, 5, 4, 7, 6]
    eager = noise(*factors)
    lazy = LazyArray.of(eager)
    for step in data.draw(st.lists(st.sampled_from(["transpose", "reshape", "scale"]), max_size=6)):
        if step == "transpose":
            perm = data.draw(st.permutations(range(eager.ndim)))
            eager, lazy = eager.transpose(perm), lazy.transpose(perm)
        elif step == "reshape":
            sizes = data.draw(st.sampled_from([eager.shape, factors]))
            cut = data.draw(st.integers(0, len(sizes)))
            shape = [int(np.prod(sizes[:cut])), *sizes[cut:]]
            eager, lazy = eager.reshape(shape), lazy.reshape(shape)
        else:
            scale = noise(*(size if data.draw(st.booleans()) else 1 for size in eager.shape))
            eager, lazy = eager * scale, lazy.scaled(scale)
    np.testing.assert_allclose(lazy.numpy(), eager, rtol=1e-6)
    np.testing.assert_allclose(np.concatenate(list(lazy.blocks())), eager.ravel(), rtol=1e-6)


@pytest.mark.parametrize("perm", [(0, 1), (1, 0)])
def test_a_reordered_and_scaled_matrix_is_never_copied_whole(perm):
    stored = LazyArray.of(np.zeros((4 * 4 * 512, 2048), np.float32))
    reordered = stored.reshape([4, 4, 512, 2048]).transpose([2, 0, 1, 3]).reshape(stored.shape)
    written = reordered.scaled(np.arange(2048.0)).transpose(perm)
    tracemalloc.start()
    assert sum(block.nbytes for block in written.blocks()) == stored.nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stored.nbytes / 4
