"""Large layers are computed in pieces, which the small layers of other tests never are."""

import numpy as np
import pytest

from modelport.formats import numpy_kernels
from tests.support.graphs import noise


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(numpy_kernels, "_COLUMN_BYTES", 2000)
    monkeypatch.setattr(numpy_kernels, "_CACHED_BYTES", 500)
    monkeypatch.setattr(numpy_kernels, "_THREADED_BYTES", 100)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize(("size", "outputs"), [(23, 6), (3, 46)], ids=["large image", "large kernel"])
def test_a_convolution_in_pieces(size, outputs, groups):
    torch = pytest.importorskip("torch")
    x, weight, bias = noise(2, 8, size, size), noise(outputs, 8 // groups, 3, 3), noise(outputs)
    expected = torch.conv2d(*map(torch.from_numpy, (x, weight, bias)), (2, 1), 1, 1, groups)
    actual = numpy_kernels.convolve(x, weight, bias, (2, 1), [(1, 1)] * 2, (1, 1), groups)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_an_interpolation_in_pieces():
    x, below = noise(2, 7, 9, 5), np.arange(8)
    actual = numpy_kernels.interpolate(x, 2, below, below + 1, np.full(8, 0.25, np.float32))
    np.testing.assert_allclose(actual, 0.75 * x[:, :, :-1] + 0.25 * x[:, :, 1:], atol=1e-6)


def test_threads_keep_the_callers_handling_of_overflow():
    x = np.full((1, 1, 40, 40), 1e30, np.float32)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        numpy_kernels.convolve(x, x[:, :, :1, :1], None, (1, 1), [(0, 0)] * 2, (1, 1))


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("batch", [0, 3])
@pytest.mark.parametrize(("size", "outputs"), [(9, 2), (2, 200)], ids=["large image", "large kernel"])
def test_any_batch_and_number_of_axes(size, outputs, batch, axes):
    torch = pytest.importorskip("torch")
    x, weight = noise(batch, 4, *[size] * axes), noise(outputs, 2, *[2] * axes)
    expected = getattr(torch, f"conv{axes}d")(torch.from_numpy(x), torch.from_numpy(weight), groups=2)
    actual = numpy_kernels.convolve(x, weight, None, [1] * axes, [(0, 0)] * axes, [1] * axes, 2)
    np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)


def test_a_small_layer_starts_no_threads(monkeypatch):
    monkeypatch.delattr(numpy_kernels, "in_parallel")
    x, weight = noise(5, 1, 3, 3), np.full((1, 1, 1, 1), 2, np.float32)
    np.testing.assert_array_equal(numpy_kernels.convolve(x, weight, None, (1, 1), [(0, 0)] * 2, (1, 1)), 2 * x)
