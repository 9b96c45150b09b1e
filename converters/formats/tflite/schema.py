"""Parses a .tflite file into subgraphs of operators. The numbers of the fields are those of its schema."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ...core.arrays import LazyArray
from ...core.errors import UnsupportedError, listed, reading
from ...core.files import MappedFile
from ...core.limits import MAX_NESTING
from ...core.tables import table
from ...graph.source import SourceNode
from .flatbuffer import Table
from .tensors import Tensor, enum_value, numpy_type, read_tensor, with_block_scales

FLEX = "Flex"
"""Starts the name of an operator that holds a node of TensorFlow's."""
KEEP_WEIGHTS = frozenset({"DENSIFY", "DEQUANTIZE", "READ_VARIABLE"})
"""The operators whose result is still a weight if their input is one."""
_SECOND_UNION = 256
_CALLS = ("body", "condition", "then_branch", "else_branch", "initializer")

Item = TypeVar("Item")


@dataclass(eq=False, slots=True)
class Operator(SourceNode):
    """A node that is named after its first result. Its attributes are its builtin options."""

    operands: Sequence[Tensor | None] = ()
    results: Sequence[Tensor] = ()
    index: int = 0
    version: int = 1
    custom_options: bytes = b""
    subgraphs: Sequence[Subgraph] = field(default=(), repr=False)
    """All those of the file: a loop or a branch names its bodies by their place here."""
    states: Sequence[Tensor] = ()
    """The variable operands whose new values were added to its results."""


def bodies_of(nodes: Iterable[SourceNode]) -> list[Subgraph]:
    """Returns the subgraphs that these operators run, at any depth. Raises ValueError if one runs itself."""
    found: dict[int, Subgraph] = {}
    for _ in range(MAX_NESTING // 4):
        called = {
            node.attributes[name]: _at(node.subgraphs, node.attributes[name], "subgraph")
            for node in nodes
            for name in _CALLS
            if name in node.attributes and isinstance(node, Operator)
        }
        if not called:
            return [found[index] for index in sorted(found)]
        found |= called
        nodes = [node for graph in called.values() for node in graph.operators]
    raise ValueError("its subgraphs call each other without end")


def has_dynamic_range(node: Operator) -> bool:
    """True for a float layer with integer weights, whose input the interpreter quantizes as it runs."""
    if node.op not in table("tflite")["traits"]["weighted"] or not node.results or node.results[0].dtype != "float32":
        return False
    data = node.operands[2:3] if node.op == "TRANSPOSE_CONV" else node.operands[:1]
    return any(one and one.quantization for one in node.operands) and all(one and not one.quantization for one in data)


def has_narrow_state(node: Operator) -> bool:
    """True for an SVDF with a state of bytes. The interpreter takes that for int16, and writes beyond its end."""
    return node.op == "SVDF" and any(one and one.dtype == "int8" for one in node.operands[4:])


@dataclass
class Subgraph:
    index: int
    tensors: dict[str, Tensor]
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]

    def constants(self) -> dict[str, LazyArray]:
        """Returns the stored tensors by name."""
        computed = {name for node in self.operators for name in node.outputs} | {one.name for one in self.inputs}
        stored = ((name, tensor.data) for name, tensor in self.tensors.items() if name not in computed)
        return {name: data for name, data in stored if data is not None}


class EntryPoint(NamedTuple):
    """A subgraph, with its inputs and outputs under the names that users know."""

    graph: Subgraph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


class LiteFile(NamedTuple):
    subgraphs: list[Subgraph]
    signatures: dict[str, EntryPoint]

    def entry_point(self, signature: str) -> EntryPoint:
        """Returns the signature of that key. A file that lacks the default one starts at its first subgraph."""
        if signature in self.signatures:
            return self.signatures[signature]
        if signature != "serving_default":
            offered = f"It has {listed(self.signatures)}." if self.signatures else "It has none: leave out --signature."
            raise UnsupportedError(f"this file has no signature {signature!r}. {offered}")
        first = self.subgraphs[0]
        unsigned = EntryPoint(first, _by_key(first.inputs, {}), _by_key(first.outputs, {}))
        return next((entry for entry in self.signatures.values() if entry.graph is first), unsigned)


def parse(path: Path) -> LiteFile:
    """Reads a file's structure. Its weights stay on disk."""
    file = MappedFile(path)
    with reading(path, "TensorFlow Lite file"):
        model = Table.root(file.data)
        op_types, buffers = list(map(_op_type, model.tables(1))), list(map(_span, model.tables(4)))
        subgraphs: list[Subgraph] = []
        names: set[str] = set()
        for index, fields in enumerate(model.tables(2)):
            tensors = _tensors(fields, file, buffers, names)
            inputs, outputs = ([_at(tensors, at, "tensor") for at in fields.numbers(side, "i")] for side in (1, 2))
            operators = [_operator(one, at, op_types, tensors, subgraphs) for at, one in enumerate(fields.tables(3))]
            subgraphs.append(Subgraph(index, {one.name: one for one in tensors}, inputs, outputs, operators))
        _at(subgraphs, 0, "subgraph")
        bodies_of(node for graph in subgraphs for node in graph.operators)
        return LiteFile(subgraphs, {fields.text(2): _signature(fields, subgraphs) for fields in model.tables(7)})


def _at(items: Sequence[Item], index: int, what: str) -> Item:
    if not 0 <= index < len(items):
        raise ValueError(f"it has no {what} {index}")
    return items[index]


def _op_type(fields: Table) -> tuple[str, int]:
    """Returns the name and the version. A code is stored twice, since the older field ends at 127."""
    code, names = max(fields.scalar(0, "b"), fields.scalar(3, "i")), table("tflite")["operators"]
    name: str = names[code] if 0 <= code < len(names) else f"BUILTIN_{code}"
    return fields.text(1) if name == "CUSTOM" else name, fields.scalar(2, "i", 1)


def _span(buffer: Table) -> tuple[int, int]:
    """A large model keeps its weights behind the flatbuffer, which ends at 2 GiB."""
    offset = buffer.scalar(1, "Q")
    return (offset, buffer.scalar(2, "Q")) if offset > 1 else buffer.span(0)


def _tensors(graph: Table, file: MappedFile, buffers: Sequence[tuple[int, int]], names: set[str]) -> list[Tensor]:
    """A file's names may be missing or repeated. Those in `names` are taken, and inputs and outputs choose first."""
    tables, ends = graph.tables(0), {*graph.numbers(1, "i"), *graph.numbers(2, "i")}
    tensors = {}
    for index in sorted(range(len(tables)), key=lambda index: index not in ends):
        name = tables[index].text(3).removesuffix(":0") or f"tensor_{index}"
        while name in names:
            name += f"_{len(names)}"
        names.add(name)
        buffer = _at(buffers, number, "buffer") if (number := tables[index].scalar(2, "I")) else (0, 0)
        tensors[index] = read_tensor(tables[index], name, index, file, buffer)
    return [with_block_scales(fields, tensors[index], tensors) for index, fields in enumerate(tables)]


def _operator(
    fields: Table,
    index: int,
    op_types: Sequence[tuple[str, int]],
    tensors: Sequence[Tensor],
    subgraphs: Sequence[Subgraph],
) -> Operator:
    op_type, version = _at(op_types, fields.scalar(0, "I"), "operator code")
    operands = [None if at == -1 else _at(tensors, at, "tensor") for at in fields.numbers(1, "i")]
    results = [_at(tensors, at, "tensor") for at in fields.numbers(2, "i")]
    inputs, outputs = [one.name if one else "" for one in operands], [one.name for one in results]
    name, options = outputs[0] if outputs else f"operator_{index}", _options(fields, op_type)
    return Operator(
        name, op_type, inputs, outputs, options, (), operands, results, index, version, fields.blob(5), subgraphs
    )


@cache
def _option_fields(op_type: str) -> tuple[int, list[tuple[str, str, int]]]:
    """Returns the code of an operator's options, and the name, the type and the default of each."""
    code, listed_fields = table("tflite")["options"].get(op_type, (0, ""))
    parts = ([*text.replace("=", ":").split(":"), "0", "0"] for text in listed_fields.split())
    return code, [(name, kind, int(default)) for name, kind, default, *_ in parts]


def _options(operator: Table, op_type: str) -> dict[str, Any]:
    """A field that is newer than our table gets a name that no lowering takes, and so is refused."""
    code, known = _option_fields(op_type)
    union = 11 if code >= _SECOND_UNION else 3
    stored = operator.table(union + 1) if code and operator.scalar(union, "B") == code % _SECOND_UNION else None
    fields = stored or Table.empty()
    options = {
        name: _option(fields, at, kind, default) for at, (name, kind, default) in enumerate(known) if name != "_"
    }
    return options | {f"number {at}": None for at in fields.fields() if at >= len(known)}


def _option(fields: Table, at: int, kind: str, default: int) -> Any:
    match kind:
        case "int" | "float":
            return fields.scalar(at, kind[0], default)
        case "ints" | "floats":
            return fields.numbers(at, kind[0])
        case "bool":
            return bool(fields.scalar(at, "b", default))
        case "text":
            return fields.text(at)
        case "type":
            return numpy_type(fields.scalar(at, "b", default))
    return enum_value(kind, fields.scalar(at, "b", default))


def _signature(fields: Table, subgraphs: Sequence[Subgraph]) -> EntryPoint:
    graph = _at(subgraphs, fields.scalar(4, "I"), "subgraph")
    inputs, outputs = ({one.text(0): one.scalar(1, "I") for one in fields.tables(side)} for side in (0, 1))
    return EntryPoint(graph, _by_key(graph.inputs, inputs), _by_key(graph.outputs, outputs))


def _by_key(tensors: Sequence[Tensor], keys: dict[str, int]) -> dict[str, Tensor]:
    """Keeps the subgraph's order. A tensor that has no key goes by its own name."""
    return {
        key: tensor
        for tensor in tensors
        for key in [key for key, index in keys.items() if key and index == tensor.index] or [tensor.name]
    }
