import io
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from modelport import InputError, UnsupportedError, load_weights
from tests.support.weights import assert_same, roles_of

FIXTURES = Path(__file__).with_name("fixtures")
BASE = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize("name", ["zip.pt", "legacy.pt"])
def test_views_of_shared_storage_keep_their_values(name):
    weights = load_weights(FIXTURES / name)
    views = {
        "whole": BASE,
        "tied": BASE,
        "transposed": BASE.T,
        "window": BASE[1::2, 2:5],
        "element": BASE[2, 3],
        "expanded": BASE[[1, 1]],
        "empty": BASE[:0],
        "half": BASE.astype(np.float16),
        "brain": BASE.astype(ml_dtypes.bfloat16),
        "mask": BASE > 11,
        "channels_last": BASE.reshape(1, 2, 3, 4),
    }
    others = {"centres/0": BASE[0], "optimizer/state/0/exp_avg": BASE[3]}
    assert_same(weights, {f"state_dict/{key}": value for key, value in views.items()} | others)
    assert weights.framework == "pytorch"
    assert weights["optimizer/state/0/exp_avg"].role == "training"
    assert weights.notes == ["Skipped metadata of the types 'argparse.Namespace', 'datetime.datetime'."]


def test_a_whole_module_gives_the_names_of_its_state_dict():
    weights = load_weights(FIXTURES / "module.pt")
    assert roles_of(weights) == {
        "model/0.weight": None,  # a convolution, or a deconvolution: the name does not tell
        "model/0.bias": "bias",
        "model/1.0.weight": "gamma",
        "model/1.0.bias": "beta",
        "model/1.0.running_mean": "mean",
        "model/1.0.running_var": "variance",
        "model/1.0.num_batches_tracked": "training",
    }
    np.testing.assert_array_equal(weights["model/0.weight"], np.arange(8).reshape(2, 1, 2, 2))


@pytest.mark.parametrize(("cell", "gates"), [("lstm", "ifgo"), ("gru", "rzg")])
def test_recurrent_weights_carry_their_gate_order(cell, gates):
    weight = load_weights(FIXTURES / f"{cell}.pt")["rnn/weight_hh_l0_reverse"]
    assert (weight.role, weight.layout, weight.gates) == (f"{cell}_recurrent", "OI", gates)


def test_a_tensor_of_an_unknown_kind_is_refused_not_dropped():
    with pytest.raises(UnsupportedError, match="_rebuild_sparse_tensor"):
        load_weights(FIXTURES / "sparse.pt")


def literal(value):
    return pickle.dumps(value, 2)[2:-1]


def write_zip(path, offset=0, shape=(4, 6), strides=(6, 1), **members):
    storage = b"(" + literal("storage") + b"ctorch\nFloatStorage\n" + literal("0") + literal("cpu") + b"K\x18tQ"
    arguments = b"".join(map(literal, (offset, shape, strides)))
    tensor = b"ctorch._utils\n_rebuild_tensor\n(" + storage + arguments + b"tR"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02}" + literal("w") + tensor + b"s.")
        archive.writestr("archive/data/0", BASE.tobytes())
        for name, content in members.items():
            archive.writestr(f"archive/{name}", content)
    return path


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ({"offset": 1}, "outside its storage"),
        ({"offset": -1}, "outside its storage"),
        ({"strides": (-6, 1)}, "outside its storage"),
        ({"shape": (1 << 40,), "strides": (0,)}, "over the limit"),
        ({"shape": (1 << 30,), "strides": (0,)}, "would expand"),
    ],
)
def test_a_view_must_lie_inside_its_storage(tmp_path, view, message):
    assert_same(load_weights(write_zip(tmp_path / "sound.pt")), {"w": BASE})
    with pytest.raises(InputError, match=f"bad.pt.*{message}"):
        load_weights(write_zip(tmp_path / "bad.pt", **view))


def test_a_big_endian_zip_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="big-endian"):
        load_weights(write_zip(tmp_path / "model.pt", byteorder=b"big"))


def test_a_flipped_bit_is_noticed(tmp_path):
    path = write_zip(tmp_path / "model.pt")
    path.write_bytes(path.read_bytes().replace(BASE.tobytes(), (BASE + 1).tobytes()))
    with pytest.raises(InputError, match="data/0' fails its checksum"):
        load_weights(path)["w"].numpy()


def test_the_tar_format(tmp_path):
    def pickled(*parts):
        return b"\x80\x02" + b"".join(parts) + b"."

    storages = pickled(literal(1)) + pickled(b"(K\x01", literal("cpu"), b"ctorch\nFloatStorage\nt")
    storages += struct.pack("<q", 24) + BASE.tobytes() + pickled(literal([(2, 1, 6, 18)]))
    tensors = pickled(literal(1)) + pickled(b"(K\x03K\x02ctorch\nFloatTensor\nt")
    tensors += struct.pack("<ii5q", 2, -1, 6, 2, 1, 6, 6)
    parameter = b"ctorch.nn.parameter\nParameter\n)\x81(" + literal("3") + b"QNN\x88\x89tb"
    members = {"storages": storages, "tensors": tensors, "pickle": pickled(b"}", literal("fc.weight"), parameter, b"s")}
    with tarfile.open(tmp_path / "old.pth", "w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    assert_same(load_weights(tmp_path / "old.pth"), {"fc.weight": BASE[2:].T})


@pytest.mark.parametrize("name", ["zip.pt", "legacy.pt"])
def test_a_file_that_is_cut_off_anywhere_is_refused(tmp_path, name):
    content = (FIXTURES / name).read_bytes()
    for size in range(1, len(content), 97):
        (tmp_path / "cut.pt").write_bytes(content[:size])
        with pytest.raises(InputError, match=r"cut\.pt"):
            load_weights(tmp_path / "cut.pt")
