"""`--help` and `--version`."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from modelport.cli import main
from tests.support.docs import ROOT
from tests.support.models import CAFFE


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
        return capsys.readouterr().out

    return run


def test_version(printed):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert printed("--version") == f"modelport {project['version']}\n"


def test_help_lists_only_what_a_command_takes(printed):
    assert "--layout" in printed("convert", "--help") and "--layout" not in printed("transplant", "--help")
    assert "--top-k" in printed("run", "--help") and "--tolerance" not in printed("run", "--help")


def test_each_example_runs(printed, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, name in zip(CAFFE, ["deploy.prototxt", "net.caffemodel"], strict=True):
        shutil.copy(file, name)
    np.save("images.npy", np.ones((2, 3, 20, 20)))
    Path("photos").mkdir()
    Image.new("RGB", (20, 30), "teal").save("photos/one.png")
    Path("modelport.toml").write_text('[[convert]]\nsource = "net.onnx"\noutput = "copy.onnx"\n')
    for command in ["convert", "record", "verify", "inspect", "run", "transplant", "check"]:
        lines = printed(command, "--help").splitlines()
        examples = [line.split()[1:] for line in lines if line.startswith("  modelport ")]
        assert examples
        for words in examples:
            assert main(words) == 0, capsys.readouterr()
