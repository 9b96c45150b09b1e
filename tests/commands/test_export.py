import subprocess
import sys
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from modelport import InputError, MismatchError, UnsupportedError, convert, load_weights, verify
from modelport.core.arrays import derive
from modelport.core.npz import Member
from modelport.formats.checkpoints import npz
from tests.support.graphs import noise
from tests.support.weights import assert_same, save_onnx

READERS = {".npz": lambda path: dict(np.load(path)), ".safetensors": load_file}
MIXED = {
    "flag": np.array([True]),
    "/größe/w:0": np.float32([[np.nan, -0.0], [np.inf, 1e-45]]),
    "half": noise(3).astype(np.float16),
    "count": np.array(1 << 40),
    "empty": noise(0, 3),
}
WEIGHTS = {
    "kernel": noise(3, 3, 3, 3),
    "square": noise(3, 3),
    "shift": noise(3),
    "table": noise(1, 4, 3),
    "W": noise(1, 8, 3),
    "R": noise(1, 8, 2),
    "B": noise(1, 16),
}


@pytest.fixture
def mixed(tmp_path):
    save_file(MIXED, tmp_path / "source.safetensors")
    return tmp_path / "source.safetensors"


@pytest.fixture
def graph(tmp_path):
    text = """(float[1,3,4,4] x) => (float[1,1,4,2] y) {
        a = Conv(x, kernel)
        shape = Constant<value = int64[3] {1, 4, 3}>()
        b = Reshape(a, shape)
        turned = Transpose(square)
        c = MatMul(b, turned)
        d = Add(c, shift)
        half = Constant<value = float {0.5}>()
        e = Mul(d, half)
        f = Add(e, table)
        y = LSTM<hidden_size = 2>(f, W, R, B)
    }"""
    return save_onnx(tmp_path / "model.onnx", text, WEIGHTS)


@pytest.mark.parametrize("suffix", READERS)
def test_the_formats_own_library_reads_the_same_bits(mixed, suffix):
    first, second = (mixed.with_name(name + suffix) for name in ("first", "second"))
    assert convert(mixed, first).facts["read_back"] == "bit for bit"
    convert(mixed, second)
    assert_same(READERS[suffix](first), MIXED)
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("suffix", READERS)
def test_only_real_weights_come_out_and_keep_their_labels(graph, suffix):
    report = convert(graph, graph.with_suffix(suffix))
    weights = load_weights(graph.with_suffix(suffix))
    assert_same(weights, WEIGHTS)
    assert {name: (weight.role, weight.layout, weight.layer) for name, weight in weights.items()} == {
        "kernel": ("conv", "OIHW", "a"),
        "square": ("dense", "OI", "c"),
        "shift": ("bias", None, "c"),
        "table": (None, None, None),
        "W": ("lstm_input", "ROI", "y"),
        "R": ("lstm_recurrent", "ROI", "y"),
        "B": ("lstm_bias", "R(BO)", "y"),
    }
    assert (weights.framework, weights["W"].gates) == ("onnx", "iofg")
    assert report.notes == ["Unclassified, and kept as stored: 'table'."]


def test_layout_transposes_and_reorders_gates_and_back(graph, tmp_path):
    convert(graph, tmp_path / "tensorflow.npz", layout="tensorflow")
    ifgo = np.array([0, 1, 4, 5, 6, 7, 2, 3])
    moved = {
        "kernel": WEIGHTS["kernel"].transpose(2, 3, 1, 0),
        "square": WEIGHTS["square"].T,
        "W": WEIGHTS["W"][:, ifgo].transpose(0, 2, 1),
        "R": WEIGHTS["R"][:, ifgo].transpose(0, 2, 1),
        "B": WEIGHTS["B"][:, [*ifgo, *(ifgo + 8)]],
    }
    assert_same(np.load(tmp_path / "tensorflow.npz"), WEIGHTS | moved)
    assert verify(graph, against=tmp_path / "tensorflow.npz")
    convert(tmp_path / "tensorflow.npz", tmp_path / "back.npz", layout="onnx")
    assert_same(np.load(tmp_path / "back.npz"), WEIGHTS)


@pytest.mark.parametrize("suffix", READERS)
def test_a_depthwise_kernel_gets_tensorflows_own_layout(tmp_path, suffix):
    kernel = noise(6, 1, 2, 2)
    text = "(float[1,3,2,2] x) => (float[1,6,1,1] y) { y = Conv<group = 3>(x, w) }"
    convert(save_onnx(tmp_path / "model.onnx", text, {"w": kernel}), stored := tmp_path / f"stored{suffix}")
    convert(stored, tmp_path / "tensorflow.npz", layout="tensorflow")
    moved = np.load(tmp_path / "tensorflow.npz")["w"]
    assert moved.shape == (2, 2, 3, 2)
    for channel, multiple in np.ndindex(3, 2):
        np.testing.assert_array_equal(moved[:, :, channel, multiple], kernel[2 * channel + multiple, 0])
    convert(tmp_path / "tensorflow.npz", tmp_path / "back.npz", layout="pytorch")
    assert_same(np.load(tmp_path / "back.npz"), {"y.weight": kernel})


def test_a_layout_is_not_guessed_from_rank(tmp_path):
    save_file({"up.weight": noise(3, 3, 3, 3)}, tmp_path / "model.safetensors")
    with pytest.raises(UnsupportedError, match=r"does not tell what kind of layer reads 'up\.weight'"):
        convert(tmp_path / "model.safetensors", tmp_path / "out.npz", layout="tensorflow")
    convert(tmp_path / "model.safetensors", tmp_path / "out.npz", layout="caffe")  # which stores it alike
    assert_same(np.load(tmp_path / "out.npz"), {"up.weight": noise(3, 3, 3, 3)})


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"w": noise(2).astype(ml_dtypes.bfloat16)}, "no bfloat16 type"),
        ({"w": noise(1), "w.npy": noise(2)}, "plus .npy"),
    ],
)
def test_what_npz_cannot_hold_is_refused(tmp_path, tensors, message):
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(UnsupportedError, match=message):
        convert(tmp_path / "model.safetensors", tmp_path / "out.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]
    convert(tmp_path / "model.safetensors", tmp_path / "out.safetensors")
    assert_same(load_weights(tmp_path / "out.safetensors"), tensors)


def test_verify_lists_every_difference(mixed, tmp_path):
    changed = {"/größe/w:0": np.abs(MIXED["/größe/w:0"]), "half": noise(3), "extra": noise(1)}
    np.savez(tmp_path / "other.npz", **changed, count=MIXED["count"], empty=MIXED["empty"])
    report = verify(mixed, against=tmp_path / "other.npz")
    assert report.exit_code == 1
    assert dict(report.tables[0].rows) == {
        "/größe/w:0": "has other values",
        "half": "is float32 [3] instead of float16 [3]",
        "extra": "is not in the source",
        "flag": "is missing",
    }


def test_a_faulty_write_is_not_kept(mixed, monkeypatch):
    monkeypatch.setattr(npz, "Member", lambda name, tensor, label: Member(name, derive(np.zeros_like, tensor), label))
    with pytest.raises(MismatchError):
        convert(mixed, mixed.with_suffix(".npz"))
    assert not mixed.with_suffix(".npz").exists()


def test_a_zip_bomb_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", bytes(100))
        archive.getinfo("w.npy").file_size = 1 << 31
    with pytest.raises(InputError, match="would expand"):
        load_weights(tmp_path / "bomb.npz")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("suffix", READERS)
def test_memory_holds_one_tensor_at_a_time(tmp_path, suffix):
    np.savez(tmp_path / "large.npz", **{str(index): np.ones(1 << 20, np.float32) for index in range(50)})
    script = "import sys, modelport; modelport.convert(*sys.argv[1:]); print(open('/proc/self/status').read())"
    status = subprocess.check_output([sys.executable, "-c", script, tmp_path / "large.npz", tmp_path / f"out{suffix}"])
    assert int(status.partition(b"VmHWM:")[2].split()[0]) < 120 << 10  # KiB, for 200 MiB of weights
