"""Neutral graphs as files, for the commands that run and shrink them."""

import numpy as np
import onnx

from modelport.formats.onnx.writer import to_bytes

from .graphs import build, noise


def saved(path, function, **shapes):
    path.write_bytes(to_bytes(build(function, **shapes)))
    return path


def weight(*shape, seed=0):
    """Scaled so that activations keep their size. The first axis counts the outputs."""
    return noise(*shape, seed=seed) / np.float32(2 * np.sqrt(np.prod(shape[1:])))


def dense(op, x, inputs, outputs, seed=0):
    return op.Gemm(x, weight(outputs, inputs, seed=seed), weight(outputs, seed=seed) / 4, transB=1)


def residual_net(op, x):
    """Takes [n, 3, 8, 8], and gives 5 logits."""
    stem = op.MaxPool(
        op.Relu(op.Conv(x, weight(8, 3, 3, 3), weight(8), pads=[1] * 4)), kernel_shape=[2, 2], strides=[2, 2]
    )
    branch = op.Relu(op.Conv(stem, weight(8, 1, 3, 3), weight(8, seed=1), pads=[1] * 4, group=8))
    joined = op.Relu(op.Add(op.Conv(branch, weight(8, 8, 1, 1)), stem))
    return dense(op, op.Flatten(joined), 128, 5)


def initializers(path):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}


def relative_rms(actual, wanted):
    return np.linalg.norm(actual.astype(float) - wanted) / np.linalg.norm(wanted.astype(float))
