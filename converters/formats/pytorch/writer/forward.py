"""Writes a `forward` method: nests short expressions, and names the variables that remain."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate

from . import layout
from .names import local_names, variable_name
from .program import MEMBER, VARIABLE, Program, Statement, count_reads
from .scopes import Module

_PLACEHOLDER = re.compile(f"{VARIABLE.pattern}|{MEMBER.pattern}")
_RETURN = "return"
_LONGEST_NESTED = 70
_LONGEST_TARGETS = 80
_MOST_CALLS = 3
_SHORT_LIFE = {"x": 8, "y": 3}  # statements, after which a reader no longer knows what the name stands for


class Forward:
    """The method of one module. `attributes` has the names of its members."""

    def __init__(
        self, module: Module, program: Program, attributes: Mapping[str, str], globals_: Iterable[str]
    ) -> None:
        self._module, self._program, self._attributes = module, program, attributes
        self._is_root = module.inputs is program.inputs
        self._names = {member: f"self.{name}" for member, name in attributes.items()}
        self._taken = local_names([*globals_, "x", "y"])
        self._free_from = dict.fromkeys(_SHORT_LIFE, -1)
        self._aliases: dict[str, str] = {}
        self._reads = count_reads(module.statements, module.outputs)
        self._writes = Counter(variable for statement in module.statements for variable in statement.writes())

    def lines(self) -> list[str]:
        """Returns the method's source."""
        inputs, outputs = self._module.inputs, self._module.outputs
        statements = self._nested([*self._module.statements, Statement([_RETURN], ", ".join(outputs) or "()")])
        self._name_variables(statements)
        parameters = [self._names[variable] for variable in inputs]
        if self._is_root:
            returns = "Tensor" if len(outputs) == 1 else "tuple[Tensor, ...]"
            head = layout.signature(layout.INDENT, "forward", ["self", *(f"{p}: Tensor" for p in parameters)], returns)
        else:
            head = layout.signature(layout.INDENT, "forward", ["self", *parameters])
        return head + self._block(statements, 2 * layout.INDENT)

    def _nested(self, statements: list[Statement]) -> list[Statement]:
        result: list[Statement] = []
        for statement in statements:
            statement.code = VARIABLE.sub(lambda match: self._aliases.get(match[0], match[0]), statement.code)
            if MEMBER.fullmatch(statement.code) and self._is_only(statement):
                self._aliases[statement.targets[0]] = statement.code
                continue
            statement.body = self._nested(statement.body) or statement.body
            while result and self._fits_into(result[-1], statement):
                inner = result.pop()
                statement.code = statement.code.replace(inner.targets[0], f"({inner.code})")
            result.append(statement)
        return result

    def _is_only(self, statement: Statement) -> bool:
        """True if the statement is the one assignment to a variable."""
        return len(statement.targets) == 1 and self._writes[statement.targets[0]] == 1

    def _fits_into(self, inner: Statement, outer: Statement) -> bool:
        """True if the only use of a result is in the next statement, which stays easy to read with it inside."""
        if not self._is_only(inner) or inner.body or outer.body:
            return False
        (variable,), operands = inner.targets, VARIABLE.findall(outer.code)
        if variable not in operands or self._reads[variable] > 1:
            return False
        if outer.code == variable:
            return True
        if outer.targets == [_RETURN] or "([_v" in inner.code:
            return False
        if MEMBER.search(inner.code) and (outer.starts_line or len(operands) > 2 or "[_v" in outer.code):
            return False
        code = _PLACEHOLDER.sub(lambda m: self._names.get(m[0], "xyz"), outer.code.replace(variable, inner.code))
        return len(code) <= _LONGEST_NESTED and len(re.findall(r"\w\(", code)) <= _MOST_CALLS

    def _name_inputs(self, last_reads: Mapping[str, int]) -> None:
        inputs = self._module.inputs
        for variable in inputs:
            hint = variable_name(self._program.hints[variable])
            if not self._is_root and variable not in self._program.preferred and len(inputs) <= 2:
                hint = "y" if "x" in self._names.values() else "x"
            elif hint in self._taken and len(inputs) == 1:
                hint = "x"
            if hint in self._free_from and hint not in self._names.values():
                self._names[variable], self._free_from[hint] = hint, last_reads.get(variable, -1)
            else:
                self._names[variable] = self._taken.unique(hint)

    def _name_variables(self, statements: list[Statement], start: int = 0) -> None:
        """A result that is soon used up is `x` or `y`, and any other is named after its layer."""
        # A block reads until its end, since a loop comes back.
        ends = list(accumulate(map(_length, statements), initial=start))[1:]
        last_reads = {
            variable: end - 1 for each, end in zip(statements, ends, strict=True) for variable in each.reads()
        }
        if not start:
            self._name_inputs(last_reads)
        lists = [
            each
            for each in statements
            if "([_v" in each.code or (each.targets == [_RETURN] and "(" not in each.code and "," in each.code)
        ]
        listed = {variable for each in lists for variable in each.reads()}
        for statement, end in zip(statements, ends, strict=True):
            index = end - _length(statement)
            for variable in statement.targets:
                if variable in self._names or variable == _RETURN:
                    continue
                life = last_reads.get(variable, index) - index
                free = [name for name, since in self._free_from.items() if since <= index]
                is_plain = variable not in listed and variable not in self._program.preferred
                if not self._reads[variable]:
                    self._names[variable] = "_"
                elif is_plain and free and life <= _SHORT_LIFE[free[0]]:
                    self._names[variable], self._free_from[free[0]] = free[0], index + life
                else:
                    self._names[variable] = self._taken.unique(variable_name(self._hint(variable, statement)))
            if statement.body:
                self._name_variables(statement.body, index + 1)

    def _hint(self, variable: str, statement: Statement) -> str:
        called = re.findall(rf"({MEMBER.pattern})\(", statement.code)
        is_own = variable in self._program.preferred or (self._is_root and variable in self._module.outputs)
        return self._attributes[called[-1]] if called and not is_own else self._program.hints[variable]

    def _block(self, statements: list[Statement], indent: str) -> list[str]:
        lines = []
        for statement in statements:
            code = _PLACEHOLDER.sub(lambda match: self._names[match[0]], statement.code)
            targets = [self._names.get(target, target) for target in statement.targets]
            if statement.body:
                lines.append(f"{indent}{code.format(*targets)}:")
                lines += self._block(statement.body, indent + layout.INDENT)
            elif code in ("break", "pass"):
                lines.append(indent + code)
            else:
                prefix = "return " if statement.targets == [_RETURN] else ", ".join(targets) + " = " * bool(targets)
                if len(targets) > 1 and len(indent + prefix + code.partition("(")[0]) > _LONGEST_TARGETS:
                    lines += [f"{indent}(", *(f"{indent}{layout.INDENT}{target}," for target in targets)]
                    prefix = ") = "
                lines += layout.statement(indent, prefix, code, lambda: self._taken.unique("part"))
        return lines


def _length(statement: Statement) -> int:
    """Counts a statement, and for a block all inside it and its end."""
    return 1 + (sum(map(_length, statement.body)) + 1 if statement.body else 0)
