"""Turns a source's names into paths of submodules, and those into safe identifiers."""

import builtins
import keyword
import re
from collections.abc import Iterable
from itertools import accumulate

from ....core.tables import table
from ....graph import Node, is_constant
from ....graph.naming import Names
from .program import Scope

# With these lengths, the start of any statement fits on a line.
_LONGEST_ATTRIBUTE, _LONGEST_VARIABLE, _LONGEST_CLASS = 44, 20, 24

_GLOBALS = ("F", "INPUTS", "INPUT_SPECS", "Model", "OUTPUTS", "Path", "Tensor", "load", "load_model", "math", "nn")
_RESERVED = (*keyword.kwlist, *dir(builtins), *_GLOBALS, "self", "torch")


def split(name: str) -> Scope:
    """Returns the parts of a name. PyTorch's exporter repeats a container's name, as in `/layer1/layer1.0/conv1`."""
    parts: list[str] = []
    previous = ""
    for part in filter(None, re.sub(r":\d+$", "", name).split("/")):
        parts += filter(None, part.removeprefix(f"{previous}.").split("."))
        previous = part
    return tuple(parts)


def path_of(node: Node, source_op: str) -> Scope:
    """Returns the path of a node's layer: its name, less a last part that only repeats the op."""
    facts, path = table("pytorch")["names"], split(node.name or "")
    weights = [split(value.name or "") for value in node.inputs if value is not None and is_constant(value)]
    owners = [weight[:-1] for weight in weights if len(weight) > 1 and weight[-1] in facts["weights"]]
    ops = "|".join(map(re.escape, [node.op_type, source_op, *facts["ops"]]))
    op_name = re.compile(rf"({ops})(_+(\d+|{ops}))*|node_\w+", re.IGNORECASE)
    is_nameless = not path or (len(path) == 1 and (path[0].isdecimal() or op_name.fullmatch(path[0])))
    for owner in owners:
        if path[: len(owner)] == owner or is_nameless:
            return owner
    if len(path) > 1 and op_name.fullmatch(path[-1]):
        path = path[:-1]
    return path[:-1] if len(path) > 1 and path[-1] in facts["op_scopes"] else path


def attribute_names() -> Names:
    """Returns a namespace in which all that a module has already is taken."""
    return Names([*keyword.kwlist, *table("pytorch")["names"]["module_attributes"]])


def local_names(taken: Iterable[str] = ()) -> Names:
    """Returns a namespace for variables or classes."""
    return Names([*_RESERVED, *taken])


def attribute_name(path: Scope, kind: str) -> str:
    """Returns an identifier for a member. A long one keeps its end, and `kind` goes before a leading digit."""
    words = _fitting(_words("_".join(path))[::-1], _LONGEST_ATTRIBUTE)[::-1]
    return "_".join(_starting_with_letter(words, kind, _LONGEST_ATTRIBUTE))


def variable_name(hint: str) -> str:
    """Returns an identifier in lower case."""
    return "_".join(_starting_with_letter(_words(hint), "x", _LONGEST_VARIABLE)).lower()


def class_name(hint: str) -> str:
    """Returns an identifier in CamelCase."""
    return "".join(word[0].upper() + word[1:] for word in _starting_with_letter(_words(hint), "Block", _LONGEST_CLASS))


def _words(text: str) -> list[str]:
    """Keeps only ASCII, since Python takes some other letters for equal."""
    return re.findall(r"[A-Za-z0-9]+", text)


def _starting_with_letter(words: list[str], first: str, longest: int) -> list[str]:
    return _fitting(words if words and words[0][0].isalpha() else [first, *words], longest)


def _fitting(words: list[str], longest: int) -> list[str]:
    """Returns as many of the first words as fit, or the start of the first."""
    ends = accumulate(len(word) + 1 for word in words)
    return [word for word, end in zip(words, ends, strict=True) if end <= longest + 1] or [
        w[:longest] for w in words[:1]
    ]
