import collections
import contextlib
import datetime
import pickle
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelport import InputError, ModelportError, UnsupportedError, load_weights
from tests.support.graphs import noise
from tests.support.weights import assert_same

ARRAYS = {
    "large": noise(40, 50),
    "fortran": np.asfortranarray(noise(3, 4)),
    "empty": noise(0, 2),
    "integers": np.int64([-1, 1 << 40]),
    "number": np.float32(1.5),
}


def written(folder, content):
    path = folder / "model.pkl"
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol(tmp_path, protocol):
    content = {"blobs": ARRAYS, "list": [ARRAYS["large"], (None, noise(2))], "text": np.array(["a"]), "cfg": {1, 2.5}}
    weights = load_weights(written(tmp_path, pickle.dumps(content, protocol)))
    wanted = {f"blobs/{name}": array for name, array in ARRAYS.items()}
    assert_same(weights, wanted | {"list/0": ARRAYS["large"], "list/1/1": noise(2)})


@pytest.mark.parametrize(
    "string",
    [lambda data: b"T" + struct.pack("<i", len(data)) + data, lambda data: b"S" + repr(data)[1:].encode() + b"\n"],
    ids=["binary", "text"],
)
def test_python_2_strings_are_both_names_and_data(tmp_path, string):
    array = noise(2000)
    dtype = b"cnumpy\ndtype\n(" + string(b"f4") + b"I0\nI1\ntR(I3\n" + string(b">") + b"NNNI-1\nI-1\nI0\ntb"
    empty = b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\nt" + string(b"b") + b"tR"
    state = b"(I1\n(I2000\nt" + dtype + b"I00\n" + string(array.astype(">f4").tobytes()) + b"tb"
    weights = load_weights(written(tmp_path, b"(dp0\n" + string(b"conv1_w") + empty + state + b"s."))
    assert_same(weights, {"conv1_w": array})
    assert weights.framework == "caffe2"


def test_a_dict_in_an_npy_file(tmp_path):
    np.save(tmp_path / "net.npy", {"conv": {"weights": noise(3, 3, 1, 2), "biases": noise(2)}})
    weights = load_weights(tmp_path / "net.npy")
    assert_same(weights, {"conv/weights": noise(3, 3, 1, 2), "conv/biases": noise(2)})
    assert weights.framework == "tensorflow"


def test_metadata_is_skipped_without_being_imported(tmp_path, monkeypatch):
    (tmp_path / "settings_of_a_trainer.py").write_text("class Settings: pass")
    monkeypatch.syspath_prepend(tmp_path)
    content = pickle.dumps(collections.OrderedDict(w=noise(2), when=datetime.date(2020, 1, 2), where=Path("a")), 2)
    content = content[:-1] + b"U\x01scsettings_of_a_trainer\nSettings\n)Rs."
    weights = load_weights(written(tmp_path, content))
    assert_same(weights, {"w": noise(2)})
    assert "settings_of_a_trainer.Settings" in weights.notes[0]
    assert "settings_of_a_trainer" not in sys.modules


@pytest.mark.parametrize("function", ["os\nmkdir", "builtins\nopen"])
def test_a_pickle_that_would_run_code_is_refused(tmp_path, function):
    content = b"\x80\x02c" + f"{function}\n(V{tmp_path / 'made'}\ntR.".encode()
    with pytest.raises(InputError, match=f"would run code.*{function.split()[1]}"):
        load_weights(written(tmp_path, content))
    assert not (tmp_path / "made").exists()


def holding_itself():
    loop = [noise(2)]
    loop.append(loop)
    return loop


def nested(levels, width):
    value = noise(2)
    for _ in range(levels):
        value = [value] * width
    return value


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (holding_itself(), "holds itself"),
        (nested(200, 1), "nest deeper"),
        (nested(60, 2), "millions of names"),
        ({"a/b": noise(1), "a": {"b": noise(2)}}, "both named 'a/b'"),
        ({"epoch": 3}, "holds no tensors"),
    ],
    ids=range(5),
)
def test_containers_without_sound_names_are_refused(tmp_path, value, message):
    with pytest.raises(InputError, match=message):
        load_weights(written(tmp_path, pickle.dumps(value)))


def test_an_array_of_records_is_refused_not_dropped(tmp_path):
    with pytest.raises(UnsupportedError, match="no plain numbers"):
        load_weights(written(tmp_path, pickle.dumps({"w": noise(2), "table": np.zeros(2, "f4,i4")})))


def test_a_huge_memo_index_costs_nothing(tmp_path):
    content = pickle.dumps({"w": noise(2)}, 2)[:-1] + b"r\xff\xff\xff\xff."
    assert_same(load_weights(written(tmp_path, content)), {"w": noise(2)})


@given(st.data())
def test_damage_raises_only_our_errors(tmp_path_factory, data):
    content = bytearray(pickle.dumps({"a": {"w": noise(2, 2)}, "b": [noise(3)]}, 2))
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(ModelportError):
        weights = load_weights(written(tmp_path_factory.mktemp("damaged"), content))
        assert all(weight.numpy().shape == weight.shape for weight in weights.values())
