"""Finds the first layer at which an architecture computes something that its source graph does not.

The two need share no names, so tensors are compared by value. A layer may well have no counterpart, as a BatchNorm before
its Scale has none; it is at fault only if nothing after it has one either.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..arrays import Array, Tensors
from ..formats import write_graph
from ..graph import Builder, Model, Value, operands
from ..interface import Interface, Source
from ..options import Options
from ..parity.runners import Step, open_runner
from ..passes.channels_first import TO_NCHW

_ONLY_MOVE = ("Flatten", "Reshape", "Permute", "Transpose")


def find_departure(
    source: Source, interface: Interface, transposed: frozenset[str], model: Model, inputs: Tensors, options: Options
) -> str | None:
    """`model` is the architecture with its weights, which this uses up. `inputs` are in the source's layout."""
    runner = open_runner(source, options)
    feeds = {port.tensor: inputs[port.name] for port in interface.inputs} | interface.pins
    steps = runner.steps(list(feeds), [port.tensor for port in interface.outputs])
    theirs = feeds | runner.run(feeds, [name for step in steps for name in step.outputs])
    results = {name: operands(marker)[0] for name, value in model.outputs.items() if (marker := value.producer())}
    ours = _every_tensor(model, {name: x.transpose(TO_NCHW) if name in transposed else x for name, x in inputs.items()})
    equal = _counterparts(ours, theirs, options.tolerance)

    sound = {value for value, names in equal.items() if names}
    for node in reversed(model.graph):
        if not sound.isdisjoint(node.outputs):
            sound.update(filter(None, node.inputs))
    for value in ours:
        origin = model.origins[value]
        if value not in sound and origin.op not in _ONLY_MOVE:
            last = _last_counterparts(value, equal)
            return (
                f"The architecture first departs from the source at {origin.op} {origin.layer!r}: "
                f"its inputs are right, but its result is none that the source computes.{_next(last, steps, equal)}"
            )
    for port in interface.outputs:
        if (names := equal.get(results[port.name])) and port.tensor not in names:
            return (
                f"The architecture ends early: its output {port.name!r} is the source's {names[-1]!r}, "
                f"not {port.tensor!r}.{_next(names, steps, equal)}"
            )
    return None


def _every_tensor(model: Model, inputs: Tensors) -> dict[Value, Array]:
    """The inputs, and what each layer gives, in order."""
    computed = [value for node in model.graph for value in node.outputs if value in model.origins]
    op = Builder(model)
    probes = {f"modelport probe {index}": value for index, value in enumerate(computed)}
    for name, value in probes.items():
        op.output(name, value)
    given = {model.inputs[name]: array for name, array in inputs.items()}
    with tempfile.TemporaryDirectory() as folder:
        written = write_graph(model, Path(folder, "probed.onnx"), Options())
        arrays = open_runner(written.files, Options()).run(inputs, list(probes))
    return given | {value: arrays[name] for name, value in probes.items()}


def _counterparts(ours: dict[Value, Array], theirs: Tensors, tolerance: float) -> dict[Value, list[str]]:
    """The source's tensors that equal each of ours, with their channels first or last."""
    by_size: dict[int, list[tuple[str, Array, float]]] = {}
    for name, array in theirs.items():
        if array.dtype.kind in "iuf" and array.size:
            by_size.setdefault(array.size, []).append((name, array, float(np.abs(array).max())))
    equal: dict[Value, list[str]] = {}
    for value, got in ours.items():
        largest = float(np.abs(got.astype(float)).max(initial=0))
        equal[value] = [
            name
            for name, wanted, scale in by_size.get(got.size, ())
            if abs(largest - scale) <= tolerance * scale and _agree(got, wanted, tolerance * scale)
        ]
    return equal


def _agree(got: Array, wanted: Array, margin: float) -> bool:
    views = [wanted, np.moveaxis(wanted, -1, 1)] if wanted.ndim > 2 else [wanted]
    return any(bool((np.abs(view.ravel() - got.ravel()) <= margin).all()) for view in views)


def _last_counterparts(value: Value, equal: dict[Value, list[str]]) -> list[str]:
    """Those of the nearest tensors before `value` that have any."""
    pending, seen, names = [value], {value}, []
    while pending:
        if found := equal.get(current := pending.pop()):
            names += found
        elif node := current.producer():
            pending += [earlier for earlier in filter(None, node.inputs) if earlier not in seen]
            seen.update(pending)
    return names


def _next(tensors: Sequence[str], steps: Sequence[Step], equal: dict[Value, list[str]]) -> str:
    """What the source does with `tensors` that the architecture does nowhere."""
    reproduced = {name for names in equal.values() for name in names}
    readers = [step for step in steps if set(tensors) & set(step.inputs) and reproduced.isdisjoint(step.outputs)]
    named = " and ".join(f"{step.op} {step.name!r}" for step in readers[:3])
    return f" There the source goes on with {named}." if readers else ""
