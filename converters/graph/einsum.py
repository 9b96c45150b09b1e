"""An Einsum of two tensors as a MatMul: runtimes are faster at that, and Caffe has it."""

import math
import string
from collections.abc import Sequence

from .builder import Builder
from .values import Value, dims, is_static, rank


def einsum_as_matmul(op: Builder, inputs: Sequence[Value], equation: str) -> Value | None:
    """Returns the Einsum as a MatMul, or None for an equation that is no such product."""
    terms, result = parse_equation(equation, inputs)
    return _contraction(op, inputs[0], inputs[1], terms[0], terms[1], result) if len(inputs) == 2 else None


def parse_equation(equation: str, inputs: Sequence[Value]) -> tuple[list[str], str]:
    """Returns the letters of each input and of the result, with the ellipsis replaced by unused letters."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:  # the result has the letters that stand once
        result = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    terms = left.split(",")
    widths = [rank(x) - len(term.replace("...", "")) for x, term in zip(inputs, terms, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(widths)]
    expanded = [term.replace("...", spare[len(spare) - width :]) for term, width in zip(terms, widths, strict=True)]
    return expanded, result.replace("...", spare)


def _contraction(op: Builder, a: Value, b: Value, left: str, right: str, result: str) -> Value | None:
    """[batch.., rows.., summed] x [batch.., summed, columns]. None unless the axes to join have fixed sizes."""
    batch = [letter for letter in result if letter in left and letter in right]
    rows, columns = ([letter for letter in result if letter not in other] for other in (right, left))
    summed = [letter for letter in left if letter in right and letter not in result]
    if sorted(left) != sorted(batch + rows + summed) or sorted(right) != sorted(batch + summed + columns):
        return None  # a diagonal, or a sum within one input
    if len({*left}) < len(left):
        return None
    a = op.Transpose(a, perm=[left.index(letter) for letter in batch + rows + summed])
    b = op.Transpose(b, perm=[right.index(letter) for letter in batch + summed + columns])
    shared, inner = len(batch), len(batch) + len(summed)
    # Without batch axes, MatMul takes any number of row axes as they are.
    kept = shared if batch else max(len(rows) - 1, 0)
    a_matrix = _joined_axes(op, a, kept, shared + len(rows))
    b_matrix = _joined_axes(op, b, shared, inner)
    if a_matrix is None or b_matrix is None:
        return None
    y = op.MatMul(a_matrix, b_matrix)
    if (shared + len(rows) - kept, len(columns)) != (1, 1):
        sizes = op.Shape(y, end=kept), op.Shape(a, start=kept, end=shared + len(rows)), op.Shape(b, start=inner)
        y = op.Reshape(y, op.Concat(*sizes, axis=0), allowzero=1)
    return op.Transpose(y, perm=[(batch + rows + columns).index(letter) for letter in result])


def _joined_axes(op: Builder, x: Value, start: int, middle: int) -> Value | None:
    """Keeps the axes before `start`, and joins the others into two, which part at `middle`."""
    sizes = list(dims(x))
    groups = sizes[start:middle], sizes[middle:]
    if not all(len(group) == 1 or is_static(group) for group in groups):
        return None
    return op.reshape(x, sizes[:start] + [g[0] if len(g) == 1 else math.prod(map(int, g)) for g in groups])
