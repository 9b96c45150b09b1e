"""docs/caffe2.md says what is so."""

import re
import shlex
from pathlib import Path

from modelport.parity.reference.caffe2 import OPERATORS
from tests.caffe2.nets import Net, noise, save_minidb

PAGE = (Path(__file__).parents[2] / "docs/caffe2.md").read_text(encoding="utf-8")


def test_the_table_lists_every_operator():
    rows = [line for line in PAGE.partition("## Operators")[2].splitlines() if line.startswith("|")]
    assert sorted(re.findall(r"`(\w+)`", "".join(rows))) == sorted(OPERATORS)


def test_the_commands_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = Net().given(w=noise(2, 3, 1, 1)).add("Conv", "data w", "conv", kernel=1)
    net.add("AveragePool", "conv", "pool5", global_pooling=1).add("Softmax", "pool5", "prob").save(tmp_path)
    Path("train_net.pb").write_bytes(net.add("Accuracy", "prob label", "accuracy").predict_net().SerializeToString())
    save_minidb(Path("checkpoint.minidb"), net.weights)
    commands = re.findall(r"^modelport (.*)", PAGE.partition("```sh")[2], re.MULTILINE)
    assert [cli(*shlex.split(command)).code for command in commands] == [0] * 5
