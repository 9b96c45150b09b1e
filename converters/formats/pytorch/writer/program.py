"""The statements of a `forward` and the layers that they call, before anything has its name.

Code is Python text in which `_v1_` stands for a variable and `_m1_` for a member of the module. Names from the model
enter only at the end, as checked identifiers, so none can be taken for code.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ....core.arrays import LazyArray
from ....core.signature import Origin

VARIABLE = re.compile(r"\b_v\d+_\b")
MEMBER = re.compile(r"\b_m\d+_\b")

Scope: TypeAlias = tuple[str, ...]
"""A source's name, split into its parts."""


class Argument(NamedTuple):
    """An argument of a constructor, as code."""

    value: str
    default: str | None = None
    """An argument that has one is passed by keyword, and only where it differs."""


class Stored(NamedTuple):
    """An entry of the state dict."""

    array: LazyArray
    source: str | None = None
    """The name of the weight that it came from."""


@dataclass(eq=False)
class Member:
    """A layer, a parameter or a buffer."""

    kind: str
    """Its name where the source gives it none, such as `conv`."""
    path: Scope
    constructor: str
    """With `{}` in place of the arguments."""
    arguments: dict[str, Argument]
    state: dict[str, Stored] = field(default_factory=dict)
    """By the layer's own keys. A parameter or a buffer has one entry, under the empty key."""
    origins: dict[str, Origin] = field(default_factory=dict)
    """The source tensors that the layer's result and its input equal, by the suffixes of their names in parity."""
    is_reused: bool = False
    """True if it is called more than once, so that its name alone tells no tensor."""

    @property
    def is_buffer(self) -> bool:
        return self.constructor.startswith("nn.Buffer")


@dataclass(eq=False)
class Statement:
    """An assignment, a call, or the header of a block."""

    targets: list[str]
    code: str
    scope: Scope = ()
    body: list[Statement] = field(default_factory=list)
    starts_line: bool = False
    """True if the layers before it are not to be nested in its call."""

    def walk(self) -> Iterator[Statement]:
        """Yields this statement and all those inside it."""
        yield self
        for inner in self.body:
            yield from inner.walk()

    def reads(self) -> list[str]:
        return [variable for each in self.walk() for variable in VARIABLE.findall(each.code)]

    def writes(self) -> list[str]:
        return [variable for each in self.walk() for variable in each.targets]

    def members(self) -> list[str]:
        return [member for each in self.walk() for member in MEMBER.findall(each.code)]


@dataclass
class Program:
    """A whole model as one function."""

    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    members: dict[str, Member] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)
    """What to call a variable."""
    preferred: set[str] = field(default_factory=set)
    """The variables whose hint says more than `x` would."""
    control_scopes: set[Scope] = field(default_factory=set)
    """The scopes that hold one loop or branch."""


def count_reads(statements: Iterable[Statement], outputs: Iterable[str] = ()) -> Counter[str]:
    """Counts how often each variable is read."""
    return Counter([*outputs, *(variable for statement in statements for variable in statement.reads())])


def without_unread(statements: list[Statement], reads: Counter[str]) -> list[Statement]:
    """Returns the statements less the assignments that nothing reads. `reads` is updated."""
    kept = []
    for statement in reversed(statements):
        if statement.body:
            statement.body = without_unread(statement.body, reads) or [Statement([], "pass")]
        elif statement.targets and not any(reads[target] for target in statement.targets):
            reads.subtract(statement.reads())
            continue
        kept.append(statement)
    return kept[::-1]
