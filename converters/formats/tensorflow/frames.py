"""Gathers each loop, and each branch on the data, into one node that holds its parts.

In the flat graph, a state of a loop goes round like this, and a branch is all that lies between Switches and Merges:

    Enter -> Merge -> Switch -> Exit
               ^        |
       NextIteration <- body
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ...core.errors import InputError
from ...core.limits import MAX_NESTING
from ...graph.lowering import NestingNode
from ...graph.source import SourceNode, upstream
from .graph import Graph
from .ops.control import Part
from .schema import KINDS

_ENTERS, _EXITS, _MERGES = ("Enter", "RefEnter"), ("Exit", "RefExit"), ("Merge", "RefMerge")
_MOST_NESTED_LOOPS = 8  # a body is built a few times for each loop around it
_BACK_EDGES = ("NextIteration", "RefNextIteration")


def nested(
    nodes: Sequence[SourceNode], results: Sequence[str], cuts: Collection[str], data: Collection[str], depth: int = 0
) -> list[SourceNode]:
    """Returns the nodes that compute `results` from `cuts`, with a `while` or an `if` for each loop or branch.

    A branch that does not depend on the tensors in `data` stays flat: its predicate is constant, or a flag to pin.
    """
    if not any(node.op in _MERGES for node in nodes):
        return list(nodes)
    if depth > MAX_NESTING:
        raise InputError(f"its loops and branches nest more than {MAX_NESTING} deep")
    gatherer = _Gatherer(nodes, cuts, data, depth)
    flat = gatherer.with_loops(results)
    return gatherer.with_branches(upstream(flat, results, cuts), results)


class _State(NamedTuple):
    """The tensors of one state of a loop."""

    initial: str
    tested: str
    """As the condition reads it."""
    entering: str
    """As the body reads it, or empty."""
    next: str
    exit: str


class _Gatherer:
    def __init__(self, nodes: Sequence[SourceNode], cuts: Collection[str], data: Collection[str], depth: int) -> None:
        self.graph, self.cuts, self.data, self.depth = Graph(nodes), cuts, data, depth

    def with_loops(self, results: Sequence[str]) -> list[SourceNode]:
        """Walking back from the results meets only the outermost loops."""
        frames: dict[str, list[SourceNode]] = {}
        for merge in self.graph.nodes:
            if frame := self._frame(merge):
                frames.setdefault(frame, []).append(merge)
        if not frames:
            return list(self.graph.nodes)
        loops: dict[str, SourceNode | None] = {}
        found: dict[SourceNode, SourceNode] = {}
        pending = list(results)
        while pending:
            tensor = pending.pop()
            if tensor in self.cuts or (node := self.graph.writers.get(tensor)) is None or node in found:
                continue
            new = node
            if node.op in _EXITS and node.inputs and (frame := self._frame(self._merge_of(node.inputs[0]))):
                if frame not in loops:
                    loops[frame] = self._loop(frames[frame])
                if (loop := loops[frame]) is not None and tensor in loop.outputs:
                    new = loop
            elif self._frame(node):  # a tensor inside a loop was asked for, which its Enter refuses
                enters = [each for each in node.inputs if not self.graph.writer(each, *_BACK_EDGES)]
                new = SourceNode(node.name, node.op, enters, node.outputs, node.attributes, node.guards)
            found[node] = new
            pending += [*new.inputs, *new.guards]
        return list(dict.fromkeys(found[node] for node in self.graph.nodes if node in found))

    def _frame(self, merge: SourceNode | None) -> str | None:
        """Returns the name of the loop that a Merge starts."""
        if merge is None or merge.op not in _MERGES or not self._writer_among(merge.inputs, _BACK_EDGES):
            return None
        enter = self._writer_among(merge.inputs, _ENTERS)
        return None if enter is None else f"#{enter.attributes.get('frame_name')}"

    def _writer_among(self, tensors: Iterable[str], ops: Collection[str]) -> SourceNode | None:
        return next((node for tensor in tensors if (node := self.graph.writer(tensor, *ops)) and node.inputs), None)

    def _merge_of(self, switched: str) -> SourceNode | None:
        switch = self.graph.writer(switched, *KINDS["switches"])
        return switch and self.graph.writers.get(switch.inputs[0])

    def _loop(self, merges: Sequence[SourceNode]) -> SourceNode | None:
        graph, states, tests = self.graph, [], set()
        guards: list[str] = []
        for merge in merges:
            enter, back = (self._writer_among(merge.inputs, ops) for ops in (_ENTERS, _BACK_EDGES))
            assert enter is not None
            assert back is not None
            readers = graph.readers.get(merge.outputs[0], ())
            switches = [n for n in readers if n.op in KINDS["switches"] and graph.writer(n.inputs[1], "LoopCond")]
            leaving, staying = switches[0].outputs if switches else ("", "")
            end = next((node.outputs[0] for node in graph.readers.get(leaving, ()) if node.op in _EXITS), "")
            states.append(_State(enter.inputs[0], merge.outputs[0], staying, back.outputs[0], end))
            tests |= {switch.inputs[1] for switch in switches}
            guards += enter.guards
        if len(tests) != 1:
            return None
        frame = str(self._frame(merges[0]))[1:]
        # What enters as a constant is read straight from around the loop, so that weights and flags stay known.
        constants = {
            node.outputs[0]: node.inputs[0]
            for node in graph.nodes
            if node.op in _ENTERS and node.attributes.get("is_constant") and node.attributes.get("frame_name") == frame
        }
        outer = {**constants, **{tensor: tensor for tensor in self.cuts}}
        initial, tested, entering, following, exits = zip(*states, strict=True)
        condition = self._part(tested, list(tests), outer)
        body = self._part(entering, following, outer, also=tested)
        captured = list(dict.fromkeys([*condition.captured, *body.captured]))
        name = next(iter(tests)).rpartition("/")[0] or merges[0].name
        if _loop_depth(inner := [*condition.nodes, *body.nodes]) >= _MOST_NESTED_LOOPS:
            raise InputError(f"its loops nest more than {_MOST_NESTED_LOOPS} deep")
        attributes = {"condition": condition, "body": body, "captured": captured}
        inputs = [*initial, *(outer[tensor] for tensor in captured)]
        return NestingNode(name, "while", inputs, exits, attributes, guards, inner)

    def _part(
        self, inputs: Sequence[str], results: Sequence[str], outer: Collection[str], also: Sequence[str] = ()
    ) -> Part:
        cuts = {*inputs, *also, *outer}
        nodes = [_as_identity(node, ("LoopCond", *_BACK_EDGES), results) for node in self.graph.before(results, cuts)]
        nodes = nested(nodes, results, cuts, self.data, self.depth + 1)
        return Part(nodes, [inputs, also], results, [tensor for tensor in _read(nodes, results) if tensor in outer])

    def with_branches(self, nodes: Sequence[SourceNode], results: Sequence[str]) -> list[SourceNode]:
        """`nodes` has writers before readers."""
        graph = Graph(nodes)
        sides = self._sides(graph)
        outside = graph.writers.keys() - sides.keys()
        # Merges of one predicate belong together if their branches share a node.
        groups: list[tuple[str, list[SourceNode], set[SourceNode]]] = []
        for merge in nodes:
            if merge.op not in _MERGES or len(merge.inputs) != 2 or sides.get(merge.outputs[0]):
                continue
            first, second = (sides.get(tensor, frozenset()) for tensor in merge.inputs)
            if len(first) == 1 and second == {(predicate, 1 - side) for predicate, side in first}:
                ((predicate, _),) = first
                group = (predicate, [merge], set(graph.before(merge.inputs, outside)))
                own = {node for node in group[2] if node.op not in KINDS["switches"]}
                for other in [other for other in groups if other[0] == predicate and not own.isdisjoint(other[2])]:
                    groups.remove(other)
                    group[1].extend(other[1])
                    group[2].update(other[2])
                groups.append(group)
        branches = {}
        for predicate, merges, inner in groups:
            branch = self._branch([node for node in nodes if node in inner], predicate, merges, sides)
            branches.update(dict.fromkeys(merges, branch))
        return Graph(list(dict.fromkeys(branches.get(node, node) for node in nodes))).before(results, self.cuts)

    def _predicate(self, node: SourceNode) -> str | None:
        """Returns what a Switch on the data tests. Returns None for any other node."""
        is_on_data = node.op in KINDS["switches"] and node.inputs[1] in self.data
        return self.graph.origin(node.inputs[1], ("Identity",)) if is_on_data else None

    def _sides(self, graph: Graph) -> dict[str, frozenset[tuple[str, int]]]:
        """Returns, for each tensor in a branch on the data, the predicates and the values for which it is computed."""
        sides: dict[str, frozenset[tuple[str, int]]] = {}
        for node in graph.nodes:
            found = [sides.get(tensor, frozenset()) for tensor in (*node.inputs, *node.guards)]
            own = frozenset[tuple[str, int]]().union(*found)
            if node.op in _MERGES:
                own = frozenset(choice for choice in own if (choice[0], 1 - choice[1]) not in own)
            if predicate := self._predicate(node):
                sides.update((tensor, own | {(predicate, side)}) for side, tensor in enumerate(node.outputs))
            elif own:
                sides.update((tensor, own) for tensor in node.outputs if tensor not in self.cuts)
        return sides

    def _branch(
        self,
        nodes: Sequence[SourceNode],
        predicate: str,
        merges: Sequence[SourceNode],
        sides: dict[str, frozenset[tuple[str, int]]],
    ) -> SourceNode:
        parts = []
        for side in (0, 1):
            choice, inner = (predicate, side), []
            for node in nodes:
                if self._predicate(node) == predicate:
                    inner.append(
                        SourceNode(node.name, "Identity", node.inputs[:1], [node.outputs[side]], {}, node.guards)
                    )
                elif choice in sides.get(next(filter(None, node.outputs)), ()):
                    inner.append(node)
            results = [tensor for merge in merges for tensor in merge.inputs if choice in sides[tensor]]
            written = {tensor for node in inner for tensor in node.outputs if tensor not in self.cuts}
            inner = nested(Graph(inner).before(results, self.cuts), results, self.cuts, self.data, self.depth + 1)
            parts.append(
                Part(inner, [], results, [tensor for tensor in _read(inner, results) if tensor not in written])
            )
        captured = list(dict.fromkeys([*parts[0].captured, *parts[1].captured]))
        guards = [tensor for node in (*nodes, *merges) for tensor in node.guards if tensor not in sides]
        attributes = {"if_false": parts[0], "if_true": parts[1], "captured": captured}
        outputs = [merge.outputs[0] for merge in merges]
        inner = [*merges, *parts[0].nodes, *parts[1].nodes]
        return NestingNode(merges[0].name, "if", [predicate, *captured], outputs, attributes, guards, inner)


def _as_identity(node: SourceNode, ops: Collection[str], results: Collection[str]) -> SourceNode:
    if node.op in ops and node.outputs[0] in results:
        return SourceNode(node.name, "Identity", node.inputs, node.outputs, {}, node.guards)
    return node


def _loop_depth(nodes: Sequence[SourceNode]) -> int:
    depths = (_loop_depth(node.inner) + (node.op == "while") for node in nodes if isinstance(node, NestingNode))
    return max(depths, default=0)


def _read(nodes: Sequence[SourceNode], results: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*(tensor for node in nodes for tensor in node.inputs), *results]))
