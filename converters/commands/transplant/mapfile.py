"""The map file: what the user says where names and conventions do not."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ...core.errors import InputError, suggestion
from ...core.files import read_toml
from ...core.tables import table
from ...weights.collection import THEANO
from ...weights.layouts import axes

UNCHANGED = "unchanged"


@dataclass
class Map:
    """The entries of a map file.

    Keys name the source's layers and tensors, except those of `keep` and `fill`, which name the architecture's.
    """

    framework: str | None = None
    skip: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    rename: dict[str, list[str]] = field(default_factory=dict)
    patterns: dict[str, str] = field(default_factory=dict)
    layout: dict[str, str] = field(default_factory=dict)
    fill: dict[str, float] = field(default_factory=dict)

    def rewritten(self, name: str) -> str:
        """Returns a source layer's name with the map's patterns applied."""
        for pattern, replacement in self.patterns.items():
            name = re.sub(pattern, replacement, name)
        return name

    def lines(self) -> Iterator[str]:
        """Yields the map as lines of TOML."""
        for key in ("framework", "skip", "keep"):
            if value := getattr(self, key):
                yield f"{key} = {quoted(value)}"
        for key in ("patterns", "layout", "fill", "rename"):
            if getattr(self, key) or key == "rename":
                yield f"[{key}]"
            for name, value in getattr(self, key).items():
                yield f"{quoted(name)} = {quoted(value[0] if key == 'rename' and len(value) == 1 else value)}"


def quoted(value: object) -> str:
    """Returns a string, a number or a list of them as TOML."""
    return json.dumps(value, ensure_ascii=False)


def covers(pattern: str, names: Sequence[str]) -> bool:
    """True if the pattern is one of the names, or matches one as a wildcard."""
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


def read_map(map_file: Path | Mapping[str, Any] | None) -> Map:
    """Reads a map file, or the dict that it would hold. Raises InputError with all of its faults."""
    content = read_toml(map_file) if isinstance(map_file, Path) else map_file or {}
    settings: dict[str, Any] = {}
    problems: list[str] = []

    def checked(where: str, check: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return check(*arguments)
        except (ValueError, IndexError, re.error) as error:
            problems.append(f"  {where}: {error}")

    for key, value in content.items():
        if key in _VALUES:
            settings[key] = checked(key, _VALUES[key], value)
        elif key not in _TABLES:
            problems.append(f"  {key}: there is no such key.{suggestion(key, [*_VALUES, *_TABLES])}")
        elif not isinstance(value, Mapping):
            problems.append(f"  {key}: write it as a table, under a line [{key}]")
        else:
            settings[key] = {
                name: checked(f"{key}.{quoted(name)}", _entry, key, name, entry) for name, entry in value.items()
            }
    if problems:
        raise InputError(
            "\n".join([f"{map_file if isinstance(map_file, Path) else 'map'}: this map has faults:", *problems])
        )
    return Map(**settings)


def _entry(key: str, name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        raise ValueError('put a name that has dots in quotes, as in "conv1.weight"')
    if key == "patterns":
        re.sub(name, _text(value), "")
    return _TABLES[key](value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("it must be text in quotes")
    return value


def _names(value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ValueError("it must be a name in quotes, or a list of them")
    return list(names)


def _framework(value: Any) -> str:
    if _text(value).lower() not in (frameworks := [*table("layouts"), THEANO]):
        raise ValueError(f"choose one of {', '.join(frameworks)}")
    return str(value).lower()


def _layout(value: Any) -> str:
    if _text(value) != UNCHANGED:
        axes(value)
    return str(value)


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise ValueError("it must be a finite number")
    return float(value)


_VALUES: dict[str, Callable[[Any], Any]] = {"framework": _framework, "skip": _names, "keep": _names}
_TABLES: dict[str, Callable[[Any], Any]] = {"rename": _names, "patterns": _text, "layout": _layout, "fill": _number}
