"""Which options each command takes, and checking the values that users give them."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from ..errors import InputError, suggestion
from .groups import (
    CompressionOptions,
    DataOptions,
    ParityOptions,
    PreprocessingOptions,
    ReadOptions,
    RunOptions,
    WriteOptions,
)

Function = TypeVar("Function", bound=Callable[..., Any])


class Option(NamedTuple):
    """The declaration of one option."""

    name: str
    group: str
    default: Any
    parse: Callable[[Any], Any]
    metavar: str
    help: str

    @property
    def annotation(self) -> str:
        """Returns the type that its keyword accepts, as source text."""
        return f"{self.parse.__annotations__['value']} | None"


@dataclass(frozen=True)
class Options:
    """All the options of one command. Code that needs a single group takes only that."""

    reading: ReadOptions = field(default_factory=ReadOptions)
    preprocessing: PreprocessingOptions = field(default_factory=PreprocessingOptions)
    writing: WriteOptions = field(default_factory=WriteOptions)
    compression: CompressionOptions = field(default_factory=CompressionOptions)
    examples: DataOptions = field(default_factory=DataOptions)
    parity: ParityOptions = field(default_factory=ParityOptions)
    running: RunOptions = field(default_factory=RunOptions)

    @staticmethod
    def parse(keywords: Mapping[str, Any], command: str) -> "Options":
        """Checks keywords as users give them. None stands for the default."""
        known = options_of(command)
        groups: dict[str, dict[str, Any]] = {name: {} for name in _GROUPS}
        for name, value in keywords.items():
            if name not in known:
                raise InputError(f"{command} has no option {name!r}.{suggestion(name, known)}")
            if value is not None:
                try:
                    groups[known[name].group][name] = known[name].parse(value)
                except (ValueError, TypeError, AttributeError) as error:
                    raise InputError(f"Bad value for {flag(name)}: {error}.") from error
        return Options(**{name: _GROUPS[name](**values) for name, values in groups.items()})

    def changed(self) -> dict[str, Any]:
        """Returns the values that differ from their defaults, by name."""
        values = {option.name: getattr(getattr(self, option.group), option.name) for option in _OPTIONS.values()}
        return {
            name: value
            for name, value in values.items()
            if value is not None and (_OPTIONS[name].default is None or value != _OPTIONS[name].default)
        }


_GROUPS: dict[str, Any] = {group.name: group.type for group in fields(Options)}
_OPTIONS = {
    option.name: Option(option.name, name, getattr(group(), option.name), **option.metadata)
    for name, group in _GROUPS.items()
    for option in fields(group)
}


def names_in(*groups: str, without: Collection[str] = ()) -> frozenset[str]:
    """Returns the names of the options in some groups of `Options`."""
    return frozenset(name for name, option in _OPTIONS.items() if option.group in groups and name not in without)


COMMANDS = {
    "convert": names_in("reading", "preprocessing", "writing", "compression", "examples", "parity"),
    "transplant": names_in("reading", "writing", "examples", "parity", without={"labels", "sparse"}),
    "verify": names_in("reading", "preprocessing", "examples", "parity", without={"verify"}) | {"budget"},
    "record": names_in("reading", "preprocessing", "examples", "parity", without={"labels", "verify", "report"}),
    "inspect": names_in("reading") | {"caffe_layers", "keep_batchnorm", "runtime"},
    "load": names_in("reading", "preprocessing"),
    "run": names_in("reading", "preprocessing", "examples", "running"),
}


@cache
def options_of(command: str) -> dict[str, Option]:
    """Returns the options that a command takes, in the order of their declaration."""
    return {name: option for name, option in _OPTIONS.items() if name in COMMANDS.get(command, ())}


def flag(name: str) -> str:
    """Returns an option as the command line spells it."""
    return f"--{name.replace('_', '-')}"


def takes_options(command: str) -> Callable[[Function], Function]:
    """Shows a function's `**keywords` to `help()` and `inspect.signature` as the options of `command`."""

    def describe(function: Function) -> Function:
        signature, options = inspect.signature(function), options_of(command).values()
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        added = [keyword(option.name, default=option.default, annotation=option.annotation) for option in options]
        function.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        lines = "".join(f"\n    {option.name}: {option.help}" for option in options)
        function.__doc__ = f"{inspect.cleandoc(function.__doc__ or '')}\n\nOptions:{lines}"
        return function

    return describe
