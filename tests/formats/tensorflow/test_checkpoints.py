import ml_dtypes
import numpy as np
import pytest

from modelport import InputError, load_weights
from modelport.formats.tensorflow.checkpoint import read_checkpoint
from modelport.formats.tensorflow.checkpoint.table import decompress
from tests.support.graphs import noise
from tests.support.weights import assert_same

tf = pytest.importorskip("tensorflow")

PLAIN = {
    "conv/weights": noise(3, 2, 4, 5),
    "double": noise(2).astype(np.float64),
    "half": noise(2, 3).astype(np.float16),
    "ids": np.int32([-3, 70000]),
    "mask": noise(3) > 0,
    "step": np.int64(1 << 40),
}
TABLE = noise(9000, 3)  # its slices start at numbers of one, two and three bytes in a key


def save(prefix, tensors, version=2, rows=()):
    """`rows` adds those stretches of TABLE, as slices of one variable."""
    names = [*tensors, *["table"] * len(rows)]
    slices = [""] * len(tensors) + [f"9000 3 {start},{stop - start}:-" for start, stop in rows]
    values = [tf.constant(array) for array in [*tensors.values(), *(TABLE[start:stop] for start, stop in rows)]]
    if version == 1:
        tf.raw_ops.SaveSlices(filename=str(prefix), tensor_names=names, shapes_and_slices=slices, data=values)
    else:
        tf.raw_ops.SaveV2(prefix=str(prefix), tensor_names=names, shape_and_slices=slices, tensors=values)
    return prefix


@pytest.mark.parametrize("version", [1, 2])
def test_types_and_partitions(tmp_path, version):
    prefix = save(tmp_path / "model.ckpt", PLAIN, version, [(0, 7), (7, 100), (100, 8500), (8500, 9000)])
    assert_same(load_weights(prefix), PLAIN | {"table": TABLE})


def test_v1_shards_are_joined(tmp_path):
    save(tmp_path / "model-00000-of-00002", PLAIN, 1, [(0, 10)])
    save(tmp_path / "model-00001-of-00002", {}, 1, [(10, 9000)])
    assert_same(load_weights(tmp_path / "model-00000-of-00002"), PLAIN | {"table": TABLE})


@pytest.fixture
def sharded(tmp_path):
    parts = [save(tmp_path / "a", PLAIN), save(tmp_path / "b", {"last": noise(4).astype(ml_dtypes.bfloat16)})]
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=list(map(str, parts)), destination_prefix=str(tmp_path / "model"))
    return tmp_path / "model"


@pytest.mark.parametrize("suffix", ["", ".index", ".data-00001-of-00002"])
def test_any_file_names_a_sharded_checkpoint(sharded, suffix):
    assert_same(load_weights(f"{sharded}{suffix}"), PLAIN | {"last": noise(4).astype(ml_dtypes.bfloat16)})


def test_a_missing_data_file_is_named(sharded):
    sharded.with_suffix(".data-00001-of-00002").unlink()
    with pytest.raises(InputError, match="data-00001-of-00002: this data file, which holds 'last', is missing"):
        load_weights(sharded)


@pytest.mark.parametrize(("version", "name"), [(1, "model"), (2, "model.data-00000-of-00001")])
def test_a_damaged_variable_is_named(tmp_path, version, name):
    save(tmp_path / "model", {"a": noise(90000), "conv/weights": noise(8)}, version)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(noise(8).tobytes(), bytes(32)))
    with pytest.raises(InputError, match=r"'conv/weights'.* fails its checksum"):
        load_weights(tmp_path / "model")["conv/weights"].numpy()


def test_slices_that_leave_a_gap_are_refused(tmp_path):
    with pytest.raises(InputError, match="slices of 'table' are missing"):
        load_weights(save(tmp_path / "model", {}, 2, [(0, 7), (8, 9000)]))


def test_training_state_that_is_stored_in_part_is_skipped(tmp_path):
    names, slices = ["w", "w/Adam"], ["", "4 0,2"]
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "model"), tensor_names=names, shape_and_slices=slices, tensors=[noise(4), noise(2)]
    )
    weights = load_weights(tmp_path / "model")
    assert_same(weights, {"w": noise(4)})
    assert "'w/Adam'" in weights.notes[0]


def test_an_object_checkpoint(tmp_path):
    prefix = tf.train.Checkpoint(net=tf.train.Checkpoint(bias=tf.Variable(noise(3)))).write(str(tmp_path / "ckpt"))
    weights = load_weights(prefix)
    assert_same(weights, {"net/bias/.ATTRIBUTES/VARIABLE_VALUE": noise(3)})
    assert [weight.role for weight in weights.values()] == ["bias"]
    key = "_CHECKPOINTABLE_OBJECT_GRAPH"
    assert read_checkpoint(tmp_path / "ckpt").strings[key]() == [tf.train.load_variable(prefix, key)]


def test_an_object_checkpoint_tells_layers_by_its_variables_names(tmp_path):
    names = {"a": "stem/kernel", "b": "twice/kernel", "c": "twice/kernel", "d": "kernel"}
    variables = {key: tf.Variable(noise(2), name=name) for key, name in names.items()}
    weights = load_weights(tf.train.Checkpoint(**variables).write(str(tmp_path / "ckpt")))
    assert [weight.layer for weight in weights.values()] == ["stem", None, None, None]


def test_snappy_literals_and_each_kind_of_copy():
    text = bytes(range(256)) + b"abcd"
    literal = bytes([61 << 2]) + (len(text) - 1).to_bytes(2, "little") + text
    copies = bytes([1 << 5 | 1 << 2 | 1, 4]) + bytes([6 << 2 | 2, 2, 0]) + bytes([2 << 2 | 3, 16, 0, 0, 0])
    assert decompress(b"\x93\x02" + literal + copies) == text + b"\0\1\2\3\4" + b"\3\4\3\4\3\4\3" + b"abc"
    with pytest.raises(Exception, match="corrupt input"):
        decompress(b"\x04" + copies)
    with pytest.raises(ValueError, match="declares 268,435,456"):
        decompress(b"\x80\x80\x80\x80\x01" + copies)
