"""Rules about the source that import-linter cannot state."""

import ast
import graphlib
import re
import subprocess
import sys

import pytest

from modelport.formats.registry import FORMATS
from tests.support.docs import ROOT

SOURCE = ROOT / "converters"


def compared_texts(code):
    """Yields each text that code compares with, matches, or passes to `Source.find`, with the whole expression."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
        elif isinstance(node, ast.MatchValue):
            operands = [node.value]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "find":
            operands = node.args
        else:
            continue
        for operand in operands:
            for item in getattr(operand, "elts", [operand]):
                if isinstance(item, ast.Constant) and isinstance(item.value, str):
                    yield item.value, ast.unparse(node)


def test_compared_texts_are_found():
    code = "a == 'x' or a in ('y', 'z') or source.find('w')\nmatch a:\n case 'v': print('u')"
    assert {text for text, _ in compared_texts(code)} == set("vwxyz")


def test_only_a_format_compares_with_its_name_and_its_file_types():
    found = []
    for file in SOURCE.rglob("*.py"):
        path, foreign = file.relative_to(SOURCE), set()
        for known in FORMATS:
            foreign |= {known.name, *known.file_types}
        for known in FORMATS:
            if path.is_relative_to(f"formats/{known.name}"):
                foreign -= {known.name, *known.file_types, *known.companion_types}
        found += [
            f"{path}: {expression}"
            for text, expression in compared_texts(file.read_text(encoding="utf-8"))
            # The framework that made a file, or that runs it, is no format: an ONNX file may come from PyTorch.
            if text in foreign and not re.search("framework|producer|backend", expression)
        ]
    assert not found, "\n".join(found)


def test_no_modules_import_each_other():
    """The contract on siblings does not see a package and its own module do so."""
    graph = pytest.importorskip("grimp").build_graph("modelport", cache_dir=None)
    graphlib.TopologicalSorter(
        {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    ).prepare()


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("cli", {"numpy"}), ("formats.registry", {"onnx", "onnx_ir", "onnxruntime", "h5py", "google.protobuf", "PIL"})],
)
def test_imports_stay_lazy(module, unwanted):
    code = f"import sys, modelport.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert (unwanted | {"tensorflow", "keras", "torch"}).isdisjoint(loaded)
