"""docs/caffe2.md says what is so."""

import re
from pathlib import Path

from modelport.formats.caffe2.reference import OPERATORS
from tests.formats.caffe2.nets import Net, noise, save_minidb
from tests.support import docs


def test_the_table_lists_every_operator():
    rows = [line for line in docs.page("caffe2.md").partition("## Operators")[2].splitlines() if line.startswith("|")]
    assert sorted(re.findall(r"`(\w+)`", "".join(rows))) == sorted(OPERATORS)


def test_the_commands_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = Net().given(w=noise(2, 3, 1, 1)).add("Conv", "data w", "conv", kernel=1)
    net.add("AveragePool", "conv", "pool5", global_pooling=1).add("Softmax", "pool5", "prob").save(tmp_path)
    Path("train_net.pb").write_bytes(net.add("Accuracy", "prob label", "accuracy").predict_net().SerializeToString())
    save_minidb(Path("checkpoint.minidb"), net.weights)
    assert [cli(*command).code for command in docs.commands("caffe2.md")] == [0] * 5
