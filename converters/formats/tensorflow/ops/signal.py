"""The front ends of speech models: spectra and cepstra, as products with fixed matrices."""

from functools import partial

import numpy as np

from ....core.arrays import Array
from ....core.errors import UnsupportedError
from ....graph import Builder, Value, dtype, rank, static_dim
from .operands import FLOAT32, Complex, Cut, integer, sliced
from .registry import lowers

_LONGEST_TRANSFORM = 4096


def _check_length(length: int) -> None:
    if not 0 < length <= _LONGEST_TRANSFORM:
        raise UnsupportedError(f"its transform has {length} points; the limit is {_LONGEST_TRANSFORM}")


def _fourier_bases(samples: int, length: int) -> tuple[Array, Array]:
    """The real and the imaginary part of each frequency up to the middle, by sample."""
    _check_length(length)
    angles = np.outer(np.arange(samples), np.arange(length // 2 + 1)) * (-2 * np.pi / length)
    # At the lowest and the highest frequency the imaginary part is zero, and a rounding error would flip the phase.
    return np.cos(angles), np.where(2 * np.arange(length // 2 + 1) % length, np.sin(angles), 0)


@lowers("RFFT", ignores={"Treal", "Tcomplex"})
def transform(op: Builder, x: Value, length: Value) -> Complex:
    x = sliced(op, x, [Cut(rank(x) - 1, 0, integer(length))])
    bases = _fourier_bases(static_dim(x, -1), integer(length))
    return Complex(*(op.MatMul(x, basis.astype(dtype(x))) for basis in bases))


@lowers("complex IRFFT", ignores={"Treal", "Tcomplex"})
def inverse_transform(op: Builder, z: Complex, length: Value) -> Value:
    """Each frequency also stands for its mirror image, unless it is its own."""
    points = integer(length)
    bases, frequencies = _fourier_bases(points, points), np.arange(points // 2 + 1)
    shares = np.where(2 * frequencies % points, 2, 1) / points
    products = []
    for part, basis in zip((z.real, z.imaginary), bases, strict=True):
        x = sliced(op, part, [Cut(rank(part) - 1, 0, len(frequencies))])
        products.append(op.MatMul(x, (basis * shares).T[: static_dim(x, -1)].astype(dtype(x))))
    return op.Add(*products)


def _complex_transform(sign: int, op: Builder, z: Complex) -> Complex:
    """`sign` is that of the exponent, and positive for the inverse."""
    points = static_dim(z.real, -1)
    _check_length(points)
    basis = np.exp(np.outer(np.arange(points), np.arange(points)) * (sign * 2j * np.pi / points))
    basis /= points if sign > 0 else 1
    cosines, sines = (op.constant(part, dtype(z.real)) for part in (basis.real, basis.imag))
    return Complex(
        op.Sub(op.MatMul(z.real, cosines), op.MatMul(z.imaginary, sines)),
        op.Add(op.MatMul(z.real, sines), op.MatMul(z.imaginary, cosines)),
    )


lowers("complex FFT", ignores={"Tcomplex"})(partial(_complex_transform, -1))
lowers("complex IFFT", ignores={"Tcomplex"})(partial(_complex_transform, 1))


@lowers("AudioSpectrogram")
def spectrogram(op: Builder, x: Value, *, window_size: int, stride: int, magnitude_squared: bool = False) -> Value:
    """[samples, channels]  ->  [channels, windows, frequencies], under a periodic Hann window."""
    bases = _fourier_bases(window_size, 1 << (window_size - 1).bit_length())
    hann = np.hanning(window_size + 1)[:-1]
    channels = op.Unsqueeze(op.Transpose(x), [1])
    parts = (op.Conv(channels, (basis.T * hann)[:, None].astype(FLOAT32), strides=[stride]) for basis in bases)
    power = op.Transpose(Complex(*parts).power(op), perm=[0, 2, 1])
    return power if magnitude_squared else op.Sqrt(power)


@lowers("Mfcc")
def mfcc(
    op: Builder,
    power: Value,
    sample_rate: Value,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Value:
    """Triangles that are evenly spaced in mel sum up the magnitudes; a cosine transform follows their logarithm."""
    bins, count = static_dim(power, -1), filterbank_channel_count
    if max(bins, count, dct_coefficient_count) > _LONGEST_TRANSFORM:
        raise UnsupportedError(f"it has more than {_LONGEST_TRANSFORM} frequencies")
    hertz, indices = integer(sample_rate) / 2 / (bins - 1), np.arange(bins)
    low, high, mels = (np.log1p(f / 700) for f in (lower_frequency_limit, upper_frequency_limit, indices * hertz))
    triangles = 1 - np.abs((mels[:, None] - low) / (high - low) * (count + 1) - np.arange(1, count + 1))
    used = (indices >= int(1.5 + lower_frequency_limit / hertz)) & (indices <= int(upper_frequency_limit / hertz))
    energies = op.MatMul(op.Sqrt(power), (triangles.clip(0) * used[:, None]).astype(FLOAT32))
    cosines = np.cos(np.outer(np.arange(count) + 0.5, np.arange(dct_coefficient_count)) * np.pi / count)
    return op.MatMul(op.Log(op.Max(energies, 1e-12)), (cosines * np.sqrt(2 / count)).astype(FLOAT32))
