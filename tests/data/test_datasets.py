import tracemalloc

import numpy as np
import pytest
from PIL import Image

from modelport import InputError
from modelport.core.signature import TensorSpec
from modelport.data.datasets import open_dataset
from tests.support.graphs import noise


def spec(*dims, name="x", dtype=np.float32):
    return TensorSpec(name, name, np.dtype(dtype), dims)


def batches(data, *specs, size=4):
    return list(open_dataset(data, specs).batches(size))


X = noise(10, 3, 2)


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, X),
        lambda file: np.save(file, np.asfortranarray(X)),
        lambda file: np.save(file, X.astype(">f8")),
        lambda file: np.savez(file, X),
        lambda file: np.savez_compressed(file, images=X, labels=np.arange(10)),
        lambda file: np.savez(file, **{"in/x:0": X, "out/x": -X}),
    ],
    ids=["npy", "column-major", "big-endian", "npz", "with labels", "record"],
)
def test_files_are_read_in_batches(tmp_path, save):
    with (path := tmp_path / "data").open("wb") as file:
        save(file)
    found = [batch["x"] for batch in batches(path, spec("n", 3, 2))]
    assert [(len(batch), batch.dtype) for batch in found] == [(4, "f4"), (4, "f4"), (2, "f4")]
    assert np.array_equal(np.concatenate(found), X)


@pytest.mark.parametrize("data", [X, {"x": X}, X.tolist(), list(X), [X[:7], X[7:]], [{"x": row} for row in X]])
def test_arrays_from_python(data):
    dataset = open_dataset(data, [spec("n", 3, 2)])
    assert len(dataset) == 10 and np.array_equal(np.concatenate([batch["x"] for batch in dataset.batches(4)]), X)


@pytest.mark.parametrize("dims", [("n", 1, 3, 2), ("n", 3, 2, 1), ("n", 6)])
def test_axes_of_one_are_added_and_examples_flattened(dims):
    assert batches(X, spec(*dims))[0]["x"].shape == (4, *dims[1:])


def test_a_fixed_batch_is_kept_and_a_short_one_can_be_filled():
    dataset = open_dataset(X, [spec(6, 3, 2)])
    whole, short = dataset.batches(1)
    assert len(whole["x"]) == 6 and np.array_equal(dataset.filled(short)["x"], X[[6, 7, 8, 9, 6, 7]])


def test_inputs_without_a_common_first_axis_are_one_run():
    (batch,) = batches({"x": X, "k": 2}, spec("n", 3, 2), spec(name="k"))
    assert batch["x"].shape == X.shape and batch["k"].shape == ()


def test_memory_does_not_grow_with_the_file(tmp_path):
    np.savez_compressed(path := tmp_path / "data.npz", np.zeros((4000, 2500), np.float32))
    tracemalloc.start()
    rows = sum(len(batch["x"]) for batch in open_dataset(path, [spec("n", 2500)]).batches(10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 4000 and peak < 2_000_000


@pytest.mark.parametrize(
    ("data", "specs", "words"),
    [
        (X, [spec("n", 2, 3)], r"\[10, 3, 2\] does not fit 'x', which takes \[-1, 2, 3\]"),
        (X, [spec("n", 3, 2, dtype=np.int64)], "cannot hold these values"),
        (X, [spec("n", 3, 2), spec("n", name="k")], "an array for each of 'x', 'k'"),
        ({"x": X, "k": [1, 2]}, [spec(9, 3, 2), spec(2, name="k")], "does not fit 'x'"),
        (X[:0], [spec("n", 3, 2)], "no examples"),
    ],
)
def test_data_that_does_not_fit(data, specs, words):
    with pytest.raises(InputError, match=words):
        batches(data, *specs)


def test_damaged_and_pickled_files(tmp_path):
    np.save(path := tmp_path / "data.npy", X)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="damaged or cut off"):
        batches(path, spec("n", 3, 2))
    np.save(path, {"x": X})
    with pytest.raises(InputError, match="pickled"):
        batches(path, spec("n", 3, 2))


@pytest.fixture
def pictures(tmp_path):
    Image.new("RGB", (8, 6), (10, 20, 30)).save(tmp_path / "a.png")
    Image.fromarray(np.full((3, 5), 200 * 257, np.uint16)).save(tmp_path / "b.PNG")
    (tmp_path / "notes.txt").write_text("no image")
    (tmp_path / "._a.png").write_text("left by a file manager")
    return tmp_path


def test_images_take_the_inputs_size_and_layout(pictures):
    (first,), (last,) = batches(pictures, spec("n", 3, 4, 5)), batches(pictures, spec("n", 4, 5, 3))
    assert first["x"].shape == (2, 3, 4, 5) and np.array_equal(first["x"], last["x"].transpose(0, 3, 1, 2))
    assert first["x"][:, :, 0, 0].tolist() == [[10, 20, 30], [200, 200, 200]]


def test_images_keep_their_size_where_the_input_leaves_it_open(pictures):
    assert [batch["x"].shape for batch in batches(pictures, spec("n", 1, "h", "w"))] == [(1, 1, 6, 8), (1, 1, 3, 5)]


def test_an_array_may_hold_the_bytes_that_end_a_zip_file(tmp_path):
    values = np.frombuffer(b"PK\x05\x06" + bytes(18), np.uint8)[None]
    np.save(tmp_path / "x.npy", values)
    dataset = open_dataset(tmp_path / "x.npy", [TensorSpec("x", "x", values.dtype, values.shape)])
    np.testing.assert_array_equal(next(dataset.batches(1))["x"], values)
