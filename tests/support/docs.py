"""The examples in the manual, for tests to run."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / ("" if name == "README.md" else "docs") / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\b.*?\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)


def commands(name):
    """The arguments of each modelport command that the page shows."""
    lines = "".join(blocks(name, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("modelport ")]
