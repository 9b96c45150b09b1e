"""What a command found, and its forms for each kind of reader. Names from a model stay text in all of them."""

from .report import MismatchError, Report
from .results import Difference, Fault, Layer, Table, Tensor, Verdict

__all__ = ["Difference", "Fault", "Layer", "MismatchError", "Report", "Table", "Tensor", "Verdict"]
