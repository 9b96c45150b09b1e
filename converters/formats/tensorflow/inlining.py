"""Turns a GraphDef into flat nodes.

A call gives way to its function's body, whose nodes are named `<call>/<node>`. An If gives way to both its branches,
joined by Switch and Merge as in TensorFlow 1, so that one mechanism drops the branch that is not taken. A While
likewise takes the form that TensorFlow 1 gives a loop.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from ...core.errors import InputError, listed
from ...core.files import MappedFile
from ...core.limits import MAX_NESTING, MAX_NODES
from ...core.protobuf.schemas import Message
from ...core.tables import table
from ...graph.source import SourceNode
from .graph import FunctionNode, Graph, split_name, tensor_name
from .ops import lowers
from .schema import KINDS, Attributes

_RESULT_NAMES, _RESULT_COUNTS = table("tensorflow")["results"], table("tensorflow")["result_counts"]
_CASES = ("Case", "StatelessCase")
_CONDITIONALS = ("If", "StatelessIf", *_CASES)
_MOST_CASES = MAX_NESTING
_LOOPS = ("While", "StatelessWhile")
_MOST_RESULTS = 1 << 16
_LAST_WITH_EMPTY_FOR_UNKNOWN = 21
_SOFT_NMS_WITH_THRESHOLD = range(1, 716)  # before TensorFlow 2.5. Freezing may leave 0, which tells nothing


class Inliner:
    """Flattens a GraphDef, by replacing function calls with their bodies."""

    def __init__(self, graph_def: Message, file: MappedFile | None, named: Collection[str]) -> None:
        """`named` holds the tensors that a signature or the user names."""
        self._graph_def, self._file, self._named = graph_def, file, named
        self._functions = {function.signature.name: function for function in graph_def.library.function}
        self._expandable = {*KINDS["calls"], *_CONDITIONALS, *_LOOPS, "IdentityN", *self._functions}
        self._sizes: dict[str, int] = {}

    def flat_nodes(self, roots: Collection[str] | None = None) -> list[SourceNode]:
        """With `roots`, only the top-level nodes that those tensors need. A root may lie inside a call."""
        nodes = self.top_level.nodes
        if roots is not None:
            nodes = self.top_level.before(self._outermost(root) for root in roots)
        if sum(self._size(node.op, node.attributes, 0) for node in nodes) > MAX_NODES:
            raise InputError(f"its function calls expand to more than {MAX_NODES:,} nodes")
        flat: list[SourceNode] = []
        for node in nodes:
            self._add(node, flat, ())
        return flat

    def readers(self, tensors: Iterable[str]) -> list[str]:
        """Returns the top-level nodes that read these tensors."""
        return [node.name for tensor in tensors for node in self.top_level.readers.get(tensor, ())]

    @cached_property
    def top_level(self) -> Graph:
        """The nodes outside all functions, with their calls not yet inlined."""
        nodes = self._nodes(self._graph_def.node, "", lambda name: name.removesuffix(":0"), self._named)
        if self._graph_def.versions.producer <= _LAST_WITH_EMPTY_FOR_UNKNOWN:
            _reopen_empty_shapes([node for node in nodes if node.op == "Placeholder"])
        return Graph(nodes)

    def _outermost(self, tensor: str) -> str:
        name = split_name(tensor)[0]
        while name and name not in self.top_level.writers:
            name = name.rpartition("/")[0]
        return name

    def _nodes(
        self, messages: Iterable[Message], prefix: str, resolve: Callable[[str], str], results: Iterable[str]
    ) -> list[SourceNode]:
        nodes, repeated, node_class = {}, [], FunctionNode if prefix else SourceNode
        for message in messages:
            inputs, guards = [], []
            for name in message.input:
                if name[:1] == "^":
                    guards.append(prefix + name[1:])
                else:
                    inputs.append(resolve(name))
            name = prefix + message.name
            if name in nodes:
                repeated.append(name)
            nodes[name] = node = node_class(name, message.op, inputs, [name], Attributes(message, self._file), guards)
            if node.op == "NonMaxSuppressionV5" and self._graph_def.versions.producer in _SOFT_NMS_WITH_THRESHOLD:
                node.attributes = {**node.attributes, "soft_with_threshold": True}
            if node.op in _RESULT_NAMES or node.op in _RESULT_COUNTS or node.op in self._expandable:
                _widen(node, self._result_count(node))
        if repeated:
            raise InputError(f"several nodes are named {listed(repeated, 4)}")
        # Of an op that we do not know, only its readers tell how many results it has.
        for tensor in [*results, *(tensor for node in nodes.values() for tensor in node.inputs if ":" in tensor)]:
            name, index = split_name(tensor)
            if name in nodes and nodes[name].op not in lowers:
                _widen(nodes[name], index + 1)
        return list(nodes.values())

    def _result_count(self, node: SourceNode) -> int:
        if node.op in _RESULT_NAMES:
            return len(_RESULT_NAMES[node.op])
        if node.op in _RESULT_COUNTS:
            count = node.attributes.get(_RESULT_COUNTS[node.op], 1)
            return count if isinstance(count, int) else len(count)
        called = self._called(node.op, node.attributes)
        return len(called[0].signature.output_arg) if called else len(node.inputs)

    def _called(self, op: str, attributes: Message) -> list[Message]:
        """The functions that a node runs: one, its branches in order, or a body and its condition."""
        if op in _CASES:
            names = list(attributes["branches"])
        elif op in _CONDITIONALS:
            names = [attributes["then_branch"], attributes["else_branch"]]
        elif op in _LOOPS:
            names = [attributes["body"], attributes["cond"]]
        elif op in KINDS["calls"]:
            names = [attributes["f"]]
        else:
            names = [op] if op in self._functions else []
        if missing := [name for name in names if name not in self._functions]:
            raise InputError(f"it calls the function {listed(missing)}, which it does not hold")
        return [self._functions[name] for name in names]

    def _size(self, op: str, attributes: Message, depth: int) -> int:
        """How many nodes a node becomes. A few small functions can call each other billions of times."""
        if op not in self._expandable:
            return 1
        if depth > MAX_NESTING:
            raise InputError(f"its functions call themselves, or nest more than {MAX_NESTING} deep")
        total = 1
        for function in self._called(op, attributes):
            if (name := function.signature.name) not in self._sizes:
                calls = [node for node in function.node_def if node.op in self._expandable]
                inner = [self._size(node.op, Attributes(node, None), depth + 1) for node in calls]
                self._sizes[name] = len(function.node_def) + len(function.ret) + sum(inner)
            total += self._sizes[name]
        return total

    def _add(self, node: SourceNode, flat: list[SourceNode], branch: Sequence[str]) -> None:
        """`branch` holds a tensor that is dead unless the branch that the node lies in is taken."""
        guards = [*node.guards, *branch] if branch else node.guards
        if node.op not in self._expandable:
            node.guards = guards
            flat.append(node)
        elif node.op == "IdentityN":
            flat += _ends(node, "Identity", [[tensor] for tensor in node.inputs], guards)
        elif node.op in _CONDITIONALS:
            self._add_conditional(node, flat, guards)
        elif node.op in _LOOPS:
            self._add_loop(node, flat, guards)
        else:
            (function,) = self._called(node.op, node.attributes)
            results, effects = self._add_body(function, f"{node.name}/", node.inputs, flat, branch)
            flat += _ends(node, "Identity", [[result] for result in results], [*guards, *effects])

    def _add_conditional(self, node: SourceNode, flat: list[SourceNode], guards: Sequence[str]) -> None:
        """A Case is a chain of Ifs, whose last branch is taken for any index that is out of range."""
        (selector, *arguments), effects = node.inputs, []
        functions, is_case = self._called(node.op, node.attributes), node.op in _CASES
        if not 0 < len(functions) <= _MOST_CASES:
            raise InputError(f"{node.name!r} has {len(functions)} branches; the limit is {_MOST_CASES}")
        scopes = [f"{node.name}/{part}" for part in (range(len(functions)) if is_case else ("then", "else"))]

        def add(name: str, op: str, inputs: Sequence[str], after: Sequence[str], **attributes: int) -> Sequence[str]:
            outputs = [name, f"{name}:1"] if op == "Switch" else [name]
            flat.append(FunctionNode(name, op, inputs, outputs, attributes, after))
            return outputs

        def body(index: int, after: Sequence[str]) -> list[str]:
            results, controls = self._add_body(functions[index], f"{scopes[index]}/", arguments, flat, after)
            effects.extend(controls)
            return results

        def choices(index: int, after: Sequence[str]) -> list[Sequence[str]]:
            """Returns what each result is merged from, for the branches from `index` on."""
            scope = scopes[index]
            if index == len(functions) - 1:
                return [[result] for result in body(index, after)]
            (test,) = add(f"{scope}#test", "predicate", [selector], after, **({"equals": index} if is_case else {}))
            no, yes = add(f"{scope}#pivot", "Switch", [test, test], after)
            rest = [
                add(f"{scope}#rest{i}", "Merge", each, ())[0] if len(each) > 1 else each[0]
                for i, each in enumerate(choices(index + 1, [no]))
            ]
            return [
                [add(f"{scope}#{i}.{side}", "Switch", [result, test], after)[side] for side, result in enumerate(pair)]
                for i, pair in enumerate(zip(rest, body(index, [yes]), strict=True))
            ]

        flat += _ends(node, "Merge", choices(0, guards), effects)

    def _add_loop(self, node: SourceNode, flat: list[SourceNode], guards: Sequence[str]) -> None:
        """A state that the body hands on unchanged, as it does each weight, enters as a constant."""
        body, condition = self._called(node.op, node.attributes)
        unchanged = _unchanged(body)

        def add(role: str, op: str, inputs: list[str], after: Sequence[str] = (), **attributes: object) -> str:
            name = f"{node.name}#{role}"
            outputs = [name, f"{name}:1"] if op == "Switch" else [name]
            flat.append(FunctionNode(name, op, inputs, outputs, attributes, after))
            return outputs[-1]

        tested, entering, test = [], [], f"{node.name}/#test"
        for i, tensor in enumerate(node.inputs):
            enter = add(f"enter{i}", "Enter", [tensor], guards, frame_name=node.name, is_constant=i in unchanged)
            tested.append(enter if i in unchanged else add(f"merge{i}", "Merge", [enter, f"{node.name}#next{i}"]))
            entering.append(enter if i in unchanged else add(f"switch{i}", "Switch", [tested[i], test]))
        goes_on, _ = self._add_body(condition, f"{node.name}/cond/", tested, flat, ())
        flat.append(FunctionNode(test, "LoopCond", goes_on, [test]))
        results, effects = self._add_body(body, f"{node.name}/body/", entering, flat, ())
        if len(results) != len(node.inputs) or len(goes_on) != 1:
            raise InputError(f"the functions of the loop {node.name!r} do not fit its states")
        for i, (tensor, result) in enumerate(zip(node.inputs, results, strict=True)):
            if i not in unchanged:
                add(f"next{i}", "NextIteration", [result], effects)
            op, source, after = (
                ("Identity", tensor, guards) if i in unchanged else ("Exit", f"{node.name}#switch{i}", ())
            )
            flat.append(type(node)(node.name, op, [source], [tensor_name(node.name, i)], {}, after))

    def _add_body(
        self, function: Message, prefix: str, arguments: Sequence[str], flat: list[SourceNode], branch: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        """Returns the function's results, and the nodes that it runs for their effects."""
        parameters = [argument.name for argument in function.signature.input_arg]
        if len(parameters) != len(arguments):
            raise InputError(f"{prefix[:-1]!r} passes {len(arguments)} inputs to a function of {len(parameters)}")
        bound = dict(zip(parameters, arguments, strict=True))
        ops = {node.name: node.op for node in function.node_def}

        def resolve(reference: str) -> str:
            """An input is a parameter, or `node:result:index`."""
            if reference in bound:
                return bound[reference]
            name, result, index = reference.split(":")
            if (op := ops.get(name)) in self._functions:
                first = [argument.name for argument in self._functions[op].signature.output_arg].index(result)
            else:
                first = _RESULT_NAMES[op].index(result) if op in _RESULT_NAMES else 0
            return tensor_name(prefix + name, first + int(index))

        results = [resolve(function.ret[argument.name]) for argument in function.signature.output_arg]
        for node in self._nodes(function.node_def, prefix, resolve, results):
            self._add(node, flat, branch)
        return results, sorted(prefix + name for name in function.control_ret.values())


def _unchanged(body: Message) -> set[int]:
    """Returns the positions of the parameters that a function returns as they are."""
    copies = {f"{node.name}:output:0": node.input[0] for node in body.node_def if node.op == "Identity" and node.input}
    found = set()
    for index, (parameter, result) in enumerate(zip(body.signature.input_arg, body.signature.output_arg, strict=False)):
        tensor, seen = body.ret[result.name], set()
        while tensor in copies and tensor not in seen:
            seen.add(tensor)
            tensor = copies[tensor]
        if tensor == parameter.name:
            found.add(index)
    return found


def _reopen_empty_shapes(placeholders: Sequence[SourceNode]) -> None:
    """Early TensorFlow wrote any shape that was not fully known as an empty one.

    Freezing drops a graph's version, so newer graphs look as old. A shape that is partly known gives them away.
    """
    shapes = [node.attributes.get("shape", ()) for node in placeholders]
    if not any(shape and -1 in shape for shape in shapes):
        for node, shape in zip(placeholders, shapes, strict=True):
            if not shape:
                node.attributes = {**node.attributes, "shape": None}


def _widen(node: SourceNode, count: int) -> None:
    if count > _MOST_RESULTS:
        raise InputError(f"{node.name!r} would have {count:,} results; the limit is {_MOST_RESULTS:,}")
    if count > len(node.outputs):
        node.outputs = [tensor_name(node.name, index) for index in range(count)]


def _ends(node: SourceNode, op: str, inputs: Sequence[Sequence[str]], guards: Sequence[str]) -> list[SourceNode]:
    """One node for each result, so that a result which nobody needs stands in nobody's way."""
    ends = [type(node)(node.name, op, each, [tensor_name(node.name, i)], {}, guards) for i, each in enumerate(inputs)]
    return ends or [type(node)(node.name, "NoOp", [], [node.name], {}, guards)]
