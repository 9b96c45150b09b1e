"""What the README and the manual show, runs."""

import re
import runpy
import shutil
import sys

import pytest

import modelport
from modelport.core.options import options_of
from tests.support.docs import ROOT, page
from tests.support.manual import Reader
from tests.support.models import EXAMPLES

PAGES = ["README.md", *sorted(path.name for path in (ROOT / "docs").glob("*.md"))]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")  # of PyTorch
@pytest.mark.parametrize("name", PAGES)
def test_every_example_runs(name, cli, request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "models"))
    monkeypatch.syspath_prepend(".")
    try:
        Reader(cli, request).follow(name)
    except Exception as error:
        if "No module named 'torch'" in str(error) or "modelport[pytorch]" in str(error):
            pytest.importorskip("torch")
        raise
    sys.modules.pop("shapes", None)  # which a page writes, and imports
    originals = [path for path in EXAMPLES.rglob("*") if path.is_file()]
    assert [path.name for path in originals if path.read_bytes() != path.relative_to(EXAMPLES).read_bytes()] == []


@pytest.mark.parametrize(
    "block",
    [
        "```sh\ncurl x",
        "```sh\nmodelport inspect none.onnx",
        "```toml\na = 1",
        "```toml a.toml\na = 1",
        "```\nx",
        "```text\nx",
    ],
)
def test_an_example_that_is_not_run_is_noticed(block, cli, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tests.support.docs.page", lambda name: f"{block}\n```\n")
    with pytest.raises(AssertionError):
        Reader(cli, request).follow("page.md")


@pytest.mark.parametrize("subject", ["options", "ops"])
def test_a_generated_page_is_current(subject):
    is_current = runpy.run_path(str(ROOT / f"scripts/list_{subject}.py"))["page_text"]() == page(f"{subject}.md")
    assert is_current, f"run python scripts/list_{subject}.py"


def test_the_demo_runs(cli, tmp_path):
    script = (ROOT / "scripts/demo.sh").read_text().replace("$models", str(EXAMPLES)).replace("$out", str(tmp_path))
    lines = re.findall(r"^show modelport (.*)", script, re.MULTILINE)
    assert {cli(*(word.strip("'\"") for word in line.split())).code for line in lines} == {0}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    folder = ROOT if name == "README.md" else ROOT / "docs"
    targets = re.findall(r"\]\((?!http)([^)#]+)", page(name))
    assert [target for target in targets if not (folder / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?:docs/)?([\w-]+\.md)?#([^)]+)\)", page(name)):
        headings = re.findall(r"^#+ (.*)", page(target or name), re.MULTILINE)
        assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
    assert name == "README.md" or f"docs/{name}" in page("README.md")


def test_every_option_and_public_name_is_documented():
    manual = "".join(page(name) for name in PAGES if name != "options.md")
    flags = {"--" + name.replace("_", "-") for command in ("convert", "run") for name in options_of(command)}
    wanted = flags - {"--verify", "--custom-objects"} | {"custom_objects"} | set(modelport.__all__)
    assert sorted(word for word in wanted if word not in manual) == []
    assert all(getattr(modelport, name) for name in modelport.__all__)
