"""Tells what an input is for, from the ops that read it in either model. Its name plays no part."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ...core.signature import TensorSpec
from ...formats.runner import Trait
from ..models.model import ModelUnderTest
from ..tensor_ids import IN
from .uses import COMPARISONS, LIMITS, LOOKUPS, Use, numbers, scalar, uses_of

_LENGTH_OPERANDS = {("LSTM", 4), ("GRU", 4), ("RNN", 4), ("ReverseSequence", 1)}
_SIZE_OPERANDS = {("ConstantOfShape", 0), ("Expand", 1), ("Loop", 0), ("Pad", 1), ("Range", 1), ("Reshape", 1)}
_SIZE_OPERANDS |= {("Resize", 3), ("Slice", 1), ("Slice", 2), ("Tile", 1), ("TopK", 1)}
_SETTING_OPERANDS = {("NonMaxSuppression", 3), ("NonMaxSuppression", 4), ("Resize", 2)}
_MASKING_PENALTY = 1e3  # added to a logit, it leaves a softmax nothing
_MOST_LANDMARKS = 16


class Role(Enum):
    """What an input is for, which decides the values that it may take."""

    SIGNAL = auto()
    INDEX = auto()
    """Picks rows of a table."""
    LENGTH = auto()
    """Says how many steps of a sequence count."""
    COUNT = auto()
    """An integer that may be a size, and so must be small and positive."""
    INTEGER = auto()
    MASK = auto()
    CONTINUATION = auto()
    """A flag for each time step: 0 starts a new sequence."""
    REGIONS = auto()
    IMAGE_SIZE = auto()
    SETTING = auto()
    """A threshold or a factor beside the real input. At 0 or above 1, a loop that it controls may never end."""
    DIVISOR = auto()
    """A setting that divides. A small one would blow up any size that is computed from it."""


class Lookup(NamedTuple):
    """A table whose rows an input picks."""

    model: ModelUnderTest
    use: Use
    indices: range
    """The values of the input that reach its rows."""


@dataclass(frozen=True)
class Purpose:
    """What the graphs say of one input."""

    role: Role
    lookups: Sequence[Lookup] = ()
    """The longest table first."""
    landmarks: Sequence[float] = ()
    """The values that it is compared with or limited to, such as a padding index."""


def purpose_of(spec: TensorSpec, is_alone: bool, models: Sequence[ModelUnderTest]) -> Purpose:
    """Returns what an input is for. The source is the first of `models`."""
    models = [model for model in models if IN + spec.name in model.bindings]
    uses: list[Use] = []
    lookups: list[Lookup] = []
    for model in models:
        outline, tensor = model.outline, model.bindings[IN + spec.name].tensor
        own = uses_of(outline, outline.inputs[tensor]) if outline and tensor in outline.inputs else []
        uses += own
        lookups += [Lookup(model, use, indices) for use in own if (indices := _indices(use, np.dtype(spec.dtype)))]
    landmarks = list(dict.fromkeys(value for use in uses for value in _landmarks(use)))[:_MOST_LANDMARKS]
    lookups.sort(key=lambda lookup: -len(lookup.indices))
    return Purpose(_role(spec, is_alone, models, uses), lookups, landmarks)


def table_length(use: Use) -> int | None:
    """Returns the number of rows among which a use picks, if it picks rows and that number is fixed."""
    operation = use.operation
    if (operation.op, use.position) == ("OneHot", 0):
        return int(scalar(operation.inputs[1]) or 0) or None
    if operation.op not in LOOKUPS or use.position != 1 or not (dims := use.others[0].dims):
        return None
    length = dims[operation.attributes.get("axis", operation.attributes.get("batch_dims", 0))]
    return length if isinstance(length, int) else None


def _indices(use: Use, dtype: np.dtype[np.generic]) -> range | None:
    if (length := table_length(use)) is None or dtype.kind == "b" or use.path.scale < 0:
        return None
    if dtype.kind == "f" and use.path.scale > 1:  # a signal that is quantized, as for a colour table
        return None
    start, stop = max(math.ceil(use.path.input_for(0)), -length), math.ceil(use.path.input_for(length))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        start, stop = max(start, limits.min), min(stop, limits.max + 1)
    # An index that is shifted up leaves the first rows to something else.
    return range(max(start, 0) if stop > 0 else start, stop)


def _landmarks(use: Use) -> Iterator[float]:
    if use.operation.op == "Cast":  # to bool
        yield use.path.input_for(0)
    elif use.operation.op in COMPARISONS | LIMITS:
        for values in map(numbers, use.others):
            if values is not None:
                yield from (use.path.input_for(float(x)) for x in np.unique(values) if abs(float(x)) < 1e30)


def _role(spec: TensorSpec, is_alone: bool, models: Sequence[ModelUnderTest], uses: Sequence[Use]) -> Role:
    # The frameworks' own ops tell what lowering hides, and are all there is for a model that cannot be read.
    steps = [use for model in models for use in model.graph.uses(model.bindings[IN + spec.name].tensor)]
    operands = {(use.operation.op, use.position) for use in uses}
    kind, dims = np.dtype(spec.dtype).kind, spec.dims or ()
    second = [step for step, position, _ in steps if position == 1]
    if kind == "b":
        return Role.MASK
    if kind == "f" and len(dims) == 2 and any(step.has(Trait.RECURRENT) for step in second):
        return Role.CONTINUATION
    if kind == "f" and any(step.has(Trait.POOLS_REGIONS) for step in second):
        return Role.REGIONS
    if any(step.has(Trait.PROPOSES) and position == len(step.inputs[:3]) - 1 for step, position, _ in steps):
        return Role.IMAGE_SIZE
    if operands & _LENGTH_OPERANDS:
        return Role.LENGTH
    picks = [use for use in uses if (use.operation.op in LOOKUPS and use.position) or use.operation.op == "OneHot"]
    if kind == "f":  # a coordinate that is also interpolated, or a signal that is quantized, needs its fractions
        whole = {use.path.columns for use in uses if use not in picks and use.operation.op not in COMPARISONS | LIMITS}
        picks = [use for use in picks if use.path.scale <= 1 and (use.others[0].is_constant or not whole)]
    if picks:
        return Role.INDEX
    if not uses and any(step.has(Trait.EMBEDS) or (step.has(Trait.GATHERS) and kind != "f") for step, _, _ in steps):
        return Role.INDEX
    others = [use for use in uses if use.operation.op not in ("CumSum", "ReduceSum")]  # which count a mask's ones
    is_switch = bool(others) and all(_is_switching(use, kind, len(dims)) for use in others)
    if not is_alone and (is_switch or any(map(_is_penalty, uses))):
        return Role.MASK
    if not is_alone and dims[-1:] in ((2,), (3,)) and len(dims) <= 2 and any(map(_is_clipping, uses)):
        return Role.IMAGE_SIZE
    if kind in "iu":
        if spec.dtype in (np.int8, np.uint8, np.int16) or len(dims) == 4:
            return Role.SIGNAL
        if not is_alone and len(dims) <= 2 and any(_is_counting_steps(use, models) for use in uses):
            return Role.LENGTH
        if any(_reaches_lookup(use, models) for use in uses):
            return Role.INDEX
        is_calculated = steps and all(step.has(Trait.ARITHMETIC) for step, _, _ in steps)
        return Role.INTEGER if is_calculated and not operands & _SIZE_OPERANDS else Role.COUNT
    is_threshold = bool(uses) and all(use.operation.op in COMPARISONS for use in uses)
    is_list = len(dims) == 1 and (is_threshold or _are_factors_of_a_size(uses, models))
    if is_alone or not (dims in ((), (1,)) or operands & _SETTING_OPERANDS or is_list):
        return Role.SIGNAL
    return Role.DIVISOR if any(_divides_a_size(use, models) for use in uses) else Role.SETTING


def _is_penalty(use: Use) -> bool:
    """True if the input is added to something as 0 for one of 0 and 1, and as a huge number for the other."""
    op, path = use.operation.op, use.path
    return op in ("Add", "Sub") and abs(path.scale) >= _MASKING_PENALTY and 0 in (path.offset, path.scale + path.offset)


def _is_switching(use: Use, kind: str, rank: int) -> bool:
    """True if the use tells only 0 from 1: as a condition, or as an integer factor of a computed tensor."""
    op = use.operation.op
    if op == "Cast" or (op == "Equal" and rank > 1 and scalar(use.others[0]) in (0, 1)):
        return True
    is_factor = op == "Mul" and not use.others[0].is_constant and use.others[0].dtype.kind == "f"
    return is_factor and kind != "f" and rank in (2, 3) and abs(use.path.scale) == 1


def _is_clipping(use: Use) -> bool:
    """True if one column of the input is the upper limit of a computed tensor, as an image's size is of boxes."""
    is_limit = use.operation.op == "Min" or (use.operation.op, use.position) == ("Clip", 2)
    return is_limit and use.path.columns is not None and not use.others[0].is_constant


def _is_counting_steps(use: Use, models: Sequence[ModelUnderTest]) -> bool:
    """True if the input is compared with the numbers of a sequence's steps."""
    if use.operation.op not in COMPARISONS:
        return False
    other, values = use.others[0], numbers(use.others[0])
    if values is not None:
        return values.size > 1 and np.array_equal(values, np.arange(values.size))
    return any(model.outline and other in model.outline.from_shapes for model in models)


def _reaches_lookup(use: Use, models: Sequence[ModelUnderTest]) -> bool:
    """True if a sum of the input and something else picks rows, as when fields share one table."""
    result = use.operation.outputs[0]
    outlines = (model.outline for model in models if model.outline and use.operation.op == "Add")
    return any(table_length(later) for outline in outlines for later in uses_of(outline, result))


def _are_factors_of_a_size(uses: Sequence[Use], models: Sequence[ModelUnderTest]) -> bool:
    """True if each number of the input is used alone, and a size follows from one, as from the pace of a voice."""
    if not all(len(use.path.columns or ()) == 1 for use in uses):
        return False
    reached = {y for use in uses for y in use.operation.outputs}
    for operation in (each for model in models if model.outline for each in model.outline.operations):
        positions = [position for position, x in enumerate(operation.inputs) if x in reached]
        if any((operation.op, position) in _SIZE_OPERANDS for position in positions):
            return True
        if positions and operation.op not in ("Shape", "Size"):
            reached.update(operation.outputs)
    return False


def _divides_a_size(use: Use, models: Sequence[ModelUnderTest]) -> bool:
    if (use.operation.op, use.position) != ("Div", 1):
        return use.operation.op == "Reciprocal"
    dividend = use.others[0]
    return dividend.is_constant or any(m.outline and dividend in m.outline.from_shapes for m in models)
