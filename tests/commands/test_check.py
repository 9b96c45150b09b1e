import json
import os
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import modelport
from tests.support.models import CAFFE, save_convnet

GOOD = '[[convert]]\nsource = "net.onnx"\noutput = "out/{}.onnx"\n'
DIFFERENT = '[[verify]]\nname = "flipped"\nsource = "net.onnx"\nagainst = "flipped.onnx"\n'
PLUGIN = '[[convert]]\nname = "{0}"\nsource = "net.prototxt"\noutput = "{0}.onnx"\nplugin = "{0}.py"\n'


@pytest.fixture
def config(tmp_path):
    save_convnet(tmp_path / "net.onnx")
    save_convnet(tmp_path / "flipped.onnx", flipped=True)

    def write(text):
        (tmp_path / "modelport.toml").write_bytes(text.encode())
        return tmp_path / "modelport.toml"

    return write


def results(report):
    return {outcome.name: outcome.result for outcome in report.outcomes}


def test_a_failing_a_hanging_and_a_crashing_model_do_not_stop_the_others(config, tmp_path):
    (tmp_path / "net.prototxt").write_text(
        'input: "x" input_shape { dim: 3 } layer { type: "ReLU" bottom: "x" top: "y" }'
    )
    (tmp_path / "hangs.py").write_text("import time; time.sleep(600)")
    (tmp_path / "crashes.py").write_text("import os; os._exit(9)")
    entries = [PLUGIN.format("hangs") + "timeout = 1\n", PLUGIN.format("crashes"), GOOD.format("a"), DIFFERENT]
    report = modelport.check(config("".join(entries)), jobs=1, junit=tmp_path / "junit.xml")
    assert results(report) == {
        "hangs": "unverified",
        "crashes": "unverified",
        "out/a.onnx": "passed",
        "flipped": "differs",
    }
    assert "within 1 s" in report.outcomes[0].message and "status 9" in report.outcomes[1].message
    assert report.exit_code == 1 and (tmp_path / "out/a.onnx").exists()
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["4", "1", "2"]


def test_shards_cover_every_entry_once(config):
    path = config("".join(GOOD.format(name) for name in "abc"))
    shards = [list(results(modelport.check(path, shard=f"{index}/2", jobs=1))) for index in (1, 2)]
    assert shards == [["out/a.onnx", "out/c.onnx"], ["out/b.onnx"]]


def test_defaults_reach_the_entries_that_take_them(config, cli):
    text = "\ufeff[defaults]\ntolerance = 100\nkeep-batchnorm = true  # für alle\n" + DIFFERENT
    outcome = cli("check", config(text.replace("\n", "\r\n")), "--json")
    assert outcome.code == 0
    assert json.loads(outcome.out)["outcomes"][0]["report"]["parity"]["tolerance"] == 100


def test_names_stay_text(config, tmp_path):
    name = "<b>a</b> | `b` [c](d) & \x1b[31m"
    path = config(f'[[verify]]\nname = {json.dumps(name)}\nsource = "<i>.onnx"\nagainst = "net.onnx"\n')
    report = modelport.check(path, junit=tmp_path / "junit.xml", summary=tmp_path / "summary.md")
    shown = name.replace("\x1b", "\\x1b")
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//testcase").get("name") == shown
    page = MarkdownIt().enable("table").render((tmp_path / "summary.md").read_text())
    tree = ElementTree.fromstring(f"<page>{page}</page>")
    assert tree.find(".//td/code").text == shown
    assert not {"b", "i", "a"} & {element.tag for element in tree.iter()}
    assert report.exit_code == 2 and "\x1b" not in str(report)


def test_on_a_dask_cluster(config):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        report = modelport.check(config(GOOD.format("a") + DIFFERENT), scheduler=cluster.scheduler_address)
    assert results(report) == {"out/a.onnx": "passed", "flipped": "differs"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["nothing to check"]),
        ("[convert]\nsource = 'a'", ["[[convert]]"]),
        ("[[converts]]", ["'converts'", "Did you mean 'convert'"]),
        ("version = 2\n" + DIFFERENT, ["version"]),
        ('[[convert]]\nsource = "C:\\models"', ["line 2", "single quotes"]),
        (
            "[[convert]]\nsource = 3\ntolerence = 1\nopset = 7",
            ["'output' is missing", "source:", "'tolerance'", "opset:"],
        ),
        (DIFFERENT + "[[verify]]\nsource = 'a'", ["number 2", "'against' or 'expect'"]),
        ("[defaults]\nverify = 'no'\n" + DIFFERENT, ["[defaults]: verify"]),
        (GOOD.format("a") * 2, ["2 entries write"]),
        (GOOD.format("a") + "[[verify]]\nsource = 'net.onnx'\nagainst = 'out/a.onnx'", ["which an entry writes"]),
    ],
)
def test_mistakes_are_named_by_key(config, cli, text, words):
    outcome = cli("check", config(text + "\n"))
    assert outcome.code == 2
    assert [word for word in ["modelport.toml", *words] if word not in outcome.err] == []


def test_one_check_does_not_stop_the_workers_of_another(config, tmp_path):
    """The plugin of the slow check holds its worker until the quick check has ended."""
    os.mkfifo(gate := tmp_path / "gate")
    (tmp_path / "wait.py").write_text(
        f"import modelport\nopen({str(gate)!r}).read()\nlayer = modelport.caffe_layer('Unused')(print)"
    )
    slow = tmp_path / "slow.toml"
    slow.write_text(
        f"[[convert]]\nsource = {list(map(str, CAFFE))}\noutput = 's.onnx'\nplugin = 'wait.py'\nverify = false"
    )
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(modelport.check, slow)
        with gate.open("w"):
            assert modelport.check(config(GOOD.format("a")))
        assert results(waiting.result()) == {"s.onnx": "done"}
