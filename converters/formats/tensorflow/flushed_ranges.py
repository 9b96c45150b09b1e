"""Constants that TensorFlow's own Dequantize turns into NaN.

Its quantizing tool gives a tensor of zeros the range 0..1.2e-38. A step of that range is a denormal number, which
TensorFlow flushes to zero and then divides by.
"""

from dataclasses import replace

import numpy as np

from ...core.errors import listed
from ...core.signature import Signature
from .graph import Graph


def without_flushed_ranges(graph: Graph, signature: Signature) -> tuple[Signature, list[str]]:
    """Returns the signature with each such constant fixed to zeros, for converter and reference alike, and a note."""
    fed = {*signature.fixed_inputs, *(spec.tensor for spec in signature.inputs)}
    zeros = {}
    for node in graph.before((spec.tensor for spec in signature.outputs), fed):
        if node.op != "Dequantize" or len(node.inputs) != 3 or not fed.isdisjoint(node.inputs):
            continue
        steps, low, high = map(graph.stored, node.inputs)
        if steps is not None and low is not None and high is not None:
            ends = np.abs(np.concatenate([np.ravel(low.numpy()), np.ravel(high.numpy())]))
            if 0 < ends.max(initial=0) < 255 * np.finfo(np.float32).tiny:
                zeros[node.outputs[0]] = np.zeros(steps.shape, np.float32)
    if not zeros:
        return signature, []
    note = f"TensorFlow can dequantize {listed(zeros, 3)}, of an all but empty range, to NaN. Zeros were used."
    return replace(signature, fixed_inputs=signature.fixed_inputs | zeros), [note]
