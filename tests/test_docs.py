"""What the README and the general pages show, runs."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import modelport
from modelport.core.options import options_of
from tests.support.docs import ROOT, blocks, commands, page
from tests.support.models import EXAMPLES

PAGES = ["README.md", *sorted(path.name for path in (ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", ["commands.md", "ci.md"])
def test_the_examples_run(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "models"))
    Path("modelport.toml").write_text("".join(blocks(name, "toml")))
    assert {cli(*command).code for command in commands(name)} == {0}
    for code in blocks(name, "python"):
        exec(code, {})


def test_the_readme_shows_what_is_printed(cli, tmp_path, monkeypatch):
    def without_numbers(text):
        return re.sub(r"\d[\d.e+-]*", "0", text)

    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "models"))
    runpy.run_path(str(EXAMPLES.parent / "plant_a_fault.py"))
    for session, code in zip(blocks("README.md", "console"), (0, 1), strict=True):
        command, _, printed = session.partition("\n")
        outcome = cli(*shlex.split(command)[2:])
        # Which input is the worst may differ from one processor to the next.
        shown, actual = (without_numbers(re.sub(r"with .*", "", text)) for text in (printed, outcome.out))
        assert (outcome.code, actual) == (code, shown)
    for code in blocks("README.md", "python"):
        exec(code, {})


def test_the_table_of_options_is_current():
    assert runpy.run_path(str(ROOT / "scripts/list_options.py"))["page_text"]() == page("options.md")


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
    manual = "".join(page(name) for name in PAGES if name != "options.md")
    flags = {"--" + name.replace("_", "-") for command in ("convert", "run") for name in options_of(command)}
    wanted = flags - {"--verify", "--custom-objects"} | {"custom_objects"} | set(modelport.__all__)
    assert sorted(word for word in wanted if word not in manual) == []
    assert all(getattr(modelport, name) for name in modelport.__all__)
