"""Runtime profiles: what the tool that loads a written file can take, as a TOML table for each target."""

from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from .errors import InputError, suggestion
from .files import read_toml
from .tables import table

DEFAULT_RUNTIME = "cpu"
BUILT_IN = (DEFAULT_RUNTIME, "opencv", "rknn", "tensorrt")
_TARGETS = ("caffe", "onnx")
_WORDS = {bool: "true or false", int: "a whole number", str: "text in quotes"}

Profile = TypeVar("Profile")


def load_profile(runtime: str, target: str, kind: type[Profile]) -> Profile:
    """Returns a runtime's table for one target, as the dataclass `kind`, which also has `runtime` and `title`."""
    content = table(f"runtime_{runtime}") if runtime in BUILT_IN else read_toml(Path(runtime))
    _check_keys(runtime, content, {"title": str} | dict.fromkeys(_TARGETS, dict))
    if target not in content:
        raise InputError(
            f"--runtime {runtime} has no [{target}] table, so it says nothing of the files that are to be written. "
            "Choose another target or runtime."
        )
    where, types = f"{runtime}: [{target}]", get_type_hints(kind)
    del types["runtime"], types["title"]
    _check_keys(where, content[target], types)
    try:
        return kind(**{"runtime": runtime, "title": content.get("title", Path(runtime).stem)} | content[target])
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def _check_keys(where: str, content: Mapping[str, Any], types: Mapping[str, Any]) -> None:
    for key, value in content.items():
        if key not in types:
            raise InputError(f"{where}: unknown key {key!r}.{suggestion(key, types)}")
        if not _is_of(value, types[key]):
            raise InputError(f"{where}: {key} must be {_in_words(types[key])}, not {value!r}.")


def _is_of(value: Any, kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return type(value) in get_args(kind)
    if type(value) is not (get_origin(kind) or kind):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not get_args(kind) or all(_is_of(item, get_args(kind)[-1]) for item in items)


def _in_words(kind: Any) -> str:
    if isinstance(kind, UnionType):
        return " or ".join(map(_in_words, get_args(kind)))
    container = "a list" if get_origin(kind) is list else "a table"
    return _WORDS.get(kind) or container + "".join(f", each entry {_in_words(item)}" for item in get_args(kind)[-1:])
