"""The cfg as people edit it, and weights that do or do not fit it."""

import re
import struct
from collections import Counter

import numpy as np
import pytest

import modelport
from scripts.fuzz import Case, outcomes
from tests.formats.darknet.cases import CASES, IMAGE, PAIR, conv
from tests.formats.darknet.nets import save_cfg, save_net
from tests.support.graphs import assert_close, run_onnx

DETECTOR = conv(4, "batch_normalize=1") + CASES["shortcut"] + " [max] stride=2 [route] layers=-1 " + CASES["yolo"]
EDITS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "byte order mark": lambda text: b"\xef\xbb\xbf" + text,
    "blanks": lambda text: text.replace(b"=", b" =\t").replace(b",", b",  ").replace(b"\n", b" \n\n  "),
    "comments": lambda text: b"; caf\xe9\n#[conv]\n" + text.replace(b"\n", b" # a, b=1\n"),
    "repeated key": lambda text: text.replace(b"filters=4", b"filters=4\nfilters=9"),
    "training keys": lambda text: text.replace(b"[yolo]", b"stopbackward=1\nxnor=0\n[yolo]\njitter=.3\niou_loss=ciou"),
    "last comma": lambda text: text.replace(b"5,6", b"5,6,").rstrip(),
}


def result(files):
    return run_onnx(modelport.load(files), {"data": IMAGE})


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_cfg_reads_the_same(tmp_path, edit):
    cfg, _ = files = save_net(tmp_path, DETECTOR)
    expected = result(files)
    cfg.write_bytes(EDITS[edit](cfg.read_bytes()))
    assert_close(result(files), expected, 0)


def test_a_comment_that_changes_darknets_activation_is_noted(tmp_path):
    (note,) = modelport.inspect(save_cfg(tmp_path, "[conv] activation=leaky#fast")).notes
    assert "Line 8 is read as activation=leaky" in note


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("[conv] filter=2", "unknown key 'filter' on line 8"),
        ("colour=1 [conv]", "[net]: unknown key 'colour'"),
        ("[conv] binary=1", "binary=1 is not supported"),
        ("[conv] xnor=1", "multiple of 32 input channels"),
        ("[conv] xnor=1 size=3 pad=1 groups=3 filters=3", "xnor=1 goes only with"),
        ("[conv] activation=leakey", "Did you mean 'leaky'"),
        ("[connected] activation=mish", "activation=mish is not supported in this section"),
        ("[conv] filters=3*7", "line 8: filters=3*7 must be a whole number"),
        ("[conv] stride=0", "must be positive"),
        ("[conv] groups=2", "must divide both its 3 input channels"),
        ("[conv] size=9", "does not fit an input of [8, 12]"),
        ("[conv] size=3 dilation=2", "dilated convolution only with"),
        ("[conv] filters=999999999 size=7", "over the limit"),
        ("[conv] [conv] share_index=0", "shares the weights of conv_0"),
        ("[conv] [route]", "route_1 (line 8): it needs layers="),
        ("[conv] [route] layers=1", "layers=1 names no layer before it"),
        ("[conv] [max] stride=2 [route] layers=0,1", "differ in size"),
        ("[conv] [yolo] classes=2", "need filters=7"),
        ("[conv] filters=25 activation=linear [yolo] new_coords=1", "write activation=logistic"),
        ("[conv] filters=25 [yolo] mask=1", "picks anchor 1, but num=1"),
        ("[conv] filters=25 [yolo] anchors=1, 2", "line 11, '2', is neither"),
        ("[conv] filters=25 [yolo] [conv]", "reads a layer that decodes boxes"),
        ("[conv] filters=25 [yolo] [route] layers=0 [yollo]", "yollo ('yollo_3'): not supported"),
        ("[reorg] stride=2", "does not divide"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, layers, message):
    with pytest.raises(modelport.ModelportError, match=re.escape(message)) as caught:
        modelport.load(save_cfg(tmp_path, layers))
    assert caught.value.exit_code == 2


def test_every_refused_layer_is_listed_and_the_net_can_end_before_them(tmp_path):
    cfg, _ = files = save_net(tmp_path, PAIR)
    expected = result(files)
    cfg.write_text(cfg.read_text() + "[lstm]\n[conv]\n[conv]\nbinary=1\n")
    assert modelport.inspect(files).facts["unsupported"] == 2
    assert_close(run_onnx(modelport.load(files, outputs=["conv_1"]), {"data": IMAGE}), expected, 0)


@pytest.mark.parametrize(
    ("count", "message"),
    [(0, "too short.*conv_0 ends"), (5, "too short.*conv_2 ends"), (7, "too long.*4 bytes are left after conv_2")],
)
def test_weights_that_do_not_fit_are_refused_at_their_layer(tmp_path, count, message):
    with pytest.raises(modelport.InputError, match=f"net.weights: {message}"):
        modelport.load(save_net(tmp_path, "[conv] [max] [conv]", np.ones(count)))


def test_each_file_needs_the_other(tmp_path):
    cfg, weights = save_net(tmp_path, PAIR)
    for file, output, message in [
        (cfg, "a.onnx", "no weights"),
        (cfg, "a.npz", "no weights"),
        (weights, "a.npz", "cfg"),
    ]:
        with pytest.raises(modelport.InputError, match=message):
            modelport.convert(file, tmp_path / output)
    assert modelport.inspect(cfg).facts["unsupported"] == 0


@pytest.mark.parametrize("header", [struct.pack("<iiii", 0, 1, 0, 9), struct.pack("<iiiq", 0, 2, 0, 9)])
def test_weights_have_names_and_roles(tmp_path, header):
    layers = "[conv] batch_normalize=1 [connected] batch_normalize=1"
    weights = modelport.load_weights(save_net(tmp_path, layers, range(10), size=(1, 1, 1), header=header))
    assert {name: (weight.role, weight.numpy().item()) for name, weight in weights.items()} == {
        "conv_0/biases": ("beta", 0),
        "conv_0/scales": ("gamma", 1),
        "conv_0/rolling_mean": ("mean", 2),
        "conv_0/rolling_variance": ("variance", 3),
        "conv_0/weights": ("conv", 4),
        "connected_1/biases": ("beta", 5),
        "connected_1/weights": ("dense", 6),
        "connected_1/scales": ("gamma", 7),
        "connected_1/rolling_mean": ("mean", 8),
        "connected_1/rolling_variance": ("variance", 9),
    }


def test_damage_is_converted_or_refused(tmp_path):
    files = [path.relative_to(tmp_path) for path in save_net(tmp_path, DETECTOR)]
    case = Case(tmp_path, ["convert", *map(str, files), "-o", "out.onnx", "--no-verify"], files)
    assert Counter(outcomes(case, list(map(str, range(60))))).keys() == {"converted", "refused"}
