"""Packs the usual distributions into two examples, for a model whose every run takes seconds."""

import math
from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array
from ...core.outline import Operand, Operation, Outline
from ...graph.axes.op_types import AXES_IN_PLACE
from ..case import Case
from .roles import Role
from .sampler import Sampler, has_results
from .shapes import Shape, Shapes, largest_shape, resized
from .values import NOISE, USUAL_DISTRIBUTIONS, Distribution

_COSTLY_PRODUCTS = 3.4e10  # for each example: twice those of VGG-16
_PRODUCTS_PER_VALUE = 64  # what it costs to write a value to memory, and to read it again
_KEEP_EXAMPLES_APART = AXES_IN_PLACE | {"Concat", "Flatten", "Gemm", "Identity", "Reshape", "Slice", "Softmax", "Split"}
_TAKE_SIZES = {"Reshape", "Resize", "Slice"}  # any other op would compute with the size of the batch


def _bands(random: np.random.Generator, shape: Shape) -> Array:
    """Returns noise around 0, with a band of values in 0..1 and one of zeros across its longest axis."""
    values = NOISE.draw(random, shape)
    axis = int(np.argmax(shape))
    along, eighth = np.moveaxis(values, axis, 0), shape[axis] // 8
    along[2 * eighth : 4 * eighth] = np.moveaxis(USUAL_DISTRIBUTIONS[2].draw(random, shape), axis, 0)[: 2 * eighth]
    along[5 * eighth : 7 * eighth] = 0
    return values


_SMALL, _LARGE = Distribution("bands of noise, 0..1 and zeros", _bands), USUAL_DISTRIBUTIONS[1]


def is_costly(sampler: Sampler) -> bool:
    """True if the inputs are signals, and a run costs much at the sizes that the graph fixes."""
    outline = sampler.source.outline
    if outline is None or any(purpose.role is not Role.SIGNAL for purpose in sampler.purposes.values()):
        return False
    products = 0
    for operation in outline.operations:
        products += _PRODUCTS_PER_VALUE * _fixed_size(operation.outputs[0], 1)
        if operation.op in ("Conv", "ConvTranspose") and (kernel := operation.inputs[1]) and kernel.is_constant:
            image = operation.outputs[0] if operation.op == "Conv" else operation.inputs[0]
            products += math.prod(kernel.shape) * _fixed_size(image, 2)
    return products > _COSTLY_PRODUCTS and all(len(spec.dims or ()) > 1 for spec in sampler.specs)


def _fixed_size(tensor: Operand | None, first_axis: int) -> int:
    """Returns the product of the sizes that are fixed, from an axis on."""
    return math.prod(size for size in ((tensor and tensor.dims) or ())[first_axis:] if isinstance(size, int))


def packed_cases(sampler: Sampler, shapes: Shapes) -> Iterator[Case]:
    """Yields the small values alone, so that the large ones do not drown them, and then a batch of both.

    If both models keep the examples apart, the batch is enough. If the source takes no batch, each comes alone.
    """
    single, pair = (resized(sampler.specs, shapes, batch=batch) for batch in (1, 2))
    small, large = sampler.draw(_SMALL, single), sampler.draw(_LARGE, single)
    both = None
    if all(pair[name][0] == 2 * single[name][0] for name in pair):
        # The large values lead: it is by the first example of each case that an output is seen to vary.
        inputs = {tensor_id: np.concatenate([large[tensor_id], small[tensor_id]]) for tensor_id in small}
        both = sampler.case(f"{_LARGE.label} beside {_SMALL.label}", inputs)
    if not (both and has_results(both) and _keeps_examples_apart(sampler.source.outline) and _has_two_examples(both)):
        if (first := sampler.case(_SMALL.label, small)) and has_results(first):
            yield from filter(None, [first, both or sampler.case(_LARGE.label, large)])
    elif sampler.target and _keeps_examples_apart(sampler.target.outline):
        shape = list(largest_shape(pair))
        yield both._replace(example_labels=((1, f"{_SMALL.label} {shape}"), (0, f"{_LARGE.label} {shape}")))
    else:
        yield both.example(1, f"{_SMALL.label} {list(largest_shape(single))}")
        yield both


def _has_two_examples(case: Case) -> bool:
    return all(value.shape[:1] == (2,) for value in (case.inputs | case.expected).values())


def _only_fills(operation: Operation) -> bool:
    """True if its result has a size from the batch, but no value."""
    first = operation.inputs[0] if operation.inputs else None
    return operation.op == "ConstantOfShape" or (operation.op == "Expand" and bool(first and first.is_constant))


def _keeps_examples_apart(outline: Outline | None) -> bool:
    """True if the graph shows that each example's results depend on that example alone."""
    if outline is None:
        return False
    batches = {x.dims[0] for x in outline.inputs.values() if x.dims}
    filled = {each.outputs[0] for each in outline.operations if _only_fills(each)}
    sizes = {y for y in outline.from_shapes if not y.is_constant} - filled
    return all(
        each.op in _KEEP_EXAMPLES_APART
        and each.op != "CumSum"
        and not each.attributes.get("training_mode")
        and all(y.dims and y.dims[0] in batches for y in each.outputs)
        and each.attributes.get("axis") not in (0, -len(each.outputs[0].dims or ()))
        and (each.op in _TAKE_SIZES or sizes.isdisjoint(each.inputs))
        for each in outline.operations
        if each.outputs[0] not in outline.from_shapes
    )
