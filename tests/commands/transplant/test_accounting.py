import tomllib

import numpy as np
import pytest

from modelport import InputError, UnverifiedError, load_weights, transplant
from tests.support.graphs import noise
from tests.support.prototxts import chain, conv, dense
from tests.support.weights import assert_same

TENSORS = {"conv.weight": noise(2, 2, 2, 2), "conv.bias": noise(2), "fc.weight": noise(3, 8), "fc.bias": noise(3)}
BLOBS = dict(zip(["conv/0", "conv/1", "fc/0", "fc/1"], TENSORS.values(), strict=True))


@pytest.fixture
def net(tmp_path):
    return chain(tmp_path / "net.prototxt", (1, 2, 3, 3), conv("conv", 2, 2), dense("fc", 3))


@pytest.fixture
def blobs(net):
    def transplanted(tensors, **options):
        np.savez(net.with_name("w.npz"), **tensors)
        transplant(net.with_name("w.npz"), net, net.with_name("out.caffemodel"), verify=False, **options)
        return load_weights(net.with_name("out.caffemodel"))

    return transplanted


def renamed(old, new):
    return {name.replace(old, new): array for name, array in TENSORS.items()}


def test_every_fault_is_listed_at_once(blobs):
    tensors = {
        "conv.weight": noise(2, 2, 3, 3),
        "conv.bias": noise(2),
        "conv.alpha": noise(2),
        "fc.weight": noise(3, 8),
    }
    with pytest.raises(InputError) as raised:
        blobs(tensors | {"aux.weight": noise(4, 8), "optimizer/state/0": noise(2)})
    assert sorted(line.strip() for line in str(raised.value).splitlines() if line.startswith("  ")) == [
        "aux.weight: unclassified [4, 8]",
        "conv.alpha: slope [2], in conv",
        "conv.weight into conv/0: it is [2, 2, 3, 3], but [2, 2, 2, 2] is needed",
        "fc/1: bias [3] (the source's layer has none, so set `bias_term: false`)",
    ]


@pytest.mark.parametrize(
    ("tensors", "mapping"),
    [
        (renamed("fc", "head"), {"rename": {"head": "fc"}}),
        (renamed("fc.bias", "shift"), {"rename": {"shift": "fc/1"}}),
        (renamed("fc.bias", "last.bias"), {"rename": {"last.bias": "fc"}}),
        (renamed("fc", "linear7"), {"patterns": {r"linear\d": "fc"}}),
        (TENSORS | {"aux.0.weight": noise(1), "aux.1.weight": noise(1)}, {"skip": ["aux.*"]}),
        (TENSORS | {"fc.weight": noise(3, 8).T}, {"layout": {"fc.weight": "IO"}}),
        (TENSORS | {"fc.weight": noise(3, 8).reshape(3, 2, 2, 2)}, {"layout": {"fc": "OIHW"}}),
        (TENSORS | {"conv.weight": noise(2, 2, 2, 2).reshape(2, 8)}, {"layout": {"conv": "OI"}}),
        (TENSORS | {"fc.weight": noise(3, 8)[None, None]}, {"layout": {"fc.weight": "11OI"}}),
        (BLOBS, {"framework": "caffe"}),
    ],
)
def test_a_map_settles_what_is_refused_without_it(blobs, tensors, mapping):
    with pytest.raises(InputError, match="does not fit"):
        blobs(tensors)
    assert_same(blobs(tensors, map=mapping), BLOBS)


def test_a_map_fills_a_slot(blobs):
    tensors = {name: array for name, array in TENSORS.items() if name != "fc.bias"}
    assert_same(blobs(tensors, map={"fill": {"fc/1": 0.5}}), BLOBS | {"fc/1": np.float32([0.5] * 3)})


def test_a_layout_is_never_guessed_from_a_shape_that_fits(blobs):
    with pytest.raises(InputError, match="conv/0 into conv/0: the file does not tell which framework"):
        blobs(BLOBS)


def test_quantized_weights_are_not_taken_for_floats(blobs):
    with pytest.raises(InputError, match="holds int8"):
        blobs(TENSORS | {"fc.weight": np.ones((3, 8), np.int8)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("skip = [", "not valid TOML"),
        ("[renames]", "renames: there is no such key. Did you mean 'rename'"),
        ("rename = 3", "rename: write it as a table"),
        ('framework = "torch"', "framework: choose one of"),
        ("skip = [1]", "skip: it must be a name"),
        ('[layout]\nfc.weight = "IO"', 'layout."fc": put a name that has dots in quotes'),
        ('[layout]\nfc = "io"', "layout.\"fc\": 'io' is no layout"),
        ("[patterns]\n'(' = ''", r'patterns."\(": missing \)'),
        ("[patterns]\nfc = '\\1'", 'patterns."fc": invalid group'),
        ("[fill]\nfc = true", 'fill."fc": it must be a finite number'),
        ('skip = ["con"]', "skip.\"con\": the source has no such layer or tensor. Did you mean 'conv'"),
        ('[rename]\nfc = "fc6"', "rename.\"fc\": the architecture has no layer or tensor 'fc6'"),
        ("[patterns]\nblock = ''", 'patterns."block": no layer of the source matches'),
        ('keep = ["fc"]', "keep: a prototxt has no values"),
    ],
)
def test_a_faulty_map_is_refused_by_its_key(blobs, tmp_path, text, message):
    (tmp_path / "map.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        blobs(TENSORS, map=tmp_path / "map.toml")


def test_a_dry_run_prints_a_map_that_works_once_confirmed(cli, blobs, net, tmp_path):
    tensors = {name.replace("conv", "CONV").replace("fc", 'the "head"'): array for name, array in TENSORS.items()}
    np.savez(tmp_path / "w.npz", **tensors)
    code, out, _ = cli("transplant", tmp_path / "w.npz", "--into", net, "--dry-run")
    assert code == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.prototxt", "w.npz"]
    text = out.partition("A map to start from")[2]
    assert tomllib.loads(text) == {"rename": {"CONV": "conv"}}
    (tmp_path / "map.toml").write_text(text.replace('# "', '"'), encoding="utf-8-sig", newline="\r\n")
    assert_same(blobs(tensors, map=tmp_path / "map.toml"), BLOBS)
    assert cli("transplant", tmp_path / "w.npz", "--into", net, "--map", tmp_path / "map.toml", "--dry-run").code == 0


def test_a_pytorch_optimizer_is_known_under_any_key(blobs):
    tensors = {f"model/module.{name}": array for name, array in TENSORS.items()}
    assert_same(blobs(tensors | {f"opt/state/{index}/exp_avg": noise(2) for index in range(4)}), BLOBS)


def test_bare_weights_are_not_called_verified(net, tmp_path):
    np.savez(tmp_path / "w.npz", **TENSORS)
    with pytest.raises(UnverifiedError, match="--expect"):
        transplant(tmp_path / "w.npz", net, tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


def test_the_users_prototxts_are_left_alone(blobs, net, tmp_path):
    text = net.read_text()
    blobs(TENSORS)
    assert (tmp_path / "out.prototxt").read_text().endswith(text)
    report = transplant(tmp_path / "w.npz", net, net.with_suffix(".caffemodel"), verify=False)
    assert (net.read_text(), report.written) == (text, [str(net.with_suffix(".caffemodel"))])

    (tmp_path / "out.prototxt").write_text("# mine")
    with pytest.raises(InputError, match="--force"):
        blobs(TENSORS)
    assert_same(blobs(TENSORS, force=True), BLOBS)


def test_a_copied_prototxt_keeps_a_comment_that_is_not_utf8(blobs, net, tmp_path):
    text = "# Größe\n".encode("latin-1") + net.read_bytes()
    net.write_bytes(text)
    for _ in range(2):  # the copy is still known as ours
        blobs(TENSORS)
    assert (tmp_path / "out.prototxt").read_bytes().endswith(text)


def test_a_note_says_that_inputs_leave_a_copied_prototxt_alone(net, tmp_path):
    np.savez(tmp_path / "w.npz", **TENSORS)
    for runtime, batch in [("cpu", 1), ("opencv", 7)]:
        options = {"inputs": "x[7,2,3,3]", "runtime": runtime, "verify": False}
        report = transplant(tmp_path / "w.npz", net, tmp_path / "out.caffemodel", **options)
        assert f"dim: {batch}" in (tmp_path / "out.prototxt").read_text()
        assert any("name a --runtime" in note for note in report.notes) == (runtime == "cpu")


def test_a_shared_blob_is_stored_in_each_of_its_layers(blobs, net):
    tied = [(name, kind, f'param {{ name: "w" }} {rest}') for name, kind, rest in (dense("a", 2), dense("b", 2))]
    chain(net, (1, 2), *tied)
    weights = blobs({"a.weight": noise(2, 2), "a.bias": noise(2), "b.bias": noise(2, seed=1)})
    assert_same(weights, {"a/0": noise(2, 2), "a/1": noise(2), "b/0": noise(2, 2), "b/1": noise(2, seed=1)})
