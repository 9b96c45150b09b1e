"""Lays statements out as ruff's formatter does by default.

Only brackets are ever broken over lines. Any other expression that is too long gives a part to a variable, so that few
of the formatter's rules are needed.
"""

import ast
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import NamedTuple

WIDTH = 88
INDENT = "    "


class _Brackets(NamedTuple):
    opening: str
    items: Sequence[tuple[str, ast.expr]]
    """Each with the text before it, such as a keyword."""
    closing: str
    may_share_line: bool


def string(text: str) -> str:
    """Returns a literal of printable ASCII that equals `text`."""
    return '"' + text.encode("unicode_escape").decode().replace('"', r"\x22") + '"'


def statement(indent: str, prefix: str, code: str, new_variable: Callable[[], str] | None = None) -> list[str]:
    """Returns the lines of `prefix`, such as `x = `, followed by an expression."""
    before: list[str] = []

    def set_aside(part: ast.expr) -> ast.expr:
        assert new_variable is not None
        name = new_variable()
        before.extend(statement(indent, f"{name} = ", ast.unparse(part), new_variable))
        return ast.Name(name)

    def lines(indent: str, prefix: str, node: ast.expr, suffix: str) -> list[str]:
        is_bare = isinstance(node, ast.Tuple) and len(node.elts) > 1 and not suffix and bool(indent)
        while len(line := indent + prefix + _flat(node)[slice(1, -1) if is_bare else slice(None)] + suffix) > WIDTH:
            if brackets := _brackets(node):
                inner, (opening, items, closing, may_share_line) = indent + INDENT, brackets
                shared = inner + ", ".join(label + _flat(item) for label, item in items)
                if may_share_line and len(shared) <= WIDTH:
                    return [indent + prefix + opening, shared, indent + closing + suffix]
                middle = [line for label, item in items for line in lines(inner, label, item, ",")]
                return [indent + prefix + opening, *middle, indent + closing + suffix]
            if new_variable is None or not _shorten(node, set_aside):
                if not suffix and len(alone := indent + INDENT + _flat(node)) <= WIDTH:
                    return [f"{indent}{prefix}(", alone, f"{indent})"]
                break
        return [line]

    last = lines(indent, prefix, ast.parse(code, mode="eval").body, "")
    return before + last


def signature(indent: str, name: str, parameters: Sequence[str], returns: str = "") -> list[str]:
    """Returns the lines that start a function."""
    opening, closing, inner = f"{indent}def {name}(", f"){returns and f' -> {returns}'}:", indent + INDENT
    if len(line := opening + ", ".join(parameters) + closing) <= WIDTH:
        return [line]
    if len(line := inner + ", ".join(parameters)) <= WIDTH:
        return [opening, line, indent + closing]
    return [opening, *(f"{inner}{parameter}," for parameter in parameters), indent + closing]


def flat(code: str) -> str:
    """Returns an expression on one line, without needless parentheses."""
    return _flat(ast.parse(code, mode="eval").body)


def _brackets(node: ast.expr) -> _Brackets | None:
    match node:
        case ast.Call(function, args, keywords) if _is_atom(function) and (args or keywords):
            items = [*(("", arg) for arg in args), *((f"{each.arg}=", each.value) for each in keywords)]
            return _Brackets(f"{_flat(function)}(", items, ")", True)
        case ast.Subscript(value, ast.Tuple(elements)) if _is_atom(value):
            return _Brackets(f"{_flat(value)}[", [("", element) for element in elements], "]", True)
        case ast.List(elements) | ast.Tuple(elements) if elements:
            opening, closing = "[]" if isinstance(node, ast.List) else ("(", ")")
            return _Brackets(opening, [("", element) for element in elements], closing, False)
        case ast.Dict(keys, values):
            pairs = [(f"{_flat(key)}: ", value) for key, value in zip(keys, values, strict=True) if key]
            return _Brackets("{", pairs, "}", False)
    return None


def _is_atom(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute | ast.UnaryOp):
        return _is_atom(node.value if isinstance(node, ast.Attribute) else node.operand)
    return isinstance(node, ast.Name | ast.Constant)


def _shorten(node: ast.expr, set_aside: Callable[[ast.expr], ast.expr]) -> bool:
    """Replaces the longest operand by a variable. False if there is none to replace."""
    if not (parts := _operands(node)):
        return False
    longest = max(parts, key=lambda part: len(_flat(part)))
    variable = set_aside(longest)

    class Replacing(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return variable if node is longest else self.generic_visit(node)

    Replacing().visit(node)
    return True


def _operands(node: ast.AST) -> list[ast.expr]:
    found: list[ast.expr] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Attribute | ast.keyword | ast.Slice | ast.Starred | ast.Tuple):
            found += _operands(child)
        elif isinstance(child, ast.expr) and not _is_atom(child):
            found.append(child)
    return found


class _Spelling(ast.NodeTransformer):
    """Replaces what the formatter spells otherwise than `ast.unparse` by its text."""

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if isinstance(node.value, float):
            return ast.Name(repr(node.value).replace("e+", "e"))
        return ast.Name(string(node.value)) if isinstance(node.value, str) else node

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        parts = [node.lower, node.upper, *([node.step] if node.step else [])]
        plain = [part.operand if isinstance(part, ast.UnaryOp) else part for part in parts if part]
        space = "" if all(isinstance(part, ast.Name | ast.Constant) for part in plain) else " "
        return ast.Name(":".join(f"{space}{_flat(part)}{space}" if part else "" for part in parts).strip())


def _flat(node: ast.expr) -> str:
    return ast.unparse(_Spelling().visit(deepcopy(node)))
