"""Loops and branches, as Python's own."""

from collections.abc import Sequence

import onnx_ir as ir

from .....graph import Ints, Value, constant, ints, is_constant, operands, producer, rank
from .....graph.values import known_dims
from .code import Code, emits
from .literals import as_tuple

_NO_LIMIT = 2**31 - 1  # how exporters say that only the condition ends a loop


def carried(code: Code, initial: Sequence[str], hint: str = "state") -> list[str]:
    """Returns variables that a loop may assign to, with these values at first."""
    variables = [code.variable(hint) for _ in initial]
    for variable, value in zip(variables, initial, strict=True):
        code.assign([variable], value)
    return variables


def update(code: Code, variables: Sequence[str], values: Sequence[str]) -> None:
    """Assigns all at once, since one's new value may be another's old one."""
    if changed := {variable: value for variable, value in zip(variables, values, strict=True) if variable != value}:
        code.assign(list(changed), ", ".join(changed.values()))


@emits("If")
def branch(code: Code, condition: Value, *, then_branch: ir.Graph, else_branch: ir.Graph) -> list[str]:
    results = [code.variable("result") for _ in code.node.outputs]
    with code.control_flow("branch"):
        for header, graph in ((f"if {code.tensor(condition)}", then_branch), ("else", else_branch)):
            with code.block(header):
                update(code, results, code.inline(graph))
    return results


@emits("Loop")
def loop(
    code: Code, count: Value | None = None, condition: Value | None = None, *initial: Value, body: ir.Graph
) -> list[str]:
    iteration, condition_in, *_ = body.inputs
    marker = producer(body.outputs[0], "Identity")
    condition_out = operands(marker)[0] if marker else body.outputs[0]
    starts = condition is None or _is_true(condition)
    is_counted = count is not None and starts and (condition_out is condition_in or _is_true(condition_out))
    with code.control_flow("loop"):
        is_bounded = count and (is_counted or not is_constant(count) or ints(count)[0] < _NO_LIMIT)
        limit = code.let(code.scalar(count), "count") if count and is_bounded else None
        first = code.tensor(condition) if condition else code.create("torch.tensor", True, like=condition_in)
        going, states = carried(code, [first], "going"), carried(code, list(map(code.tensor, initial)))
        scanned = carried(code, ["[]"] * (len(body.outputs) - 1 - len(states)), "steps")
        step = code.variable("step")
        if limit is None:
            code.assign([step], "0")
        with code.block(f"for {{}} in range({limit})", step) if limit else code.block(f"while {going[0]}"):
            if limit and not is_counted:
                with code.block(f"if not {going[0]}"):
                    code.assign([], "break")
            if known_dims(iteration) == ():
                code.sizes[iteration] = [step]
            else:
                code.tensors[iteration] = code.let(code.create("torch.tensor", f"[{step}]", like=iteration))
            code.tensors.update(zip(body.inputs[1:], going + states, strict=True))
            goes_on, *results = code.inline(body)
            for steps, result in zip(scanned, results[len(states) :], strict=True):
                code.assign([], f"{steps}.append({result})")
            update(code, states + going * (not is_counted), results[: len(states)] + [goes_on] * (not is_counted))
            if limit is None and iteration.uses():
                code.assign([step], f"{step} + 1")
        outputs = code.node.outputs[len(states) :]
        return states + [_stacked(code, steps, 0, value) for steps, value in zip(scanned, outputs, strict=False)]


def _is_true(value: Value) -> bool:
    return is_constant(value) and bool(constant(value))


def _stacked(code: Code, steps: str, axis: int, result: Value) -> str:
    """Returns the results of all steps as one tensor, which is empty if there were none."""
    sizes = known_dims(result) or (0,)
    if not result.uses() or (isinstance(sizes[axis], int) and sizes[axis]):
        return code.let(f"torch.stack({steps}, dim={axis})")
    stacked = code.variable("stacked")
    with code.block(f"if {steps}"):
        code.assign([stacked], f"torch.stack({steps}, dim={axis})")
    with code.block("else"):
        shape = as_tuple(size if isinstance(size, int) else 0 for size in sizes)
        code.assign([stacked], code.create("torch.zeros", shape, like=result))
    return stacked


@emits("Scan")
def scan(
    code: Code,
    *inputs: Value,
    body: ir.Graph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> list[str]:
    count = len(inputs) - num_scan_inputs
    outputs = code.node.outputs[count:]
    with code.control_flow("loop"):
        sequences = []
        for index, value in enumerate(inputs[count:]):
            axis = scan_input_axes[index] % rank(value) if scan_input_axes else 0
            flip = ".flip(0)" * bool(scan_input_directions and scan_input_directions[index])
            sequences.append(code.let(code.tensor(value) + f".movedim({axis}, 0)" * bool(axis) + flip, "sequence"))
        states = carried(code, list(map(code.tensor, inputs[:count])))
        scanned, step = carried(code, ["[]"] * len(outputs), "steps"), code.variable("step")
        with code.block(f"for {{}} in range(len({sequences[0]}))", step):
            results = code.inline(body, states + [code.let(f"{each}[{step}]", "item") for each in sequences])
            for index, (steps, result) in enumerate(zip(scanned, results[count:], strict=False)):
                is_reversed = scan_output_directions and scan_output_directions[index]
                code.assign([], f"{steps}.insert(0, {result})" if is_reversed else f"{steps}.append({result})")
            update(code, states, results[:count])
        axes = scan_output_axes or [0] * len(outputs)
        return states + [_stacked(code, *each) for each in zip(scanned, axes, outputs, strict=False)]
