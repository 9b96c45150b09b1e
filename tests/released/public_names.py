"""Lists the names that users' programs can rely on, in any release.

To record those of a release, run this with that release installed, in its folder of stored files. A Python name is
recorded only if one of the pages or scripts that are named mentions it.

    python ../public_names.py ../../../docs/*.md ../../../scripts/examples/*.py > names.json
"""

import argparse
import gc
import inspect
import io
import json
import re
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path

import modelport
from modelport.cli import build_parser, main
from modelport.graph.rewriting import Rules

COMMANDS = {
    "convert": "convert net.onnx -o out.onnx",
    "export": "convert net.onnx -o out.npz",
    "int8": "convert net.onnx -o out.onnx --precision int8 --calibration record.npz --budget 1",
    "unsupported": "convert unsupported.prototxt -o out.onnx",
    "transplant": "transplant net.onnx --into written.prototxt -o out.onnx",
    "mismatch": "verify net.onnx --against flipped.onnx",
    "record": "record net.onnx -o out.npz",
    "inspect": "inspect net.onnx",
    "run": "run net.onnx --data record.npz -o out.npz",
    "check": "check --shard 1/3",
}


def python_names():
    """Returns the exported names, with the methods of classes and the parameters of both."""
    exported = {name: getattr(modelport, name) for name in modelport.__all__}
    exported["testing.assert_parity"] = import_module("modelport.testing").assert_parity
    exported["graph.static_shape"] = import_module("modelport.graph").static_shape
    exported["op.several"] = type(modelport.Network("onnx").op).several
    for name, value in list(exported.items()):
        if inspect.isclass(value):
            members = {*dir(value), *getattr(value, "__dataclass_fields__", ())} - set(dir(Exception))
            exported |= {f"{name}.{key}": getattr(value, key, None) for key in members if not key.startswith("_")}
    names = set(exported)
    for name, value in exported.items():
        function = value.__init__ if inspect.isclass(value) else value
        if inspect.isfunction(function) and not name.endswith(("Error", "Report")):  # users construct neither
            parameters = inspect.signature(function).parameters.values()
            named = [one.name for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
            names |= {f"{name}({parameter})" for parameter in named if parameter != "self"}
    return names


def flags():
    (commands,) = (action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
    return {f"{name} {flag}" for name, parser in commands.choices.items() for flag in parser._option_string_actions}


def json_keys(folder):
    """Returns the path of each key that the commands print under --json, on the stored files in `folder`."""
    keys = set()
    with tempfile.TemporaryDirectory() as scratch, chdir(shutil.copytree(folder, Path(scratch, "files"))):
        for name, line in COMMANDS.items():
            with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()):
                main([*line.split(), "--json"])
            keys.update(_paths(name, json.loads(printed.getvalue())))
    return keys


def _paths(path, value):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _paths(f"{path}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from _paths(path, item)


def rewrites():
    """Returns the names under which reports count rewrites."""
    root = Path(modelport.__file__).parent
    for file in root.rglob("*.py"):
        if "Rules()" in file.read_text(encoding="utf-8"):
            import_module(".".join(["modelport", *file.relative_to(root).with_suffix("").parts]))
    return {rule.function.__name__ for rules in gc.get_objects() if type(rules) is Rules for rule in rules}


def public_names(folder):
    return {"python": python_names(), "flags": flags(), "json": json_keys(folder), "rewrites": rewrites()}


if __name__ == "__main__":
    words = {word for page in sys.argv[1:] for word in re.findall(r"\w+", Path(page).read_text(encoding="utf-8"))}
    found = public_names(Path.cwd())
    found["python"] = {name for name in found["python"] if words.issuperset(re.findall(r"\w+", name))}
    print(json.dumps({group: sorted(names) for group, names in found.items()}, indent=0))
