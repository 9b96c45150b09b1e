"""What PyTorch lacks. The text of a function is copied into each written file that calls it.

So each stands alone, and is laid out for a width of 88.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def pad_same(
    x: Tensor,
    kernel_size: tuple[int, ...],
    stride: tuple[int, ...],
    value: float = 0.0,
    odd_first: bool = False,
) -> Tensor:
    """Pads so that a window with this stride gives ceil(size / stride) results."""
    pads: list[int] = []
    for size, kernel, step in zip(x.shape[2:], kernel_size, stride, strict=True):
        total = max(kernel - 1 - (size - 1) % step, 0)
        before = (total + odd_first) // 2
        pads = [before, total - before, *pads]
    return F.pad(x, pads, value=value)


def pad_edge(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    """Pads any one dimension with copies of its first and last element."""
    index = torch.arange(-before, x.shape[dim] + after, device=x.device)
    return x.index_select(dim, index.clamp(0, x.shape[dim] - 1))


def pad_reflect(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    """Pads any one dimension with its mirror image."""
    last = x.shape[dim] - 1
    index = torch.arange(-before, last + 1 + after, device=x.device)
    return x.index_select(dim, last - (index % max(2 * last, 1) - last).abs())


def sample_linear(x: Tensor, dim: int, positions: Tensor) -> Tensor:
    """Interpolates one dimension linearly at fractional positions."""
    positions = positions.clamp(0, x.shape[dim] - 1)
    low = x.index_select(dim, positions.floor().long())
    high = x.index_select(dim, positions.ceil().long())
    share = positions.frac().reshape(-1, *[1] * (x.ndim - dim - 1))
    return torch.lerp(low, high, share.to(x.dtype))


def sample_cubic(
    x: Tensor,
    dim: int,
    positions: Tensor,
    a: float,
    exclude_outside: bool,
) -> Tensor:
    """Interpolates one dimension at fractional positions, with Keys' cubic kernel."""
    taps = positions.floor()[:, None] + torch.arange(-1, 3, device=x.device)
    d = (taps - positions[:, None]).abs()
    near, far = ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    weights = torch.where(d <= 1, near, far)
    inside = taps.clamp(0, x.shape[dim] - 1)
    if exclude_outside:
        weights = weights * (taps == inside)
        weights = weights / weights.sum(1, keepdim=True)
    samples = x.movedim(dim, -1)[..., inside.long()]
    return (samples * weights.to(x.dtype)).sum(-1).movedim(-1, dim)


def gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """Looks up the coordinates that lie along the last dimension of `indices`."""
    batch = []
    for dim in range(batch_dims):
        index = torch.arange(x.shape[dim], device=x.device)
        batch.append(index.reshape(-1, *[1] * (indices.ndim - dim - 2)))
    return x[(*batch, *indices.unbind(-1))]


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduce: str = "") -> Tensor:
    """Returns `x` with updates at the coordinates in the last dimension of indices."""
    depth = indices.shape[-1]
    rows = x.reshape(math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))
    numbers = torch.arange(len(rows), device=x.device).reshape(x.shape[:depth])
    index = numbers[indices.unbind(-1)].reshape(-1, 1).expand(-1, rows.shape[1])
    updates = updates.reshape(index.shape)
    if reduce:
        return rows.scatter_reduce(0, index, updates, reduce).reshape(x.shape)
    return rows.scatter(0, index, updates).reshape(x.shape)


def reverse_sequences(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverses the first steps of each sequence in a (time, batch, ...) tensor."""
    steps = torch.arange(x.shape[0], device=x.device)[:, None]
    index = torch.where(steps < lengths, lengths - 1 - steps, steps)
    return x[index, torch.arange(x.shape[1], device=x.device)]


def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_per_class: int,
    iou_threshold: float,
    score_threshold: float,
    centered: bool = False,
) -> Tensor:
    """Returns a row of (image, class, box) for each box that is kept."""
    first, second = boxes.detach().split(2, dim=-1)
    if centered:
        first, second = first - second / 2, first + second / 2
    lows, highs = torch.minimum(first, second), torch.maximum(first, second)
    kept = []
    for image, (low, high) in enumerate(zip(lows, highs, strict=True)):
        areas = (high - low).prod(-1)
        for label, score in enumerate(scores[image]):
            order = score.argsort(descending=True, stable=True)
            order = order[score[order] > score_threshold]
            for _ in range(min(max_per_class, len(order))):
                best, order = order[0], order[1:]
                kept.append((image, label, int(best)))
                sides = high[order].minimum(high[best]) - low[order].maximum(low[best])
                overlap = sides.clamp(min=0).prod(-1)
                iou = overlap / (areas[order] + areas[best] - overlap)
                order = order[~(iou > iou_threshold)]
                if not len(order):
                    break
    return torch.tensor(kept, dtype=torch.int64, device=boxes.device).reshape(-1, 3)


def roi_pool(x: Tensor, rois: Tensor, size: tuple[int, int], scale: float) -> Tensor:
    """Max-pools each region, a row of (image, x1, y1, x2, y2), to a fixed size."""

    def bins(first: int, last: int, count: int) -> list[slice]:
        step = torch.tensor(float(max(last - first + 1, 1))) / count
        edges = torch.arange(count + 1) * step
        starts = (edges[:-1].floor().long() + first).clamp(min=0).tolist()
        ends = (edges[1:].ceil().long() + first).clamp(min=0).tolist()
        return list(map(slice, starts, ends))

    pooled = x.new_zeros(len(rois), x.shape[1], *size)
    corners = rois[:, 1:] * scale
    corners = (corners + corners.sign() / 2).long().tolist()
    for index, (x1, y1, x2, y2) in enumerate(corners):
        image, all_columns = x[int(rois[index, 0])], bins(x1, x2, size[1])
        for i, rows in enumerate(bins(y1, y2, size[0])):
            for j, columns in enumerate(all_columns):
                if (cell := image[:, rows, columns]).numel():
                    pooled[index, :, i, j] = cell.amax((1, 2))
    return pooled


def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    size: tuple[int, int],
    scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    """Averages bilinear samples of each region, a row of (x1, y1, x2, y2)."""

    def weights(start: Tensor, end: Tensor, count: int, pixels: int) -> Tensor:
        length = end - start if aligned else (end - start).clamp(min=1)
        samples = sampling_ratio or max(math.ceil(length / count), 0)
        steps = torch.arange(count * samples, device=x.device) + 0.5
        at = (start + steps * length / (count * samples))[:, None]
        distance = at.clamp(0, pixels - 1) - torch.arange(pixels, device=x.device)
        shares = (1 - distance.abs()).relu() * ((at >= -1) & (at <= pixels))
        return shares.reshape(count, samples, pixels).sum(1) / max(samples, 1)

    pooled = x.new_zeros(len(rois), x.shape[1], *size)
    for index, (x1, y1, x2, y2) in enumerate(rois.detach() * scale - aligned / 2):
        rows = weights(y1, y2, size[0], x.shape[2])
        columns = weights(x1, x2, size[1], x.shape[3])
        pooled[index] = rows @ x[images[index]] @ columns.T
    return pooled
