"""Writes the classes. Submodules that differ only in the arguments of their layers share one."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping

from . import layout
from .forward import Forward
from .names import attribute_name, attribute_names, class_name, local_names
from .program import Argument, Member, Program
from .scopes import Module, common

_BODY = 2 * layout.INDENT


class Classes:
    """The classes of a tree of modules. `functions` are the other names in the file."""

    def __init__(self, root: Module, program: Program, functions: Collection[str]) -> None:
        self._root, self._program, self._functions = root, program, functions
        self._class_names = local_names()
        self._members: dict[Module, dict[str, Member]] = {}
        self._instances: dict[Module, Member] = {}
        self._alike: dict[Hashable, list[Module]] = defaultdict(list)
        self._forwards: dict[Module, list[str]] = {}
        self.paths: dict[str, Member] = {}
        """Every member, by its name in the root's state dict."""
        self._add(root, "")

    def source(self, ties: Mapping[str, str]) -> list[str]:
        """Returns the text of each class. `ties` has, for each tied weight, the one that it shares."""
        return ["\n".join(self._class(modules, ties)) for modules in self._alike.values()]

    def _add(self, module: Module, prefix: str) -> Hashable:
        """Names a module's members, and returns what it shares with the other instances of its class."""
        taken, attributes, structure = attribute_names(), {}, []
        members = self._members[module] = {}
        for key in dict.fromkeys(key for statement in module.statements for key in statement.members()):
            member = self._program.members[key]
            own = member.path[len(common([member.path, module.scope])) :]
            name = attributes[key] = taken.unique(attribute_name(own, member.kind))
            members[name] = self.paths[prefix + name] = member
            if child := module.children.get(key):
                self._instances[child] = member
                structure.append(self._add(child, f"{prefix}{name}."))
            else:
                structure.append((member.constructor, *((k, each.default) for k, each in member.arguments.items())))
        self._forwards[module] = Forward(module, self._program, attributes, self._functions).lines()
        likeness = (module is self._root, *members, *structure, *self._forwards[module])
        self._alike[likeness].append(module)
        return self._alike[likeness][0]

    def _class(self, modules: list[Module], ties: Mapping[str, str]) -> list[str]:
        first = modules[0]
        name = "Model" if first is self._root else self._name(modules)
        parameters: dict[tuple[str, ...], str] = {}
        defaults: dict[tuple[str, ...], str | None] = {}
        taken, body = local_names(self._functions), []
        for attribute, member in self._members[first].items():
            arguments = {}
            for key, argument in member.arguments.items():
                column = tuple(self._members[module][attribute].arguments[key].value for module in modules)
                if len(set(column)) > 1:
                    if column not in parameters:
                        parameters[column], defaults[column] = taken.unique(key), argument.default
                    argument = argument._replace(value=parameters[column])
                arguments[key] = argument
            body += layout.statement(_BODY, f"self.{attribute} = ", _call(member.constructor, arguments))

        columns = sorted(parameters, key=lambda column: defaults[column] is not None)
        if first is self._root:
            for tied, shared in ties.items():
                body += layout.statement(_BODY, f"self.{tied} = ", f"self.{shared}")
        else:
            for index, module in enumerate(modules):
                self._instances[module].constructor = name + "({})"
                self._instances[module].arguments = {parameters[c]: Argument(c[index], defaults[c]) for c in columns}
        declared = [parameters[c] + ("" if defaults[c] is None else f"={defaults[c]}") for c in columns]
        start = [*layout.signature(layout.INDENT, "__init__", ["self", *declared]), f"{_BODY}super().__init__()"]
        return [f"class {name}(nn.Module):", *([*start, *body, ""] if body else []), *self._forwards[first]]

    def _name(self, modules: list[Module]) -> str:
        """Names a class after what its instances' names share, or else after its layers."""
        own = [module.scope[-1] for module in modules]
        hint = "_".join(common(tuple(name.split("_")) for name in own)) or "".join(common(map(tuple, own)))
        kinds = [member.kind for member in self._members[modules[0]].values() if not member.is_buffer]
        if len(modules) > 1 and len(kinds) == len(set(kinds)) > 1 and "block" not in kinds:
            hint = "_".join(kinds)
        name = class_name(hint if len(hint) > 2 else "Block")
        if name in self._class_names and len(modules[0].scope) > 1:
            qualified = class_name(f"{modules[0].scope[-2]}_{name}")
            name = qualified if qualified.endswith(name) else name
        return self._class_names.unique(name)


def _call(constructor: str, arguments: Mapping[str, Argument]) -> str:
    passed = [
        value if default is None else f"{key}={value}"
        for key, (value, default) in arguments.items()
        if value != default
    ]
    return constructor.format(", ".join(passed))
