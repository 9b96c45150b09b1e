"""Ops that pick elements, or put them in place."""

from .....core.errors import UnsupportedError
from .....graph import Value, constant, dims, dtype, ints, is_constant, lazy, rank
from .....graph.values import from_front, known_dims
from .code import Code, emits, precision, stored
from .dense import is_matrix
from .literals import as_int, call, subscript

_BEYOND = 2**31 - 2  # how exporters say "to the end"
_COMBINING = ("Add", "Clip", "Concat", "Div", "Max", "Min", "Mod", "Mul", "Range", "Sum", "Where")
_COUNTING = ("ArgMax", "ArgMin", "NonZero", "Shape", "Size", "TopK")
_REDUCTIONS = {"none": None, "add": '"sum"', "mul": '"prod"', "max": '"amax"', "min": '"amin"'}


@emits("Slice")
def slice_(
    code: Code, x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> str:
    """PyTorch has no negative step, so such an axis is flipped first."""
    tensor, firsts, lasts = code.tensor(x), code.ints(starts), code.ints(ends)
    chosen = ints(axes) if axes else tuple(range(len(firsts)))
    if chosen and min(chosen) < 0 and (known_dims(x) is not None or max(chosen) >= 0):
        chosen = tuple(from_front(axis, rank(x)) for axis in chosen)
    slices = {}
    for axis, start, end, step in zip(chosen, firsts, lasts, ints(steps) if steps else [1] * len(chosen), strict=True):
        size = as_int(code.size(x, axis))
        if step < 0:
            if size and (first := as_int(start)) is not None:
                start = str(max(first, -size))
            tensor, start, end = code.let(f"{tensor}.flip({axis})"), _mirrored(start), _mirrored(end)
        start = "" if (first := as_int(start)) is not None and (first == 0 or first <= -_BEYOND) else start
        end = "" if (as_int(end) or 0) >= (size or _BEYOND) else end
        if start or end or abs(step) > 1:
            slices[axis] = f"{start}:{end}" + f":{abs(step)}" * (abs(step) > 1)
    return subscript(tensor, slices)


def _mirrored(index: str) -> str:
    return f"-1 - {index}" if (value := as_int(index)) is None else str(-1 - value)


@emits("Gather")
def gather(code: Code, x: Value, indices: Value, *, axis: int = 0) -> str:
    if is_matrix(x) and axis in (0, -2) and indices not in code.sizes and x.name:
        rows, width = lazy(x).shape
        state = {"weight": stored(x)}
        code.matrices.setdefault(x.name, state["weight"])
        layer = code.layer(
            "embedding", "Embedding", state, num_embeddings=rows, embedding_dim=width, dtype=precision(x)
        )
        ids = code.tensor(indices)
        return f"{layer}({ids} + {rows} * ({ids} < 0))" if _may_be_negative(indices) else f"{layer}({ids})"
    if code.has_ints(indices) and dims(indices) != (0,):
        index = f"[{', '.join(code.ints(indices))}]" if rank(indices) else code.ints(indices)[0]
    else:
        index = code.tensor(indices)
    return subscript(code.tensor(x), {axis: index})


def _may_be_negative(indices: Value) -> bool:
    """True if the model itself can make an index negative: by subtraction, or from floats. Its inputs are ids."""
    pending, seen = [indices], {indices}
    while pending:
        value = pending.pop()
        if is_constant(value):
            if (constant(value) < 0).any():
                return True
        elif (node := value.producer()) and dtype(value).kind != "b":
            if node.op_type in ("Sub", "Neg") or dtype(value).kind == "f":
                return True
            if node.op_type not in _COUNTING:
                inputs = set(filter(None, node.inputs if node.op_type in _COMBINING else node.inputs[:1])) - seen
                pending += inputs
                seen |= inputs
    return False


def _element_indices(code: Code, x: Value, indices: Value, axis: int) -> str:
    index = code.tensor(indices) + ".long()" * (dtype(indices).name != "int64")
    is_natural = is_constant(indices) and (constant(indices) >= 0).all()
    return index if is_natural else code.let(f"{index} % {code.size(x, axis)}", "index")


@emits("GatherElements")
def gather_elements(code: Code, x: Value, indices: Value, *, axis: int = 0) -> str:
    return call(f"{code.tensor(x)}.gather", axis, _element_indices(code, x, indices, axis))


@emits("ScatterElements")
def scatter_elements(
    code: Code, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> str:
    how = _reduction(reduction)
    method = f"{code.tensor(x)}.scatter{'_reduce' if how else ''}"
    return call(method, axis, _element_indices(code, x, indices, axis), code.tensor(updates), reduce=how)


@emits("GatherND")
def gather_nd(code: Code, x: Value, indices: Value, *, batch_dims: int = 0) -> str:
    if batch_dims:
        return call("gather_nd", code.tensor(x), code.tensor(indices), batch_dims)
    return f"{code.tensor(x)}[{code.tensor(indices)}.unbind(-1)]"


@emits("ScatterND")
def scatter_nd(code: Code, x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> str:
    return call("scatter_nd", *map(code.tensor, (x, indices, updates)), reduce=_reduction(reduction))


def _reduction(name: str) -> str | None:
    if name not in _REDUCTIONS:
        raise UnsupportedError(f"it has the reduction {name!r}")
    return _REDUCTIONS[name]


@emits("NonZero")
def non_zero(code: Code, x: Value) -> str:
    return f"{code.tensor(x)}.nonzero().T"


@emits("Compress")
def compress(code: Code, x: Value, condition: Value, *, axis: int | None = None) -> str:
    tensor = code.tensor(x) + ".flatten()" * (axis is None)
    return call(f"{tensor}.index_select", axis or 0, code.let(f"{code.tensor(condition)}.nonzero()[:, 0]", "index"))


@emits("OneHot")
def one_hot(code: Code, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> str:
    """F.one_hot refuses an index out of range, which here gives a row with nothing on."""
    count, index = code.ints(depth)[0], code.let(f"{code.tensor(indices)}.long().unsqueeze(-1)", "index")
    classes = code.let(f"torch.arange({count}, device={index}.device)", "classes")
    is_on = code.let(f"({index} == {classes}) | ({index} + {count} == {classes})", "is_on")
    levels = code.tensor(values)
    return f"torch.where({is_on}, {levels}[1], {levels}[0])" + f".movedim(-1, {axis})" * (axis != -1)


@emits("ReverseSequence")
def reverse_sequence(code: Code, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> str:
    perm = [time_axis, batch_axis, *range(2, rank(x))]
    y = code.let(call("reverse_sequences", code.permute(code.tensor(x), perm), code.tensor(lengths)))
    return code.permute(y, perm)


@emits("NonMaxSuppression")
def non_max_suppression(
    code: Code,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    iou: Value | None = None,
    least_score: Value | None = None,
    *,
    center_point_box: int = 0,
) -> str:
    return call(
        "non_max_suppression",
        code.tensor(boxes),
        code.tensor(scores),
        max_per_class=code.scalar(most) if most else 0,
        iou_threshold=code.scalar(iou) if iou else 0.0,
        score_threshold=code.scalar(least_score) if least_score else "-math.inf",
        centered=bool(center_point_box) or None,
    )
