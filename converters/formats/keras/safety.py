"""Looks through a Keras model before Keras does, since loading one can run its code and read other files."""

import sys
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

from ...core.errors import UnsupportedError, listed
from ...core.tables import table
from ..tensorflow.ops import lowers
from .bytecode import is_native, looks_native
from .execution.walking import objects_in


def risks_in(config: Any, supplied: Collection[int] = ()) -> list[str]:
    """Returns why the objects are not known to be harmless. `supplied` has the ids of those that the user defines."""
    return list(dict.fromkeys(filter(None, (_risk(one) for one in objects_in(config) if id(one) not in supplied))))


def refuse_risks(config: Any, supplied: Collection[int]) -> None:
    """Refuses a model that is not safe to load."""
    if risks := risks_in(config, supplied):
        advice = "If you trust the file, pass --trust-source. Or define that code yourself, in a --plugin FILE.py."
        if foreign := _foreign_bytecode(config, looks_native):
            advice = f"--trust-source would not help: {foreign}"
        raise UnsupportedError(
            "\n  ".join(["loading it would run code, or read files, of its author's choosing:", *risks]) + f"\n{advice}"
        )


def python_needed(config: Any) -> str | None:
    """Returns the tag of this Python if the model holds its bytecode. Refuses that of another."""
    if foreign := _foreign_bytecode(config, is_native):
        raise UnsupportedError(foreign)
    return sys.implementation.cache_tag if any(any(_function_dumps(one)) for one in objects_in(config)) else None


def _foreign_bytecode(config: Any, is_ours: Callable[[str], bool]) -> str | None:
    """Returns a message with what to do, if the model holds any."""
    holders = [
        one for one in objects_in(config) for part in _parts(one) if not all(map(is_ours, _function_dumps(part)))
    ]
    if not holders:
        return None
    settings = [one["config"] for one in holders if isinstance(one.get("config"), dict)]
    names = sorted({str(one["name"]) for one in settings if "name" in one})
    subject = f"each of {listed(names)}" if len(names) > 1 else listed(names) or "its layer"
    return (
        f"a Lambda holds bytecode that Python {sys.version_info.major}.{sys.version_info.minor} did not make, "
        f"and would run wrongly. Define a function with the name of {subject} in a --plugin FILE.py, "
        "run modelport under the Python that saved the file, or export a SavedModel there."
    )


def _parts(found: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields a Lambda layer with all that it holds, so that a refusal can name it, and any other object alone."""
    return objects_in(found) if found.get("class_name") == "Lambda" else iter([found])


def _function_dumps(found: dict[str, Any]) -> Iterator[str]:
    """Yields the bytecode that this object holds. Each Keras wraps (code, defaults, closure) in its own way."""
    held = [found.get(key.removesuffix("_type")) for key in found if key.endswith("_type") and found[key] == "lambda"]
    for dump in [found] if found.get("class_name") == "__lambda__" else held:
        while isinstance(dump, dict | list) and dump:
            keys = ("code", "value", "items", "config")
            dump = dump[0] if isinstance(dump, list) else next((dump[key] for key in keys if key in dump), None)
        yield str(dump)


def _risk(found: dict[str, Any]) -> str | None:
    """Returns why building this object is not known to be harmless."""
    class_name, module, config = found.get("class_name"), found.get("module"), found.get("config")
    if class_name is None:
        return None
    settings = config if isinstance(config, dict) else {}
    subject = f"{class_name} {settings['name']!r}" if "name" in settings else str(class_name)
    names = [str(name) for name in (class_name, found.get("registered_name"), found.get("spec_name")) if name]
    is_dotted = any("." in name for name in names)  # such a name could lead out of a harmless module
    if class_name == "function":
        is_renamed = found.get("registered_name") not in (None, "function", config)
        is_known = _among("functions", f"{module}.{config}") and not (is_renamed or is_dotted or "." in str(config))
        return None if is_known else f"it names the function {module}.{config}"
    if any(name in table("keras")["code"] for name in names):
        return f"{subject} holds or loads Python code"
    if module is not None and (is_dotted or not _among("classes", f"{module}.{names[-1]}")):
        return f"{subject} comes from the module {module!r}, which is not part of Keras"
    if isinstance(settings.get("vocabulary"), str):
        return f"{subject} reads the file {settings['vocabulary']!r}"
    if "function" in settings and not _among("symbols", str(settings["function"]).removeprefix("compat.v1.")):
        return f"{subject} calls tf.{settings['function']}"
    if "node_def" in settings and settings["node_def"]["op"] not in lowers:
        return f"{subject} runs the op {settings['node_def']['op']}"
    return None


def _among(group: str, name: str) -> bool:
    plain = name.replace("tf_keras", "keras").replace(".src.", ".")

    def matches(key: str) -> bool:
        return any(fnmatchcase(plain, pattern) for pattern in table("keras")["harmless"][key])

    return matches(group) and not matches("except")
