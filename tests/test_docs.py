"""What the README and the general pages show, runs."""

import re
import shutil
from pathlib import Path

import pytest

import modelport
from modelport.core.options import options_of
from tests.support.docs import ROOT, blocks, commands, page
from tests.support.models import EXAMPLES

PAGES = ["README.md", *sorted(path.name for path in (ROOT / "docs").iterdir())]


@pytest.mark.parametrize("name", ["README.md", "commands.md", "ci.md"])
def test_the_examples_run(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "models"))
    Path("modelport.toml").write_text("".join(blocks(name, "toml")))
    assert {cli(*command).code for command in commands(name)} == {0}
    for code in blocks(name, "python"):
        exec(code, {})


def test_the_demo_runs(cli, tmp_path):
    script = (ROOT / "scripts/demo.sh").read_text().replace("$models", str(EXAMPLES)).replace("$out", str(tmp_path))
    lines = re.findall(r"^show modelport (.*)", script, re.MULTILINE)
    assert {cli(*(word.strip("'\"") for word in line.split())).code for line in lines} == {0}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    folder = ROOT if name == "README.md" else ROOT / "docs"
    targets = re.findall(r"\]\((?!http)([^)#]+)", page(name))
    assert [target for target in targets if not (folder / target).exists()] == []
    assert name == "README.md" or f"docs/{name}" in page("README.md")


def test_every_option_and_public_name_is_documented():
    manual = "".join(map(page, PAGES))
    flags = {"--" + name.replace("_", "-") for command in ("convert", "run") for name in options_of(command)}
    wanted = flags - {"--verify"} | set(modelport.__all__)
    assert sorted(word for word in wanted if word not in manual) == []
    assert all(getattr(modelport, name) for name in modelport.__all__)
