"""A plugin for the Python layer of Faster R-CNN, which turns anchors into regions.

The usual form of that layer is built in. Start from this file if your code differs:

    modelport convert test.prototxt faster_rcnn.caffemodel --plugin caffe_plugin.py -o faster_rcnn.onnx \\
        --inputs 'data[1,3,600,800]'

The constants are the test settings of py-faster-rcnn, which keeps them outside the prototxt. Check them against yours.
"""

import re

import numpy as np

import modelport
from modelport.graph import static_shape

RATIOS, SCALES, BASE_SIZE = (0.5, 1, 2), (8, 16, 32), 16
MIN_SIZE, CANDIDATES, OVERLAP, REGIONS = 16, 6000, 0.7, 300


def anchors(layer, height, width):
    """The centre and the size of each anchor, by row, column, ratio and scale."""
    settings = layer.parameters["python_param"]["param_str"]
    if not (match := re.fullmatch(r"\s*'feat_stride':\s*(\d+)\s*", settings)):
        raise modelport.UnsupportedError(f"this plugin reads only feat_stride, not {settings!r}")
    widths = np.round(BASE_SIZE / np.sqrt(RATIOS))
    sizes = [(w * scale, np.round(w * r) * scale) for w, r in zip(widths, RATIOS, strict=True) for scale in SCALES]
    cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).reshape(-1, 2)
    centres = np.repeat(cells * int(match[1]) + BASE_SIZE / 2, len(sizes), axis=0)
    return np.float32(centres), np.float32(np.tile(sizes, (len(cells), 1)))


@modelport.caffe_layer("ProposalLayer")
def proposals(op, layer, scores, moves, image_info):
    """`op` applies any ONNX operator. NumPy arrays and Python numbers become constants."""
    _, channels, height, width = static_shape(scores)
    centres, sizes = anchors(layer, height, width)
    scores = op.Reshape(op.Transpose(op.Slice(scores, [channels // 2], [channels], [1]), perm=(0, 2, 3, 1)), [-1])
    shift, growth = op.several("Split", 2, op.Reshape(op.Transpose(moves, perm=(0, 2, 3, 1)), [-1, 4]), [2, 2], axis=1)

    centre, reach = op.Add(op.Mul(shift, sizes), centres), op.Mul(op.Exp(growth), sizes / 2)
    last_pixel = op.Sub(op.Gather(image_info, [1, 0], axis=1), 1)
    low, high = (op.Max(op.Min(side, last_pixel), 0) for side in (op.Sub(centre, reach), op.Add(centre, reach)))
    shortest = op.ReduceMin(op.Add(op.Sub(high, low), 1), [1], keepdims=0)
    large_enough = op.GreaterOrEqual(shortest, op.Mul(op.Gather(image_info, 2, axis=1), MIN_SIZE))

    scores, best = op.several("TopK", 2, op.Where(large_enough, scores, -1), [min(CANDIDATES, len(sizes))])
    low, high = op.Gather(low, best), op.Gather(high, best)
    areas = op.Unsqueeze(op.Concat(low, op.Add(high, 1), axis=1), [0])  # a box includes its last pixel
    kept = op.NonMaxSuppression(areas, op.Reshape(scores, [1, 1, -1]), [REGIONS], [OVERLAP], [-0.5])
    return op.Pad(op.Gather(op.Concat(low, high, axis=1), op.Gather(kept, 2, axis=1)), [0, 1, 0, 0])


@proposals.numpy
def proposals_in_numpy(layer, scores, moves, image_info):
    """The same layer on arrays. Parity compares the written file with this."""
    centres, sizes = anchors(layer, *scores.shape[2:])
    height, width, zoom = image_info[0]
    scores = scores[0, scores.shape[1] // 2 :].transpose(1, 2, 0).ravel()
    moves = moves[0].transpose(1, 2, 0).reshape(-1, 4)
    centres, sizes = centres + moves[:, :2] * sizes, np.exp(moves[:, 2:]) * sizes
    low, high = (np.minimum(centres + side * sizes / 2, [width - 1, height - 1]).clip(0) for side in (-1, 1))

    waiting = np.argsort(-scores, kind="stable")
    waiting = waiting[(high - low + 1).min(axis=1)[waiting] >= MIN_SIZE * zoom][:CANDIDATES]
    areas, regions = (high - low + 1).prod(axis=1), []
    while len(waiting) and len(regions) < REGIONS:
        best, waiting = waiting[0], waiting[1:]
        regions.append([0, *low[best], *high[best]])
        shared = (np.minimum(high[best], high[waiting]) - np.maximum(low[best], low[waiting]) + 1).clip(0).prod(axis=1)
        waiting = waiting[shared / (areas[best] + areas[waiting] - shared) <= OVERLAP]
    return np.reshape(regions, (-1, 5))
