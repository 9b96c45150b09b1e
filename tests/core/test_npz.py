"""NumPy reads what `write_npz` writes."""

import numpy as np
import pytest

from modelport.core.arrays import LazyArray
from modelport.core.npz import Member, write_npz

ARRAYS = {
    "a/transposed": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "scalar": np.array(True),
    "empty": np.zeros((0, 2), np.int64),
    "text": np.array(["größe", ""]),
    "no text": np.array(""),
}


@pytest.mark.parametrize("compress", [False, True])
def test_numpy_reads_arrays_and_copied_files(tmp_path, compress):
    np.save(tmp_path / "part.npy", np.arange(3))
    members = [Member(name, LazyArray.of(array), "a comment") for name, array in ARRAYS.items()]
    write_npz(tmp_path / "all.npz", [*members, Member("file", tmp_path / "part.npy")], compress=compress)
    with np.load(tmp_path / "all.npz") as stored:
        assert list(stored) == [*ARRAYS, "file"]
        for name, expected in {**ARRAYS, "file": np.arange(3)}.items():
            np.testing.assert_array_equal(stored[name], expected, strict=True)
        assert {info.date_time[0] for info in stored.zip.infolist()} == {1980}
