"""What parity must know of operators, under the names that any of the frameworks give them."""

import re
from collections.abc import Iterable
from functools import cache

from ..formats.runner import Step


class Ops:
    """Tells by `in` whether an operator is of a kind, whatever its case, prefix or version suffix."""

    def __init__(self, *patterns: str) -> None:
        pattern = re.compile(rf"(.*\.)?({'|'.join(patterns)})(V\d+)?", re.IGNORECASE)
        self._matches = cache(lambda op: pattern.fullmatch(op.replace("_", "")) is not None)

    def __contains__(self, op: str) -> bool:
        return self._matches(op)


WEIGHTED = Ops(r".*conv(?!ert).*", "Gemm", ".*MatMul", "InnerProduct", "FC.*", "Dense", ".*LSTM.*", "GRU", ".*RNN")

# On the same values, every correct implementation of these gives the same answer, ties included.
_EXACT = (
    "Arg(Max|Min)|Hardmax|Floor|Ceil|Round|Rint|Sign|Threshold(edRelu)?|(Greater|Less)(Or)?(Equal)?|(Not)?Equal"
    "|Floor(Div|Mod)|Mod"
)
_SELECTING = "TopK|.*NonMaxSuppression.*|DetectionOutput|.*NMS.*|.*Proposals?"
EXACT = Ops(_EXACT)
_DISCONTINUOUS = Ops(_EXACT, _SELECTING, "Cast", ".*Quant.*", "ROIPool(ing)?")
_UNPOOLING = Ops("(Max)?Unpool", "Upsample")
HIDING = Ops(_EXACT, _SELECTING, "Softmax", "(Hard)?Sigmoid", "Tanh")

# Runtimes compute these to within a fixed amount, however small the result.
APPROXIMATED = Ops("Sigmoid", "Elu", "Selu", "Celu", "Softplus", "Erf", "LogSoftmax")
GATED = Ops("Sigmoid", "LSTM", "GRU")

_AVERAGING = "Pooling|(Global)?(Average|Avg)Pool.*|MVN|(Instance|Layer|Group)Norm.*"
SUMMING = Ops(_AVERAGING, "(Reduce)?(Mean|Sum|L1|L2|SumSquare)", "Reduction")

IGNORING_VALUES = Ops("Shape(N)?", "Size", "Rank", "PriorBox", "(Zeros|Ones)Like", "ConstantFill", "DummyData")
_RESHAPING = "Identity|Reshape|Flatten|(Un)?squeeze|ExpandDims|Transpose|Permute|Dropout"
MOVING = Ops(_RESHAPING, "(Strided)?Slice", "Split", "Unpack", "Concat", "Tile")
ADAPTING = Ops(_RESHAPING, "Pad", "Cast", "Switch", "Merge")  # what converters add or drop as they please
JOINING = Ops("Concat")
CASTS = Ops("Cast")
GATHERING = Ops("(Resource)?Gather.*", "OneHot", "SparseLengths.*")
EMBEDDING = Ops("Embed(ding)?")
RECURRENT = Ops("LSTM", "RNN")
REGION_POOLING = Ops("(Max|PS)?ROI(Pool|Pooling|Align)")
ARITHMETIC = Ops(
    "Add", "Sub", "Mul", "(Real|Floor|Truncate)?(Div|Mod)", "Neg", "Abs", "Sign", "M(in|ax)(imum)?", "Clip"
)


def jumps(step: Step) -> bool:
    """Whether the least change in what it reads may change its result by any amount."""
    is_told_where = len(step.inputs) > 1  # where each maximum was
    return step.op in _DISCONTINUOUS or (step.op in _UNPOOLING and is_told_where)


def are_exact(steps: Iterable[Step]) -> bool:
    """Whether they leave no room for rounding: one exact operator, and otherwise only moves."""
    computing = [step for step in steps if step.op not in MOVING]
    return len(computing) == 1 and computing[0].op in EXACT
