"""Turns what users type or pass into the value of an option. A bad value raises ValueError.

The annotation of a parser's argument is the type that the option's keyword accepts.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]
ModelLike: TypeAlias = Paths | Callable[..., Any]
"""The files of a model, or a model object such as a `torch.nn.Module`."""
Shapes: TypeAlias = Mapping[str, tuple[int, ...] | None]


def as_paths(value: Paths) -> tuple[Path, ...]:
    """Parses one path or several."""
    return (Path(value),) if isinstance(value, str | os.PathLike) else tuple(map(Path, value))


def names(value: str | Sequence[str]) -> tuple[str, ...]:
    """Parses `a,b`, or a list of names."""
    stripped = [name.strip() for name in (value.split(",") if isinstance(value, str) else value)]
    return tuple(dict.fromkeys(filter(None, stripped)))


def shapes(value: str | Sequence[str] | Mapping[str, Sequence[int | None] | None]) -> Shapes:
    """Parses `data[1,3,224,224],other`, a list of such items, or a mapping of name to shape."""
    if isinstance(value, Mapping):
        return {name: shape and tuple(map(_size, shape)) for name, shape in value.items()}  # type: ignore[misc]
    parsed: dict[str, tuple[int, ...] | None] = {}
    for item in names(re.split(r",(?![^\[]*\])", value) if isinstance(value, str) else value):
        if not (match := re.fullmatch(r"([^\[\]]+?)\s*(?:\[([^\[\]]*)\])?", item)):
            raise ValueError(f"{item!r} is not spelled like data[1,3,224,224]")
        name, sizes = match.groups()
        parsed[name] = None if sizes is None else tuple(map(_size, sizes.split(",") if sizes.strip() else ()))
    return parsed


def _size(value: str | int | None) -> int:
    if value is None:
        return -1
    if not re.fullmatch(r"-1|[1-9]\d{0,11}", str(value).strip()):
        raise ValueError(f"{value!r} is no size: write a positive whole number, or -1 for a dynamic one")
    return int(value)


def assignments(value: str | Sequence[str] | Mapping[str, Any]) -> Mapping[str, Any]:
    """Parses `phase_train=false`, a list of such items, or a mapping."""
    import json

    if isinstance(value, Mapping):
        return dict(value)
    values = {}
    for item in [value] if isinstance(value, str) else value:
        name, _, number = item.rpartition("=")
        try:
            values[name.strip()] = float(number) if "." in number and "[" not in number else json.loads(number.lower())
        except ValueError:
            name = ""
        if not name:
            raise ValueError(f"{item!r} is not spelled like NAME=VALUE, with a number, true, false or a [list]")
    return values


def arrays(value: str | Sequence[str] | Mapping[str, Any]) -> Mapping[str, Any]:
    """Parses what `assignments` does, and also `name=file.npy`, whose value is then a path."""
    if isinstance(value, Mapping):
        return {name: Path(item) if isinstance(item, str) else item for name, item in value.items()}
    values: dict[str, Any] = {}
    for item in [value] if isinstance(value, str) else value:
        name, _, file = item.partition("=")
        values |= {name.strip(): Path(file)} if file.lower().endswith(".npy") else assignments(item)
    return values


def choices(value: str | Sequence[str] | Mapping[str, str]) -> Mapping[str, str]:
    """Parses `crop=aligned`, a list of such items, or a mapping."""
    if isinstance(value, Mapping):
        return dict(value)
    parsed: dict[str, str] = {}
    for item in names(value if isinstance(value, str) else ",".join(value)):
        key, _, choice = (part.strip().lower() for part in item.partition("="))
        if not key or not choice:
            raise ValueError(f"{item!r} is not spelled like crop=aligned")
        if parsed.setdefault(key, choice) != choice:
            raise ValueError(f"{key} is given two values")
    return parsed


def objects(value: Mapping[str, Any]) -> Mapping[str, Any]:
    """Takes classes and functions by name."""
    if not all(isinstance(name, str) and callable(one) for name, one in value.items()):
        raise ValueError("it must map names to classes or functions")
    return dict(value)


def switch(value: bool) -> bool:
    """Takes only True or False."""
    if not isinstance(value, bool):
        raise ValueError("it must be true or false")
    return value


def amount(value: str | float) -> float:
    """Parses a finite number that is not negative."""
    if isinstance(value, bool) or not 0 <= float(value) < math.inf:
        raise ValueError("it must be a finite number, zero or more")
    return float(value)


def count(value: str | int) -> int:
    """Parses a positive whole number."""
    if not re.fullmatch(r"[1-9]\d*", str(value)):
        raise ValueError("it must be a positive whole number")
    return int(value)


def height_and_width(value: str | int | Sequence[int]) -> tuple[int, int]:
    """Parses `224`, `480,640` or a pair."""
    items = value.split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value
    if len(items) not in (1, 2):
        raise ValueError("give one size, or a height and a width")
    return count(str(items[0]).strip()), count(str(items[-1]).strip())


def numbers_or_file(value: PathLike | ArrayLike) -> Any:
    """Parses `104,117,123` or a path. An array is kept as it is."""
    if isinstance(value, int | float):
        return (float(value),)
    if isinstance(value, str):
        try:
            return tuple(map(float, value.split(",")))
        except ValueError:
            return Path(value)
    return value


def per_channel(value: str | float | Sequence[float]) -> tuple[float, ...]:
    """Parses `0.5`, `0.485,0.456,0.406` or a list of numbers."""
    items = value.split(",") if isinstance(value, str) else [value] if isinstance(value, int | float) else value
    numbers = tuple(map(float, items))
    if not numbers or not all(map(math.isfinite, numbers)):
        raise ValueError("give one finite number, or one for each channel")
    return numbers


def deviations(value: str | float | Sequence[float]) -> tuple[float, ...]:
    """Parses positive numbers, as `per_channel` does."""
    if min(numbers := per_channel(value)) <= 0:
        raise ValueError("each must be more than zero")
    return numbers


def file_or_arrays(value: PathLike | ArrayLike | Iterable[Any]) -> Any:
    """Parses a path. Anything else is kept as it is."""
    return Path(value) if isinstance(value, str | os.PathLike) else value


def path(value: PathLike) -> Path:
    """Parses one path."""
    return Path(value)


def runtime(value: PathLike) -> str:
    """Parses the name of a built-in runtime, or the path of a profile."""
    from ..profiles import BUILT_IN  # which imports NumPy: that must wait until the process has set its environment

    if str(value) not in BUILT_IN and Path(value).suffix.lower() != ".toml":
        raise ValueError(f"choose one of {', '.join(BUILT_IN)}, or name a .toml file")
    return str(value)


def text(value: str) -> str:
    """Takes any text."""
    return str(value)


def one_of(*allowed: str | int) -> Callable[[Any], Any]:
    """Returns a parser that takes any of `allowed`, also as text."""

    def choose(value: Any) -> Any:
        for choice in allowed:
            if str(value) == str(choice):
                return choice
        raise ValueError(f"choose one of {', '.join(map(str, allowed))}")

    choose.__annotations__["value"] = type(allowed[0]).__name__
    return choose
