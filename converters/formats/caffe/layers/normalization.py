"""Layers that scale numbers by their neighbours, or by stored statistics."""

import math

import numpy as np

from ....core.errors import InputError, UnsupportedError
from ....graph import Builder, Value, Window, composites, constant, dims, rank
from ..ambiguities import BN
from ..sizes import aligned, canonical, image_dims
from ..store import LayerContext
from .activations import affine
from .registry import lowers

_NVCAFFE_LEAST_EPSILON = 1e-5
_SEGNET_EPSILON = 1e-9
_SEGNET_FIELDS = {"bn_mode", "scale_filler", "shift_filler"}
_PSPNET_FIELDS = {"eps", "frozen"}


@lowers("BatchNorm")
def batch_norm(
    op: Builder,
    x: Value,
    *,
    layer: LayerContext,
    use_global_stats: bool | None = None,
    eps: float = 1e-5,
    scale_bias: bool = False,
) -> Value:
    """The third blob is the weight of the sums in the first two. Gamma and beta are left to a Scale."""
    block = layer.source.parameters.get("batch_norm_param", ())
    has_filler = "scale_filler" in block or "bias_filler" in block
    if scale_bias or len(layer.stored) == 5 or (has_filler and not layer.stored):
        return _with_gain(op, x, layer, max(eps, _NVCAFFE_LEAST_EPSILON), scale_bias, has_filler)
    channels = dims(x)[canonical(1, x)]
    mean, variance, factor = layer.blob(channels), layer.blob(channels), constant(layer.blob(1))[0]
    if layer.dialect.is_nvcaffe:
        use_global_stats, eps = None, max(eps, _NVCAFFE_LEAST_EPSILON)  # the phase alone chooses the statistics
        if layer.dialect.has_raw_blobs or factor == 0:  # it saves averages, whatever the third blob holds
            factor = np.float32(1)
    if use_global_stats is False or (use_global_stats is None and layer.is_training):
        return _by_batch(op, x, layer, eps)
    if factor == 0:
        layer.note("its third blob is 0, so Caffe takes mean and variance to be 0, as this model does. Was it trained?")
    ratio = 1 / factor if factor else np.float32(0)
    ones = np.ones(constant(mean).shape, np.float32)
    statistics = [op.derive(total, lambda array: array * ratio) for total in (mean, variance)]
    return op.BatchNormalization(x, ones, ones * 0, *statistics, epsilon=eps)


def _with_gain(op: Builder, x: Value, layer: LayerContext, eps: float, scale_bias: bool, has_filler: bool) -> Value:
    """NVCaffe's five blobs. The statistics are averages, and the blob of one number is not used.

    That blob is the third since release 0.16. Before, and in DIGITS and Xilinx's fork, it is the last.
    """
    channels, is_recent = dims(x)[canonical(1, x)], scale_bias or layer.dialect.is_nvcaffe
    third, last = (math.prod(layer.stored_shape(index) or [0]) for index in (2, 4))
    if third == last == 1 and not is_recent:
        raise UnsupportedError("with one channel, its blobs' order is unknown: for NVCaffe 0.16, add scale_bias: true")
    if last == 1 != third:
        block = layer.source.message.batch_norm_param
        if block.HasField("use_global_stats") and block.use_global_stats == layer.is_training:
            raise UnsupportedError(
                "in DIGITS's Caffe, cuDNN ignores its use_global_stats and the CPU obeys it. Delete that field for "
                "the stored statistics, and add phase: TRAIN only for those of the batch"
            )
        gamma, beta, mean, variance, _ = (layer.blob(size, any_layout=True) for size in (*[channels] * 4, 1))
    else:
        sizes = (channels, channels, 1, channels, channels)
        mean, variance, factor, gamma, beta = (layer.blob(size, any_layout=True) for size in sizes)
        if not (is_recent or has_filler) and constant(factor)[0] != 1:
            raise UnsupportedError("forks differ on its third blob: for NVCaffe, add scale_bias: true")
    if layer.is_training:
        return composites.scale_channels(op, _by_batch(op, x, layer, eps), gamma, beta)
    return op.BatchNormalization(x, gamma, beta, mean, variance, epsilon=eps)


@lowers("BN")
def fork_batch_norm(
    op: Builder, x: Value, *, layer: LayerContext, bn_mode: str = "LEARN", frozen: bool = False, eps: float = 1e-5
) -> Value:
    """SegNet's has two blobs, scale and shift. PSPNet's has mean and variance too, and others 1 / std."""
    channels, fields = dims(x)[canonical(1, x)], set(layer.source.parameters.get("bn_param", ()))
    is_segnet = len(layer.stored) == 2 or bool(fields & _SEGNET_FIELDS)
    if is_segnet and (len(layer.stored) > 2 or fields & _PSPNET_FIELDS):
        raise UnsupportedError("it is neither SegNet's BN nor PSPNet's, and other forks compute it in other ways")
    blobs = [layer.blob(1, channels, 1, 1, any_layout=True) for _ in range(2 if is_segnet else 4)]
    gamma, beta, *statistics = (op.Reshape(blob, [-1]) for blob in blobs)
    if statistics and (frozen or not layer.is_training):
        if not _holds_inverse_std(layer):
            return op.BatchNormalization(x, gamma, beta, *statistics, epsilon=eps)
        mean, inverse_std = statistics
        gamma = op.Mul(gamma, inverse_std)
        beta = op.Sub(beta, op.Mul(mean, gamma))
    elif bn_mode != "INFERENCE":
        x = _by_batch(op, x, layer, _SEGNET_EPSILON if is_segnet else eps)
    return op.Add(op.Mul(x, aligned(op, gamma, x, 1)), aligned(op, beta, x, 1))


def _holds_inverse_std(layer: LayerContext) -> bool:
    """The forks whose blobs are [1, C, 1, 1] store the variance. Those with [1, C] disagree."""
    if (shape := layer.stored_shape(3)) is None:
        return False
    if shape[2:] != (1, 1):
        return layer.dialect.choose(BN, "forks store different statistics in its last blob") == "inverse-std"
    if layer.dialect.assumed.get(BN.key) == "inverse-std":
        raise UnsupportedError("its blobs are [1, C, 1, 1], as in PSPNet, which stores the variance: drop --assume bn")
    return False


def _by_batch(op: Builder, x: Value, layer: LayerContext, eps: float) -> Value:
    layer.note("it takes its statistics from the batch, as in training, so each result depends on the whole batch.")
    return composites.standardize(op, x, composites.non_channel_axes(x), eps)


@lowers("MVN")
def mean_variance(
    op: Builder, x: Value, *, normalize_variance: bool = True, across_channels: bool = False, eps: float = 1e-9
) -> Value:
    """Its top always has four axes, and eps is added outside the root."""
    x = op.Unsqueeze(x, range(rank(x), 4)) if rank(x) < 4 else x
    image_dims(x)
    axes = range(1 if across_channels else 2, 4)
    return composites.mean_variance_norm(op, x, axes, eps) if normalize_variance else composites.center(op, x, axes)


@lowers("LRN")
def local_response(
    op: Builder,
    x: Value,
    *,
    local_size: int = 5,
    alpha: float = 1.0,
    beta: float = 0.75,
    k: float = 1.0,
    norm_region: str = "ACROSS_CHANNELS",
) -> Value:
    image_dims(x)
    if local_size % 2 == 0:
        raise InputError(f"its local_size must be odd, not {local_size}")
    if norm_region == "ACROSS_CHANNELS":
        return op.LRN(x, size=local_size, alpha=alpha, beta=beta, bias=k)
    window = Window.make([local_size] * 2, pads=[local_size // 2] * 4)
    energy = op.AveragePool(op.Mul(x, x), **window.attributes(), count_include_pad=1)
    return op.Mul(x, op.Pow(affine(op, energy, alpha, 1), -beta))  # within a channel, Caffe ignores k


@lowers("Normalize")
def normalize(
    op: Builder,
    x: Value,
    *,
    layer: LayerContext,
    across_spatial: bool = True,
    channel_shared: bool = True,
    eps: float = 1e-10,
) -> Value:
    shape = [] if channel_shared else [dims(x)[canonical(1, x)]]
    scale = layer.blob(*shape, any_layout=True)
    length = op.Sqrt(op.Add(op.ReduceSumSquare(x, range(1, rank(x) if across_spatial else 2)), eps))
    return op.Mul(op.Div(x, length), aligned(op, scale, x, 1))


@lowers("Softmax")
def softmax(op: Builder, x: Value, *, axis: int = 1) -> Value:
    return op.Softmax(x, axis=canonical(axis, x))
