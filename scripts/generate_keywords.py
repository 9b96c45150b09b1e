"""Writes the keywords of each command as a TypedDict, from the declarations of the options."""

from pathlib import Path

from modelport.core.options.commands import COMMANDS, options_of

MODULE = Path(__file__).resolve().parents[1] / "converters/core/options/keywords.py"

HEADER = '''"""The keywords of each command, for type checkers. Written by `scripts/generate_keywords.py`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from .parsers import PathLike, Paths
'''


def module_text() -> str:
    """Returns a class for each command, which extends the largest class whose keywords it shares."""
    text, earlier = HEADER, {"TypedDict": frozenset[str]()}
    for command in sorted(COMMANDS, key=lambda command: len(COMMANDS[command])):
        name, options = f"{command.title()}Keywords", options_of(command)
        base = max((base for base in earlier if earlier[base] < COMMANDS[command]), key=lambda base: len(earlier[base]))
        text += f"\n\nclass {name}({base}, total=False):\n"
        text += "".join(
            f"    {key}: {option.annotation}\n" for key, option in options.items() if key not in earlier[base]
        )
        earlier[name] = COMMANDS[command]
    return text


if __name__ == "__main__":
    MODULE.write_text(module_text())
