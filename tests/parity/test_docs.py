"""The commands and the code in docs/parity.md run."""

import shutil

from scripts.mutation_test import KINDS
from tests.support import docs
from tests.support.models import EXAMPLES


def test_the_examples_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "models"))
    assert [cli(*command).code for command in docs.commands("parity.md")] == [0] * 4
    (code,) = docs.blocks("parity.md", "python")
    exec(code, {})


def test_the_number_of_kinds_of_fault():
    assert f"faults of {len(KINDS)} kinds" in docs.page("parity.md")
