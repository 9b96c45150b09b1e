"""What a model keeps between runs: resource variables, and the variable tensors of recurrent layers.

A variable that a signature only reads is a weight. One that it reads and then assigns is state, which can become an
input and an output.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ...core.options import ReadOptions
from .schema import EntryPoint, Operator, Subgraph, bodies_of, parse
from .tensors import Tensor

_ACCESSES = {"READ_VARIABLE": (1, 1), "ASSIGN_VARIABLE": (2, 0)}
"""How many operands and results each has."""

Variable = tuple[str, str]
"""A container and a name, which mean the same variable in all subgraphs."""


class State(NamedTuple):
    """A value that one run leaves to the next."""

    name: str
    before: Tensor
    after: Tensor
    initial: Tensor


class Read(NamedTuple):
    """A READ_VARIABLE, and the tensor whose value it gives, all by index."""

    graph: int
    operator: int
    source_graph: int
    source: int


class Program(NamedTuple):
    """One signature of a file, with each variable traced to the tensor that it holds."""

    entry: EntryPoint
    graphs: list[Subgraph]
    """The signature's own, and those that it calls."""
    reads: list[Read]
    states: list[State]
    """Those that are inputs and outputs of `entry`."""
    other_signatures: list[str]


def load(path: Path, options: ReadOptions) -> Program:
    """Returns the signature that the options choose."""
    file = parse(path)
    entry = file.entry_point(options.signature)
    others = [key for key, other in file.signatures.items() if other is not entry]
    main = entry.graph
    graphs = [main, *bodies_of(node for node in main.operators if node.op != "CALL_ONCE")]
    reads, states = _trace_variables(graphs)
    if not options.explicit_state:
        return Program(entry, graphs, reads, [], others)
    states += _layer_states(main)
    inputs, outputs = dict(entry.inputs), dict(entry.outputs)
    for index, state in enumerate(states):
        name = state.name
        while not {*inputs, *outputs}.isdisjoint({name, f"{name}_next"}):
            name += "_"
        inputs[name], outputs[f"{name}_next"], states[index] = state.before, state.after, state._replace(name=name)
    return Program(EntryPoint(main, inputs, outputs), graphs, reads, states, others)


def _accesses(graph: Subgraph) -> Iterator[tuple[Variable, Operator, Operator]]:
    """Yields each operator that takes a variable's handle, after the variable and its VAR_HANDLE."""
    handles = {node.name: node for node in graph.operators if node.op == "VAR_HANDLE" and node.results}
    returning = Operator("", "", [one.name for one in graph.outputs], [])
    for node in (*graph.operators, returning):
        for handle in filter(None, map(handles.get, node.inputs)):
            yield (handle.attributes["container"], handle.attributes["shared_name"]), handle, node


def _is_plain(handle: Operator, node: Operator) -> bool:
    """True for an operator that reads or assigns the whole variable."""
    is_whole = _ACCESSES.get(node.op) == (len(node.operands), len(node.results))
    return is_whole and all(node.operands) and handle.name not in node.inputs[1:]


def _trace_variables(graphs: Sequence[Subgraph]) -> tuple[list[Read], list[State]]:
    """Gives each READ_VARIABLE its value as its operand, but for the first of a state.

    A VAR_HANDLE that is still read after this is refused, for its attribute `obstacle` if it has one.
    """
    main, initial = graphs[0], {}
    for graph in bodies_of(node for node in main.operators if node.op == "CALL_ONCE"):
        for variable, handle, node in _accesses(graph):
            if node.op != "READ_VARIABLE":
                initial[variable] = graph, node.operands[-1] if _is_plain(handle, node) else None
    uses: dict[Variable, list[tuple[Subgraph, Operator, Operator]]] = {}
    for graph in graphs:
        for variable, handle, node in _accesses(graph):
            uses.setdefault(variable, []).append((graph, handle, node))

    reads, states = [], []
    for variable, found in uses.items():
        home, start = initial.get(variable, (main, None))
        is_assigned = any(node.op == "ASSIGN_VARIABLE" for _, _, node in found)
        obstacle = ""
        if not all(_is_plain(handle, node) and (graph is main or not is_assigned) for graph, handle, node in found):
            obstacle = "a loop, a branch or a custom operator takes part in keeping this state"
        elif (start is None or start.data is None) and found[0][2].op == "READ_VARIABLE":
            obstacle = "the file stores no first value for this state"
        if obstacle:
            for _, handle, _ in found:
                handle.attributes = {**handle.attributes, "obstacle": obstacle}
            continue
        before = current = None
        for graph, handle, node in found:
            if node.op == "ASSIGN_VARIABLE":
                current = node.operands[1]
            elif current:
                reads.append(_give(graph, node, current, main.index, current.index))
            elif is_assigned:
                before = current = node.results[0]
            elif start:
                weight = graph.tensors[handle.name] = replace(start, name=handle.name, index=node.results[0].index)
                handle.outputs = []
                reads.append(_give(graph, node, weight, home.index, start.index))
        if before and current and start:
            states.append(State(variable[1] or found[0][1].name, before, current, start))
    return reads, states


def _give(graph: Subgraph, node: Operator, value: Tensor, source_graph: int, source: int) -> Read:
    node.operands, node.inputs = [value], [value.name]
    return Read(graph.index, node.index, source_graph, source)


def _layer_states(graph: Subgraph) -> Iterator[State]:
    """Gives each recurrent layer one more result for each variable tensor that it changes in place."""
    indices = count(len(graph.tensors))
    for node in graph.operators:
        for before in [one for one in node.operands if one and one.is_variable]:
            name = f"{before.name}_next"
            while name in graph.tensors:
                name += "_"
            after = graph.tensors[name] = replace(before, name=name, index=next(indices), data=None, is_variable=False)
            node.results, node.outputs = [*node.results, after], [*node.outputs, name]
            node.states = [*node.states, before]
            yield State(before.name, before, after, before)
