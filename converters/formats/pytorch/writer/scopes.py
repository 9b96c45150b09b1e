"""Groups statements into submodules, after the scopes in the source's names."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile

from .program import Member, Program, Scope, Statement, count_reads

_DEEPEST = 16


@dataclass(eq=False)
class Module:
    """One instance of a class that is written."""

    scope: Scope
    inputs: list[str]
    outputs: list[str]
    statements: list[Statement] = field(default_factory=list)
    children: dict[str, Module] = field(default_factory=dict)
    """By the members that stand for them."""


def common(scopes: Iterable[Scope]) -> Scope:
    """Returns the innermost scope that holds all of these."""
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*scopes, strict=False))
    return tuple(names[0] for names in levels)


def nest(program: Program) -> Module:
    """Returns the root module. A scope becomes a submodule if it has several layers and can run in one call."""
    used = {member: statement.scope for statement in program.statements for member in statement.members()}
    layers = [scope for member, scope in used.items() if not program.members[member].is_buffer]
    scopes = _branching(layers)
    _place_functions(program, scopes)
    root = Module(common(layers) if len(set(layers)) > 1 else (), program.inputs, program.outputs)
    scopes = {scope for scope in scopes if len(scope) > len(root.scope)} | program.control_scopes
    _fill(root, program.statements, scopes, program)
    return root


def _branching(layers: Sequence[Scope]) -> set[Scope]:
    """Returns the scopes in which the paths of layers part."""
    branches: dict[Scope, set[str | int]] = defaultdict(set)
    for index, path in enumerate(layers):
        for depth in range(1, min(len(path), _DEEPEST) + 1):
            branches[path[:depth]].add(path[depth] if depth < len(path) else index)
    return {scope for scope, names in branches.items() if len(names) > 1}


def _place_functions(program: Program, scopes: set[Scope]) -> None:
    """Moves a statement that has no layer, and no scope by its own name, to where its neighbours meet."""
    loose = {
        statement
        for statement in program.statements
        if statement.scope not in program.control_scopes
        and all(program.members[member].is_buffer for member in statement.members())
        and not _outermost(statement.scope, 0, scopes)
    }
    before: dict[str, Scope] = dict.fromkeys(program.inputs, ())
    for statement in program.statements:
        earlier = [before[variable] for variable in statement.reads() if variable in before]
        if earlier or statement not in loose:
            before |= dict.fromkeys(statement.writes(), common(earlier) if statement in loose else statement.scope)
    after: dict[str, Scope] = dict.fromkeys(program.outputs, ())
    for statement in reversed(program.statements):
        if statement in loose:
            statement.scope = common(side[v] for side in (before, after) for v in statement.targets if v in side)
            if statement.scope in program.control_scopes:
                statement.scope = statement.scope[:-1]
        for variable in statement.reads():
            after[variable] = common([after.get(variable, statement.scope), statement.scope])


def _outermost(scope: Scope, depth: int, scopes: set[Scope]) -> Scope | None:
    return next((scope[:end] for end in range(depth + 1, len(scope) + 1) if scope[:end] in scopes), None)


def _fill(module: Module, statements: list[Statement], scopes: set[Scope], program: Program, depth: int = 0) -> None:
    if depth and module.scope in program.control_scopes:
        members = [program.members[key] for statement in statements for key in statement.members()]
        paths = {member.path for member in members if not member.is_buffer}
        module.statements, module.scope = statements, (len(paths) > 1 and common(paths)) or module.scope
        return
    reads = count_reads(statements, module.outputs)
    for scope, group in _ordered_groups(statements, depth, scopes, program.control_scopes):
        if scope is None:
            module.statements += group
            continue
        inside, written = count_reads(group), Counter(variable for each in group for variable in each.writes())
        inputs = [variable for variable in inside if variable not in written]
        child = Module(scope, inputs, [variable for variable in written if reads[variable] > inside[variable]])
        _fill(child, group, scopes, program, len(scope))
        member = f"_m{len(program.members)}_"
        program.members[member], module.children[member] = Member("block", child.scope, "", {}), child
        module.statements.append(Statement(child.outputs, f"{member}({', '.join(inputs)})", starts_line=True))


def _ordered_groups(
    statements: list[Statement], depth: int, scopes: set[Scope], fixed: set[Scope]
) -> list[tuple[Scope | None, list[Statement]]]:
    """Returns the statements by submodule, in an order that can run. Gives up scopes that are left and re-entered."""
    while True:
        firsts: dict[Scope | int, int] = {}
        groups: dict[int, tuple[Scope | None, list[Statement]]] = {}
        writers: dict[str, int] = {}
        needs: dict[int, set[int]] = defaultdict(set)
        for index, statement in enumerate(statements):
            scope = _outermost(statement.scope, depth, scopes)
            first = firsts.setdefault(scope or index, index)
            groups.setdefault(first, (scope, []))[1].append(statement)
            needs[first] |= {writers.get(variable, first) for variable in statement.reads()} - {first}
            writers |= dict.fromkeys(statement.writes(), first)
        sorter = TopologicalSorter(needs)
        try:
            sorter.prepare()
        except CycleError as error:
            on_cycle = [scope for first in sorted(error.args[1]) if (scope := groups[first][0]) and scope not in fixed]
            scopes.remove(on_cycle[0])
            continue
        ready: list[int] = []
        ordered = []
        while sorter.is_active():
            for first in sorter.get_ready():
                heapq.heappush(ready, first)
            ordered.append(groups[first := heapq.heappop(ready)])
            sorter.done(first)
        return ordered
