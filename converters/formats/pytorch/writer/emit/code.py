"""What an emitter writes with: the expression for each value, new statements, and new layers."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import onnx_ir as ir

from .....core.op_table import OpTable
from .....graph import Node, Value, constant, dtype, is_constant, lazy, operands, producer, static_shape
from .....graph.values import known_dims, static_dim
from ..program import VARIABLE, Argument, Member, Program, Scope, Statement, Stored
from ..state import is_same
from .literals import as_tuple, call, number, torch_type

Emitter: TypeAlias = Callable[..., str | Sequence[str]]

emits = OpTable[Emitter]()
"""An emitter takes the `Code`, a node's inputs and its attributes. It returns an expression for each result."""

_LONGEST_SIZES = 16


class Code:
    """The program so far, and the node that is being added to it."""

    node: Node

    def __init__(self, emit_graph: Callable[["Code", ir.Graph], None]) -> None:
        self.program = Program()
        self.path: Scope = ()
        """The source's name for the node's layer."""
        self.paths: dict[Node, Scope] = {}
        self.tensors: ChainMap[Value, str] = ChainMap()
        self.sizes: dict[Value, list[str]] = {}
        """The results of shape arithmetic, which are held as Python ints: an expression for each element."""
        self.natural: set[str] = set()
        """Those expressions that cannot be negative."""
        self.learned: set[Value] = set()
        """The values that are computed from a parameter."""
        self.matrices: dict[str | None, Stored] = {}
        """The weights of the linear layers and the embeddings, by their names in the source."""
        self.statements = self.program.statements
        self._emit_graph = emit_graph
        self._control_scope: Scope | None = None
        self._alike: dict[Hashable, str] = {}
        self._permuted: dict[str, tuple[str, Sequence[int]]] = {}
        self._unsqueezed: dict[str, tuple[str, int]] = {}

    def variable(self, hint: str | None = None) -> str:
        """Returns a new variable, which is called `hint` if that is given."""
        name = f"_v{len(self.program.hints)}_"
        self.program.hints[name] = hint or self.node.op_type
        if hint:
            self.program.preferred.add(name)
        return name

    def assign(self, targets: Sequence[str], expression: str, *, starts_line: bool = False) -> Statement:
        """Adds a statement."""
        statement = Statement(list(targets), expression, self._control_scope or self.path, starts_line=starts_line)
        self.statements.append(statement)
        return statement

    def let(self, expression: str, hint: str | None = None, *, starts_line: bool = False) -> str:
        """Returns a variable that holds an expression."""
        if VARIABLE.fullmatch(expression):
            return expression
        self.assign([name := self.variable(hint)], expression, starts_line=starts_line)
        return name

    def unpack(self, expression: str, count: int) -> list[str]:
        """Returns a variable for each element of a tuple."""
        names = [self.variable() for _ in range(count)]
        self.assign(names, expression if count > 1 else f"{expression}[0]", starts_line=True)
        return names

    @contextmanager
    def control_flow(self, kind: str) -> Iterator[None]:
        """Puts the statements of a loop or a branch into a submodule of their own."""
        outer, self.tensors = self._control_scope, self.tensors.new_child()
        if outer is None:
            scopes, scope = self.program.control_scopes, (*self.path, f"/{kind}")  # no part of a name has a slash
            self._control_scope = scope if scope not in scopes else (*self.path, f"/{kind}_{len(scopes)}")
            scopes.add(self._control_scope)
        try:
            yield
        finally:
            self._control_scope, self.tensors = outer, self.tensors.parents

    @contextmanager
    def block(self, header: str, *targets: str) -> Iterator[None]:
        """Puts statements under a header, such as `for {} in range(3)`, with `{}` for each target."""
        outer = self.statements, self.tensors
        self.statements, self.tensors = self.assign(targets, header).body, self.tensors.new_child()
        try:
            yield
        finally:
            self.statements, self.tensors = outer

    def inline(self, graph: ir.Graph, inputs: Sequence[str] = ()) -> list[str]:
        """Adds the nodes of a body, and returns its results."""
        outer = self.node, self.path
        self.tensors.update(zip(graph.inputs, inputs, strict=False))
        self._emit_graph(self, graph)
        self.node, self.path = outer
        return [self.tensor(value) for value in graph.outputs]

    def tensor(self, value: Value) -> str:
        """Returns a value as a tensor. A constant becomes a buffer."""
        if value not in self.tensors:
            if value in self.sizes:
                items = f"[{', '.join(self.sizes[value])}]" if static_shape(value) else self.sizes[value][0]
                self.tensors[value] = self.let(self.create("torch.tensor", items, like=value))
            else:
                self.tensors[value] = self.store(stored(value), "Buffer")
        return self.tensors[value]

    def weight(self, value: Value, kind: str = "weight") -> str:
        """Returns a value as a tensor. A constant of floats becomes a parameter."""
        if is_constant(value) and dtype(value).kind not in "biu" and value not in self.tensors:
            self.tensors[value] = self.store(stored(value), "Parameter", kind)
        return self.tensor(value)

    def store(self, tensor: Stored, wrapper: str, kind: str = "constant") -> str:
        """Returns a new `Parameter` or `Buffer`."""
        element_type = torch_type(tensor.array.dtype)
        zeros = call("torch.zeros", "{}", dtype=None if element_type == "torch.float32" else element_type)
        shape = {"shape": Argument(as_tuple(tensor.array.shape))}
        member = Member(kind, (*self.path, kind), f"nn.{wrapper}({zeros})", shape, {"": tensor})
        if wrapper == "Parameter":
            self.learned.update(self.node.outputs)
        return self.let(self._add(member))

    def layer(
        self, kind: str, constructor: str, state: Mapping[str, Stored | None] | None = None, **arguments: Any
    ) -> str:
        """Returns a new layer of `torch.nn`. An argument with a default is given as a pair of value and default."""
        passed = {
            key: Argument(*map(str, value)) if isinstance(value, tuple) else Argument(str(value))
            for key, value in arguments.items()
        }
        tensors = {key: tensor for key, tensor in (state or {}).items() if tensor is not None}
        if tensors:
            self.learned.update(self.node.outputs)
        return self._add(Member(kind, self.path, f"nn.{constructor}({{}})", passed, tensors))

    def _add(self, member: Member) -> str:
        """A layer that the source calls again, as in an unrolled loop, stays one layer."""
        named = {key: tensor for key, tensor in member.state.items() if tensor.source}
        likeness = (member.path, member.constructor, *member.arguments.values(), *(t.source for t in named.values()))
        key = self._alike.get(likeness) if named and len(named) == len(member.state) else None
        if key and all(is_same(tensor, self.program.members[key].state[name]) for name, tensor in named.items()):
            self.program.members[key].is_reused = True
            return key
        key = self._alike[likeness] = f"_m{len(self.program.members)}_"
        self.program.members[key] = member
        return key

    def create(self, function: str, *arguments: object, like: Value) -> str:
        """Returns a call that makes a tensor of the type of `like`, on the model's device."""
        device = f"{self.program.inputs[0]}.device" if self.program.inputs else None
        return call(function, *arguments, dtype=torch_type(dtype(like)), device=device)

    def is_scalar(self, value: Value) -> bool:
        """True if a value is one number that can be written without a tensor."""
        return lazy(value).size == 1 if is_constant(value) else len(self.sizes.get(value, ())) == 1

    def scalar(self, value: Value) -> str:
        """Returns a value of one element as a Python number."""
        if is_constant(value):
            return number(constant(value))
        if value in self.sizes:
            return self.sizes[value][0]
        return call({"b": "bool", "i": "int", "u": "int"}.get(dtype(value).kind, "float"), self.tensor(value))

    def has_ints(self, value: Value) -> bool:
        """True if `ints` need not read a tensor."""
        if not is_constant(value):
            return value in self.sizes
        array = lazy(value)
        return array.dtype.name in ("int32", "int64") and len(array.shape) < 2 and array.size <= _LONGEST_SIZES

    def ints(self, value: Value) -> list[str]:
        """Returns the elements of a shape, or the like, as Python ints."""
        if is_constant(value):
            return [str(int(element)) for element in constant(value).ravel()]
        if value in self.sizes:
            return self.sizes[value]
        if known_dims(value) in ((), (1,)):
            return [self.let(f"int({self.tensor(value)})", "size")]
        if node := producer(value, "Concat"):
            return [element for part in operands(node) for element in self.ints(part)]
        return [self.let(f"int({self.tensor(value)}[{index}])", "size") for index in range(static_dim(value, 0))]

    def size(self, value: Value, axis: int) -> str:
        """Returns the size of an axis: a literal if it is fixed."""
        sizes = known_dims(value)
        return str(sizes[axis]) if sizes and isinstance(sizes[axis], int) else f"{self.tensor(value)}.shape[{axis}]"

    def permute(self, x: str, perm: Sequence[int]) -> str:
        """Returns `x` permuted, in one step with any permutation that made it."""
        if x in self._permuted:
            x, earlier = self._permuted[x]
            perm = [earlier[axis] for axis in perm]
        if not (moved := [axis for index, axis in enumerate(perm) if axis != index]):
            return x
        result = self.let(call(f"{x}.transpose", *sorted(moved)) if len(moved) == 2 else call(f"{x}.permute", *perm))
        self._permuted[result] = (x, perm)
        return result

    def unsqueeze(self, x: str, axis: int) -> str:
        """Returns `x` with a new axis."""
        self._unsqueezed[result := self.let(f"{x}.unsqueeze({axis})")] = (x, axis)
        return result

    def squeeze(self, x: str, axis: int) -> str:
        """Returns `x` without an axis of size one: as it was before, if `unsqueeze` added that."""
        before, added = self._unsqueezed.get(x, (x, None))
        return before if added == axis else self.let(f"{x}.squeeze({axis})")


def stored(value: Value, shape: Sequence[int] | None = None) -> Stored:
    """Returns a constant for the state dict, in another shape if one is given."""
    return Stored(lazy(value) if shape is None else lazy(value).reshape(shape), value.name)


def precision(x: Value) -> tuple[str, str]:
    """Returns the `dtype` argument of a layer that takes `x`."""
    name = torch_type(dtype(x))
    return ("None" if name == "torch.float32" else name), "None"
