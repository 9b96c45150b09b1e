"""A stored graph, and the part of it that lies between some tensors and others."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .effects import refuse_side_effects, silence
from .inlining import inline_calls
from .messages import GraphDef
from .nodes import CannotRun, full_name, new_node, new_placeholder, node_name, package, reachable_functions, results
from .stored import Stored

_REFERENCE = 100  # is added to an element type's number for a reference to a variable


class Part(NamedTuple):
    """A graph that is safe to run."""

    graph: Any
    entries: dict[str, Any]
    """The placeholder that stands for each fed tensor."""
    constants: dict[str, Any]
    """To be fed in every run."""
    setup: list[list[str]]
    """The nodes to run first, group after group."""


class Program:
    """A stored graph with its calls inlined, from which parts are cut."""

    def __init__(self, stored: Stored, rules: Mapping[str, Sequence[str]]) -> None:
        self._stored, self._rules = stored, rules
        self.functions = {function.signature.name: function for function in stored.graph.library.function}
        self.nodes = {node.name: node for node in stored.graph.node}
        for node in stored.graph.node:
            node.input[:] = [full_name(name) for name in node.input]
        self.aliases = inline_calls(self.nodes, self.functions)
        # A function waits for its lookups, which change nothing, and whose keys may lie before a cut.
        lookups = {f"^{name}" for name, node in self.nodes.items() if node.op == "LookupTableFindV2"}
        for node in self.nodes.values():
            if lookups:
                node.input[:] = [name for name in node.input if name not in lookups]
            silence(node)
            # Devices, colocations and cached shapes describe the machine and the inputs that the graph was built for.
            node.device = ""
            for key in [key for key in node.attr if key.startswith("_")]:
                del node.attr[key]

    def tensor(self, name: str) -> str:
        tensor = self.aliases.get(full_name(name), full_name(name))
        if node_name(tensor) not in self.nodes:
            raise CannotRun(f"it has no tensor named {name!r}")
        return tensor

    def type_of(self, tensor: str) -> int:
        _, dtype = results(self.nodes[node_name(tensor)], self.functions)[int(tensor.rpartition(":")[2])]
        return dtype % _REFERENCE

    def upstream(self, ends: Iterable[str], fed: Collection[str]) -> dict[str, Any]:
        """Returns the nodes that `ends` need, writers before readers except around a loop."""
        cuts = {*fed, *(f"^{node_name(tensor)}" for tensor in fed)}
        ordered: dict[str, Any] = {}
        seen: set[str] = set()
        pending = [(node_name(end), False) for end in reversed(list(ends)) if end not in cuts]
        while pending:
            name, is_ready = pending.pop()
            if is_ready:
                ordered[name] = self.nodes[name]
            elif name not in seen:
                if name not in self.nodes:
                    raise CannotRun(f"it has no node named {name!r}")
                seen.add(name)
                pending.append((name, True))
                pending += [(node_name(one), False) for one in reversed(self.nodes[name].input) if one not in cuts]
        return ordered

    def with_bodies(self, nodes: Mapping[str, Any]) -> list[Any]:
        functions = reachable_functions(list(nodes.values()), self.functions).values()
        return [*nodes.values(), *(node for function in functions for node in function.node_def)]

    def part(self, fed: Collection[str], fetch: Sequence[str]) -> Part:
        """Raises CannotRun if it has side effects."""
        stored = self._stored
        known = {f"{name}:0": value for name, value in stored.constants.items()}
        known.update([stored.checkpoint] if stored.checkpoint else [])
        cuts = {*fed, *known}
        setup = self._setup(self.upstream(fetch, cuts), cuts)
        nodes = self.upstream([*fetch, *(f"^{name}" for group in setup for name in group)], cuts)
        functions = reachable_functions(list(nodes.values()), self.functions)
        for function in functions.values():
            for node in function.node_def:
                silence(node)
        refuse_side_effects(nodes, functions, self._rules, stored.checkpoint[0] if stored.checkpoint else None)

        graph = GraphDef(node=nodes.values(), versions=stored.graph.versions)
        graph.library.function.extend(functions.values())
        entries = self._add_entries(graph, cuts, fetch)
        constants = {f"{entries[name].name}:0": known[name] for name in entries if name not in fed}
        values, assignments = _bind_variables(graph, stored.variables)
        return Part(graph, entries, {**constants, **values}, [group for group in [assignments, *setup] if group])

    def _setup(self, needed: Mapping[str, Any], cuts: Collection[str]) -> list[list[str]]:
        """Of the model's restore and init ops, only what works on a variable or a table that is needed."""
        holders = {f"{name}:0" for name, node in needed.items() if _is_state(node)}
        groups: list[list[str]] = []
        for op in reversed(self._stored.setup if holders else ()):
            before = self.upstream([f"^{node_name(op)}"], cuts)
            group = [name for name, node in before.items() if not holders.isdisjoint(node.input)]
            groups.insert(0, group)
            reached = self.upstream([f"^{name}" for name in group], cuts)
            holders.update(f"{name}:0" for name, node in reached.items() if _is_state(node))
        return groups

    def _add_entries(self, graph: Any, cuts: Collection[str], fetch: Sequence[str]) -> dict[str, Any]:
        """Placeholders of no fixed shape take the place of the tensors in `cuts`."""
        waits = {f"^{node_name(tensor)}" for tensor in cuts}
        used = dict.fromkeys([*fetch, *(name for node in graph.node for name in node.input)])
        entries = {
            name: new_placeholder(f"modelport.fed/{name.replace(':', '.')}", self.type_of(name))
            for name in used
            if name in cuts
        }
        sources, enters = {name: entry.name for name, entry in entries.items()}, []
        for name in entries:
            for enter in self._enters_before(node_name(name)):
                own = new_node(f"{sources[name]}/enter", "Enter", [sources[name]], T=self.type_of(name))
                own.attr["frame_name"].s, own.attr["is_constant"].b = enter.attr["frame_name"].s, True
                own.attr["parallel_iterations"].i = enter.attr["parallel_iterations"].i or 10
                sources[name] = own.name
                enters.append(own)
        for node in graph.node:
            node.input[:] = [sources.get(one, one) for one in node.input if one not in waits]
        graph.node.extend([*entries.values(), *enters])
        return entries

    def _enters_before(self, name: str) -> list[Any]:
        """Returns an Enter of each loop that a constant lies in, the outermost first."""
        node, left = self.nodes[name], 0
        enters: list[Any] = []
        for _ in range(len(self.nodes) if node.op == "Const" else 0):
            before = [self.nodes.get(node_name(one)) for one in node.input]
            node = next((one for one in before if one is not None and one.op != "NextIteration"), None)
            if node is None:
                break
            if node.op == "Enter" and not left:
                enters.insert(0, node)
            else:
                left += (node.op == "Exit") - (node.op == "Enter")
        return enters


def _is_state(node: Any) -> bool:
    return bool(node.op.startswith(("Variable", "VarHandleOp")) or "HashTable" in node.op)


def _bind_variables(graph: Any, variables: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Turns resource placeholders into variables. Returns what to feed, and the nodes that assign it."""
    values, assignments = {}, []
    for node in [node for node in graph.node if node.name in variables]:
        dtype = package().as_dtype(variables[node.name].dtype).as_datatype_enum
        node.CopyFrom(new_node(node.name, "VarHandleOp", dtype=dtype))
        node.attr["shared_name"].s = node.name.encode()
        node.attr["shape"].shape.CopyFrom(package().TensorShape(variables[node.name].shape).as_proto())
        value = new_placeholder(f"{node.name}/value", dtype)
        graph.node.extend(
            [value, new_node(f"{node.name}/set", "AssignVariableOp", [node.name, value.name], dtype=dtype)]
        )
        values[f"{value.name}:0"] = variables[node.name]
        assignments.append(f"{node.name}/set")
    return values, assignments
