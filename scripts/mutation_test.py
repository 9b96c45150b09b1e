#!/usr/bin/env python3
"""Plants faults in converted models, and counts how many `modelport verify` catches and locates.

    python scripts/mutation_test.py FOLDER... [--per-kind N] [--anonymous]

Each folder below those given holds one model: a case.json with its files (`source`) and any options (`args`), and a
record of real inputs, golden.npz. Those inputs only measure what a fault does; `verify` is not shown them.
Each model must first pass without a fault.
"""

import argparse
import copy
import json
import random
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import modelport
from modelport.cli import build_parser
from modelport.reporting import Fault, Verdict

HARMFUL = 1e-3  # a fault that moves an output by more than this share of its range must be caught
LEAST_LOCATED = 0.95


class Site:
    """One node of a model. Each change returns whether it applied."""

    def __init__(self, model: onnx.ModelProto, index: int) -> None:
        self.model, self.graph, self.node = model, model.graph, model.graph.node[index]
        self.index = index
        self.attributes = {item.name: helper.get_attribute_value(item) for item in self.node.attribute}

    def weight(self, position: int) -> Any:
        names = self.node.input[position : position + 1]
        return next((numpy_helper.to_array(tensor) for tensor in self.graph.initializer if tensor.name in names), None)

    def change_weight(self, position: int, change: Callable[[Any], Any]) -> bool:
        if (old := self.weight(position)) is None or np.shape(new := change(old)) != old.shape or (new == old).all():
            return False
        self.node.input[position] += "/changed"  # other nodes may share the old one
        self.graph.initializer.append(numpy_helper.from_array(np.array(new, old.dtype), self.node.input[position]))
        return True

    def change(self, name: str, default: Any, change: Callable[[Any], Any]) -> bool:
        old = self.attributes.get(name, default)
        kept = [item for item in self.node.attribute if item.name != name]
        self.node.ClearField("attribute")
        self.node.attribute.extend([*kept, helper.make_attribute(name, change(old))])
        return bool(change(old) != old)

    def reverse_inputs(self) -> bool:
        self.node.input[:] = self.node.input[::-1]
        return len(set(self.node.input)) > 1

    def add(self, op: str, *operands: Any, before: bool = False, **attributes: Any) -> bool:
        """Puts a further op on the node's result or, with `before`, on its first input."""
        ends = self.node.input if before else self.node.output
        old, new = ends[0], f"{self.node.output[0]}/{op}"
        constants = [numpy_helper.from_array(np.float32(value), f"{new}/{value}") for value in operands]
        self.graph.initializer.extend(constants)
        read, written = (old, new) if before else (new, old)
        node = helper.make_node(op, [read, *(item.name for item in constants)], [written], new, **attributes)
        ends[0] = new
        self.graph.node.insert(self.index + (not before), node)
        return True

    def upstream(self, name: str) -> list[onnx.NodeProto]:
        needed, found = {name}, []
        for node in reversed(self.graph.node):
            if not needed.isdisjoint(node.output) and node.op_type != "Shape":
                needed.update(node.input)
                found.append(node)
        return found


def _shifted(pads: Sequence[int]) -> list[int]:
    """Returns the pads with one cell moved to the other side."""
    starts, ends = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    moves = [-1 if start else 1 if end else 0 for start, end in zip(starts, ends, strict=True)]
    return [*np.add(starts, moves).tolist(), *np.subtract(ends, moves).tolist()]


def _other_gate_order(site: Site) -> bool:
    gates = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2]}[site.node.op_type]

    def reordered(weight: Any) -> Any:
        return weight.reshape(len(weight), len(gates), -1)[:, gates].reshape(weight.shape)

    return site.change_weight(1, reordered) and site.change_weight(2, reordered)


def _without_limit(site: Site) -> bool:
    return site.change_weight(2, lambda top: np.where(top == 6, np.inf, top))


def _other_corners(mode: bytes) -> bytes:
    return b"half_pixel" if mode in (b"asymmetric", b"align_corners") else b"align_corners"


def _lost_rows(site: Site) -> bool:
    def spoiled(table: Any) -> Any:
        return np.concatenate([table[: len(table) // 4 + 1], 0 * table[len(table) // 4 + 1 :]])

    return site.change_weight(0, lambda table: spoiled(table) if table.ndim > 1 else table)


def _lost_mask(site: Site) -> bool:
    ops = [{node.op_type for node in site.upstream(name)} for name in site.node.input]
    are_masks = ["Cast" in found and found.isdisjoint({"Gather", "MatMul", "Gemm", "Conv"}) for found in ops]
    if sum(are_masks) != 1 or not all(ops):
        return False
    del site.node.input[are_masks.index(True)]
    site.node.op_type = "Identity"
    return True


def _small_columns_negated(matrix: Any) -> Any:
    sizes = np.abs(matrix).max(axis=-2, keepdims=True)
    return np.where(sizes < sizes.max(), -matrix, matrix)


def _swapped_projections(site: Site) -> bool:
    """Exchanges the matrices of two dense layers that read one tensor, as Q and K do."""
    nodes, ours = site.graph.node, site.weight(1)
    others = [node for node in nodes if node.op_type == "MatMul" and node.input[0] == site.node.input[0]]
    other = next((node for node in others if node != site.node), None)
    if other is None or ours is None or np.shape(Site(site.model, list(nodes).index(other)).weight(1)) != ours.shape:
        return False
    site.node.input[1], other.input[1] = other.input[1], site.node.input[1]
    return True


def _other_gelu(site: Site) -> bool:
    if site.node.op_type == "Gelu":
        return site.change("approximate", b"none", lambda kind: b"tanh" if kind == b"none" else b"none")
    site.node.op_type = "Tanh"
    return site.add("Mul", 1.2, before=True)


def _other_type(site: Site, *, of_input: bool) -> bool:
    name = (site.node.input if of_input else site.node.output)[0]
    declared = next((v for v in (site.graph.input if of_input else site.graph.output) if v.name == name), None)
    if declared is None or sum(name in node.input for node in site.graph.node) != of_input:
        return False
    old, declared.type.tensor_type.elem_type = declared.type.tensor_type.elem_type, onnx.TensorProto.DOUBLE
    return old != onnx.TensorProto.DOUBLE and site.add(
        "Cast", before=of_input, to=old if of_input else onnx.TensorProto.DOUBLE
    )


def _constant(position: int, change: Callable[[Any], Any]) -> Callable[[Site], bool]:
    return lambda site: site.change_weight(position, change)


_ENDS = ("Conv", "Gemm", "MatMul", "Gather", "Add", "Mul", "Concat", "Softmax", "ArgMax", "QuantizeLinear")
_QUANTIZING = ("QuantizeLinear", "DequantizeLinear", "QLinearConv", "QLinearMatMul")
_CONVOLUTIONS, _POOLS = ("Conv", "ConvTranspose"), ("MaxPool", "AveragePool")
_NORMS = ("BatchNormalization", "InstanceNormalization", "LayerNormalization")
KINDS: dict[str, tuple[Sequence[str], Callable[[Site], bool]]] = {
    "flipped kernel": (_CONVOLUTIONS, lambda site: site.change_weight(1, lambda w: w[..., ::-1, ::-1])),
    "transposed kernel": (_CONVOLUTIONS, lambda site: site.change_weight(1, lambda w: w.swapaxes(-1, -2))),
    "reshaped dense matrix": (("Gemm", "MatMul"), lambda site: site.change_weight(1, lambda w: w.T.reshape(w.shape))),
    "lost bias": ((*_CONVOLUTIONS, "Gemm"), lambda site: site.change_weight(2, np.zeros_like)),
    "lost mean": (_NORMS[:1], lambda site: site.change_weight(3, np.zeros_like)),
    "wrong epsilon": (_NORMS, lambda site: site.change("epsilon", 1e-5, lambda e: 1e-3 if e < 5e-4 else 1e-5)),
    "ReLU6 as ReLU": (("Clip",), _without_limit),
    "shifted pads": (
        (*_CONVOLUTIONS, *_POOLS),
        lambda site: "pads" in site.attributes and site.change("pads", (), _shifted),
    ),
    "pooling rounding": (_POOLS, lambda site: site.change("ceil_mode", 0, lambda on: 1 - on)),
    "pooling divisor": (_POOLS[1:], lambda site: site.change("count_include_pad", 0, lambda on: 1 - on)),
    "resize mode": (("Resize",), lambda site: site.change("coordinate_transformation_mode", b"", _other_corners)),
    "softmax axis": (("Softmax",), lambda site: site.change("axis", -1, lambda axis: int(axis == 0))),
    "concat order": (("Concat",), Site.reverse_inputs),
    "gate order": (("LSTM", "GRU"), _other_gate_order),
    "swapped operands": (("Sub", "Div"), Site.reverse_inputs),
    "wrong slope": (("PRelu",), lambda site: site.change_weight(1, lambda slope: slope[::-1])),
    "undivided LRN alpha": (("LRN",), lambda site: site.change("alpha", 1e-4, lambda a: a * site.attributes["size"])),
    "lost rows of a table": (("Gather", "Slice"), _lost_rows),
    "lost mask": (("Add", "Mul"), _lost_mask),
    "scaled scores": (("Sigmoid",), lambda site: site.add("Mul", 0.6)),
    "negated small columns": (("MatMul",), _constant(1, lambda w: _small_columns_negated(w) if w.ndim > 1 else w)),
    "class order": (("Gather",), _constant(1, np.flip)),
    "moved threshold": (("Greater", "Less"), _constant(1, lambda limit: limit * 1000)),
    "added limit": (("Relu", "Exp"), lambda site: site.add("Min", 6)),
    "input type": (_ENDS, lambda site: _other_type(site, of_input=True)),
    "output type": (_ENDS, lambda site: _other_type(site, of_input=False)),
    "swapped Q and K": (("MatMul",), _swapped_projections),
    "wrong added epsilon": (("Add",), _constant(1, lambda e: e + 1e-2 if e.size == 1 and 0 < e.item() < 1e-3 else e)),
    "wrong GELU": (("Erf", "Gelu"), _other_gelu),
    "wrong scale": (_QUANTIZING, _constant(1, lambda scale: scale * 1.1)),
    "wrong zero point": (_QUANTIZING, _constant(2, lambda zero: zero ^ 4)),
}


class Outcome(NamedTuple):
    """What became of one planted fault."""

    kind: str
    node: str
    is_harmful: bool
    is_caught: bool
    is_located: bool
    """The layer that each verdict names is the one that was changed."""
    is_node_named: bool
    """So is the very node, where one layer became several."""
    named: str
    is_steady: bool
    """Renaming the inputs and tensors, if that was tried, left the verdict as it was."""


def mutants(model: onnx.ModelProto, per_kind: int, kinds: Sequence[str]) -> Iterator[tuple[str, int, onnx.ModelProto]]:
    """Yields copies of the model with one fault each, with the fault's kind and the node's index."""
    for kind in kinds:
        op_types, plant = KINDS[kind]
        indices = [index for index, node in enumerate(model.graph.node) if node.op_type in op_types]
        random.Random(kind).shuffle(indices)
        planted, mutant = 0, copy.deepcopy(model)
        for index in indices:
            if planted < per_kind and plant(Site(mutant, index)):
                planted += 1
                yield kind, index, mutant
                mutant = copy.deepcopy(model)
            elif mutant.graph.node[index] != model.graph.node[index] or mutant.graph.input != model.graph.input:
                mutant = copy.deepcopy(model)


def anonymize(graph: onnx.GraphProto) -> None:
    """Leaves no name but the outputs' in common with the source, as some other converters do."""
    inner = {name for node in graph.node for name in node.output} - {"", *(value.name for value in graph.output)}
    inner |= {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    names = {name: f"t{number}" for number, name in enumerate(sorted(inner))}

    def rename(body: onnx.GraphProto) -> None:
        for number, node in enumerate(body.node):
            node.name = f"n{number}"
            node.input[:], node.output[:] = ([names.get(n, n) for n in old] for old in (node.input, node.output))
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    rename(attribute.g)

    rename(graph)
    for value in graph.input:
        value.name = names.get(value.name, value.name)


def run(model: onnx.ModelProto, inputs: Mapping[str, Any]) -> Any:
    """Returns a model's outputs in ONNX Runtime."""
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, inputs)


def is_harmful(mutant: onnx.ModelProto, inputs: Mapping[str, Any], reference: Sequence[Any]) -> bool:
    """True if the mutant fails to run, or moves an output by more than HARMFUL."""
    try:
        pairs = list(zip(run(mutant, inputs), reference, strict=True))
    except Exception:  # the runtime's errors share no base class
        return True
    return any(_differ(actual, expected) for actual, expected in pairs if expected.size or actual.size)


def _differ(actual: Any, expected: Any) -> bool:
    """Each column of a long table has its own range, as scores have beside boxes."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return True
    rows = np.atleast_2d(expected * 1.0).reshape(-1, expected.shape[-1] if expected.ndim else 1)
    ranges = np.minimum(np.ptp(rows), np.maximum(10 * np.ptp(rows, axis=0), 1)) if len(rows) >= 100 else np.ptp(rows)
    return not (np.abs(actual.reshape(rows.shape) - rows) <= HARMFUL * ranges).all()


def try_model(
    source: Sequence[Path],
    inputs: Mapping[str, Any],
    options: Mapping[str, Any],
    per_kind: int,
    anonymous: bool = False,
) -> Iterator[Outcome]:
    """Converts a model, plants faults in the result, and yields what `verify` made of each.

    A batch norm can be changed only where it is not folded away, so the model is converted both ways.
    """
    norm_kinds = [kind for kind, (op_types, _) in KINDS.items() if op_types[0] in _NORMS]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")

        def verdict_on(target: onnx.ModelProto) -> Verdict | None:
            onnx.save(target, path)
            try:
                return modelport.verify(source, path, **options).parity
            except modelport.UnverifiedError:
                return None

        def verdicts(target: onnx.ModelProto) -> list[Verdict | None]:
            found = [verdict_on(target)]
            if anonymous:
                anonymize(target.graph)
                found.append(verdict_on(target))
            return found

        for keep_batchnorm, kinds in ((False, [kind for kind in KINDS if kind not in norm_kinds]), (True, norm_kinds)):
            modelport.convert(source, path, verify=False, keep_batchnorm=keep_batchnorm, **options)
            model = onnx.load(path)
            if not keep_batchnorm and not all(v and v.passed for v in verdicts(copy.deepcopy(model))):
                raise SystemExit(f"{source[0]}: false alarm on the file without a fault")
            reference, originals = run(model, inputs), {node.SerializeToString() for node in model.graph.node}
            for kind, index, mutant in mutants(model, per_kind, kinds):
                nodes = mutant.graph.node
                changed = {at: node.name for at, node in enumerate(nodes) if node.SerializeToString() not in originals}
                if kind == "swapped Q and K":  # without names, that is the same as their readers' swapped operands
                    results = {nodes[at].output[0] for at in changed}
                    changed |= {at: node.name for at, node in enumerate(nodes) if results.intersection(node.input)}
                harmful = is_harmful(mutant, inputs, reference)
                found = verdicts(mutant)
                faults = [verdict.fault for verdict in found if verdict and verdict.fault]
                names = [{name: name for name in changed.values()}, {nodes[at].name: changed[at] for at in changed}]
                pairs = list(zip(faults, names, strict=False)) if len(faults) == len(found) else []
                names_type = all(verdict and "float64" in (verdict.failure or "") for verdict in found)
                in_layer = [any(names_its_layer(fault, *item) for item in known.items()) for fault, known in pairs]
                at_node = [fault.target.name in known for fault, known in pairs]
                yield Outcome(
                    kind,
                    model.graph.node[index].name,
                    harmful,
                    is_caught=all(verdict and not verdict.passed for verdict in found),
                    is_located=names_type or all(in_layer or [False]),
                    is_node_named=names_type or all(at_node or [False]),
                    named=", and ".join(f"{fault.target} for {fault.source}" for fault in faults),
                    is_steady=len({verdict and verdict.passed for verdict in found}) == 1,
                )


def names_its_layer(fault: Fault, node: str, original_name: str) -> bool:
    """True if the verdict blames the node or its source layer, whose parts are named with `_1`, `_2` and so on."""
    is_part = re.fullmatch(rf"{re.escape(fault.source.name)}(_\d+)?", original_name) is not None
    return fault.target.name == node or (is_part and any(layer.name == node for layer in fault.target_span))


def try_folder(folder: Path, per_kind: int, anonymous: bool) -> list[Outcome]:
    """Returns the outcomes for the model in a folder, or none if it is not a plain conversion to ONNX."""
    case = json.loads((folder / "case.json").read_text())
    if "onnx" not in case["targets"] or case.keys() & {"refusal_names", "command", "verify_args"}:
        return []
    arguments = ["convert", *case["source"], *case.get("args", []), *case.get("onnx_args", []), "-o", "unused"]
    options = vars(build_parser().parse_args(arguments))
    source = [folder / name for name in options.pop("source")]
    del options["command"], options["output"]
    with np.load(folder / "golden.npz") as record:
        inputs = {key.removeprefix("in/"): record[key] for key in record if key.startswith("in/")}
    return list(try_model(source, inputs, options, per_kind, anonymous))


def summary(name: str, outcomes: Sequence[Outcome]) -> str:
    """Returns one row of the table of counts."""
    harmful = [outcome for outcome in outcomes if outcome.is_harmful]
    counts = [len(outcomes), len(harmful)]
    counts += [sum(getattr(o, field) for o in harmful) for field in ("is_caught", "is_located", "is_node_named")]
    return f"{name:24}" + "".join(f"{count:9}" for count in counts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--per-kind", type=int, default=2, help="faults of each kind in each model (default 2)")
    parser.add_argument(
        "--anonymous", action="store_true", help="judge each file again, with its inputs, tensors and nodes renamed"
    )
    arguments = parser.parse_args()

    outcomes: list[Outcome] = []
    for case in sorted(path for folder in arguments.folders for path in folder.rglob("case.json")):
        for outcome in try_folder(case.parent, arguments.per_kind, arguments.anonymous):
            outcomes.append(outcome)
            if outcome.is_harmful and not outcome.is_located:
                what = f"named {outcome.named}" if outcome.is_caught else "MISSED"
                print(f"{case.parent.name}: {outcome.kind} at {outcome.node}: {what}", flush=True)
            if not outcome.is_steady:
                print(f"{case.parent.name}: {outcome.kind} at {outcome.node}: renaming changed the verdict", flush=True)
    print(f"{'':24}{'planted':>9}{'harmful':>9}{'caught':>9}{'located':>9}{'by node':>9}")
    for kind in KINDS:
        print(summary(kind, [outcome for outcome in outcomes if outcome.kind == kind]))
    print(summary("all", outcomes))
    harmful = [outcome for outcome in outcomes if outcome.is_harmful]
    located = sum(outcome.is_located for outcome in harmful)
    if arguments.anonymous:
        print(f"Renaming changed {sum(not outcome.is_steady for outcome in outcomes)} of {len(outcomes)} verdicts.")
    if not all(outcome.is_steady for outcome in outcomes):
        return 1
    return 0 if harmful and all(o.is_caught for o in harmful) and located >= LEAST_LOCATED * len(harmful) else 1


if __name__ == "__main__":
    sys.exit(main())
