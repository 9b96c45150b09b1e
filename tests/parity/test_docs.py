"""The commands and the code in docs/parity.md run."""

import re
import shlex
import shutil
from pathlib import Path

from scripts.mutation_test import KINDS
from tests.support.models import EXAMPLES

PAGE = (Path(__file__).parents[2] / "docs/parity.md").read_text(encoding="utf-8")


def test_the_examples_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "models"))
    commands = re.findall(r"^modelport (.*)", PAGE, re.MULTILINE)
    assert [cli(*shlex.split(command)).code for command in commands] == [0] * 4
    exec(PAGE.partition("```python")[2].partition("```")[0], {})


def test_the_number_of_kinds_of_fault():
    assert f"faults of {len(KINDS)} kinds" in PAGE
