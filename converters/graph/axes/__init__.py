"""What each operator does to axes.

- `op_types` has the kinds of operator.
- `arguments` knows which attributes and operands name axes, and applies an operator to transposed data.
- `labels` knows which axes an operator carries from its inputs to its results, and which it mixes.

Of an operator that is not described here, every function answers None or False, and callers assume the worst.
"""

from .arguments import apply_untransposed, data_inputs, permute_entries, result_perm, takes_any_layout
from .labels import AxisLabels, axis_labels, source_axes

__all__ = [
    "AxisLabels",
    "apply_untransposed",
    "axis_labels",
    "data_inputs",
    "permute_entries",
    "result_perm",
    "source_axes",
    "takes_any_layout",
]
