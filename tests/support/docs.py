"""The examples in the manual, for tests to run."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / ("" if name == "README.md" else "docs") / name).read_text(encoding="utf-8")


def fenced(name):
    """Returns the language, the file name if there is one, and the text of each fenced block, indented ones too."""
    found = re.findall(r"^( *)```(\w*) ?(.*?)\n(.*?)^\1```", page(name), re.DOTALL | re.MULTILINE)
    return [(language, file, textwrap.dedent(text)) for _, language, file, text in found]


def blocks(name, language):
    return [text for own, _, text in fenced(name) if own == language]
