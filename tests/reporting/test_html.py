"""The HTML report, as a browser sees it."""

import json
import os
import re
import shutil
import subprocess

import onnx
import pytest

from modelport import InputError, verify
from tests.support.models import CAFFE, save_convnet

HOSTILE = '</title></svg><script>document.write("ran" + "!")</script><img src=x>$body\x1b[31m'
QUIET = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


@pytest.fixture
def pair(tmp_path):
    paths = save_convnet(tmp_path / "right.onnx"), save_convnet(tmp_path / "wrong.onnx", flipped=True)
    for path in paths:
        proto = onnx.load(path)
        proto.graph.node[2].name = proto.graph.node[2].output[0] = proto.graph.output[0].name = HOSTILE
        onnx.save(proto, path)
    return paths


def test_a_failure_has_its_plot_and_picture_and_names_stay_text(cli, pair, tmp_path):
    outcome = cli("verify", pair[0], "--against", pair[1], "--report", page := tmp_path / "report.html")
    text = page.read_text(encoding="utf-8")
    assert outcome.code == 1 and "<h1>The results differ</h1>" in text
    assert (text.count("<circle"), text.count('<circle class="over"'), text.count("<rect")) == (3, 1, 4 * 5)
    assert not re.search(r"<script|<img|<link|https?:|url\(|\x1b", text) and "&lt;script&gt;" in text
    assert "\x1b" not in outcome.out
    fault = json.loads(cli("verify", pair[0], "--against", pair[1], "--json").out)["parity"]["fault"]
    assert fault["source"] == {"name": HOSTILE, "op": "Conv"}


def test_a_conversion_that_passes_has_its_plot(cli, tmp_path):
    page = tmp_path / "report.html"
    assert cli("convert", *CAFFE, "-o", tmp_path / "m.onnx", "--report", page).code == 0
    text = page.read_text(encoding="utf-8")
    assert "<h1>The results agree</h1>" in text and text.count("<circle") > 3 and 'class="over"' not in text


def test_the_picture_is_headed_by_a_layer_and_not_by_its_tensor(pair, tmp_path):
    proto = onnx.load(pair[0])
    proto.graph.node[2].name = "conv2"
    onnx.save(proto, pair[0])
    verify(*pair, report=(page := tmp_path / "report.html"))
    assert "<h2>Where the result of conv2 differs</h2>" in page.read_text(encoding="utf-8")


def test_the_page_never_replaces_a_model(pair):
    with pytest.raises(InputError, match="also a source"):
        verify(*pair, report=pair[1])


def test_chromium_shows_names_as_text(pair, tmp_path):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs chromium on PATH")
    verify(*pair, report=(page := tmp_path / "report.html"))
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *QUIET, *as_root, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert dom.count("<svg") == 2 and "&lt;script&gt;document.write" in dom
    assert not re.search(r"<script|<img|ran!", dom)
