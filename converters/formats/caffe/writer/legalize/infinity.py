"""Finds the values that finite inputs can make infinite.

A kernel of zeros and ones moves cells in few layers. But 0 * inf is NaN, so it must not be what moves these.
"""

import numpy as np

from .....graph import Value, constant, dtype, is_constant

_REACHING_INFINITY = {"Exp", "Log", "ReduceLogSum"}
# Their results are bounded, or else mix their cells in the source too.
_ENDING_INFINITY = {"Conv", "ConvTranspose", "Gemm", "Greater", "HardSigmoid", "MatMul", "Sigmoid", "Softmax", "Tanh"}


def may_be_infinite(x: Value) -> bool:
    """True if `x` comes cell by cell from an Exp, a Log, or a constant with an infinity, such as a mask."""
    pending, seen = [x], {x}
    while pending:
        value = pending.pop()
        if is_constant(value):
            if dtype(value) == np.float32 and np.isinf(constant(value)).any():
                return True
        elif (node := value.producer()) and node.op_type not in _ENDING_INFINITY:
            if node.op_type in _REACHING_INFINITY:
                return True
            inputs = {each for each in node.inputs if each is not None} - seen
            pending += inputs
            seen |= inputs
    return False
