import h5py
import numpy as np
import pytest

from modelport import InputError, convert, load_weights
from tests.support.graphs import noise
from tests.support.weights import assert_same, roles_of


def test_chainer(tmp_path):
    tensors = {"0/W": noise(4, 3, 2, 2), "1/gamma": noise(4), "1/avg_var": noise(4, seed=1), "1/N": np.int64(3)}
    with h5py.File(tmp_path / "model.h5", "w") as file:
        for name, array in tensors.items():
            file.create_dataset(name, data=array, compression=4 if array.ndim else None)
        file["2/W"] = h5py.Empty("f")
    np.savez_compressed(tmp_path / "model.npz", **tensors, **{"2/W": None})
    for name in ("model.h5", "model.npz"):
        weights = load_weights(tmp_path / name)
        assert_same(weights, tensors)
        assert weights.framework == "chainer"
        assert roles_of(weights) == {"0/W": None, "1/gamma": "gamma", "1/avg_var": "variance", "1/N": "training"}


def keras_model(keras):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((5, 4, 3)),
            layers.Conv2D(3, 3, name="stem"),
            layers.BatchNormalization(scale=False, name="norm"),
            layers.Conv2DTranspose(3, 3, use_bias=False, name="up"),
            layers.Reshape((20, 3)),
            layers.GRU(2, name="memory"),
            layers.Dense(2, name="head"),
        ]
    )
    model.set_weights([noise(*weight.shape, seed=seed) for seed, weight in enumerate(model.get_weights())])
    return model


LABELS = [
    ("stem", "conv", "HWIO"),
    ("stem", "bias", None),
    ("norm", "beta", None),
    ("norm", "mean", None),
    ("norm", "variance", None),
    ("up", "deconv", "HWOI"),
    ("memory", "gru_input", "IO"),
    ("memory", "gru_recurrent", "IO"),
    ("memory", "gru_bias", "BO"),
    ("head", "dense", "IO"),
    ("head", "bias", None),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("package", "name", "untold"),
    [
        ("tf_keras", "model.h5", ()),
        ("tf_keras", "weights.h5", ("conv", "deconv", "dense")),
        ("tf_keras", "model.keras", ()),
        ("keras", "model.keras", ()),
        ("keras", "model.h5", ()),
        ("keras", "model.weights.h5", ("beta",)),
    ],
)
def test_keras_files_give_the_roles_that_they_tell(tmp_path, package, name, untold):
    model = keras_model(pytest.importorskip(package))
    (model.save_weights if "weights" in name else model.save)(str(tmp_path / name))
    found = {weight.numpy().tobytes(): weight for weight in load_weights(tmp_path / name).values()}
    assert len(found) == len(LABELS)
    for array, (layer, role, layout) in zip(model.get_weights(), LABELS, strict=True):
        weight = found[array.tobytes()]
        assert (weight.shape, weight.layer) == (array.shape, layer)
        assert (weight.role, weight.layout) == ((None, None) if role in untold else (role, layout))


def external_link(file, other):
    file["w"] = h5py.ExternalLink(other, "w")


def external_storage(file, other):
    file.create_dataset("w", (4,), "u1", external=[(other, 0, 4)])


def virtual_dataset(file, other):
    layout = h5py.VirtualLayout((4,), "f4")
    layout[:] = h5py.VirtualSource(other, "w", (4,))
    file.create_virtual_dataset("w", layout)


@pytest.mark.parametrize("reach", [external_link, external_storage, virtual_dataset])
def test_data_in_another_file_is_refused(tmp_path, reach):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["w"] = noise(4)
    with h5py.File(tmp_path / "model.h5", "w") as file:
        reach(file, str(tmp_path / "other.h5"))
    with pytest.raises(InputError, match="'w' lies in another file"):
        load_weights(tmp_path / "model.h5")


def test_groups_without_end_are_refused(tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file["a/" * 100 + "w"] = noise(2)
    with pytest.raises(InputError, match="nest more than"):
        load_weights(tmp_path / "model.h5")


def test_links_inside_the_file_are_followed_once(tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file["a/w"] = noise(2).astype(">f4")
        file["a/loop"], file["hard"], file["soft"] = file["a"], file["a/w"], h5py.SoftLink("/a/w")
    assert_same(load_weights(tmp_path / "model.h5"), dict.fromkeys(["a/w", "hard", "soft"], noise(2)))


@pytest.mark.parametrize(("size", "message"), [(1 << 40, "over the limit"), (1 << 30, "would expand")])
def test_a_huge_dataset_that_is_not_stored_is_refused(tmp_path, size, message):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file.create_dataset("w", (size,), "f4", chunks=(1024,))
    with pytest.raises(InputError, match=message):
        load_weights(tmp_path / "model.h5")


def test_a_chainer_lstm_is_exported_with_its_gates_apart(tmp_path):
    tensors = {"rnn/upward/W": noise(8, 3), "rnn/upward/b": noise(8), "rnn/lateral/W": noise(8, 2)}
    np.savez(tmp_path / "model.npz", **tensors)
    convert(tmp_path / "model.npz", tmp_path / "out.npz", layout="pytorch")
    ifgo = [1, 5, 2, 6, 0, 4, 3, 7]
    names = ["rnn.weight_ih_l0", "rnn.bias_ih_l0", "rnn.weight_hh_l0"]
    expected = {name: array[ifgo] for name, array in zip(names, tensors.values(), strict=True)}
    assert_same(np.load(tmp_path / "out.npz"), expected | {"rnn.bias_hh_l0": np.zeros(8, np.float32)})


def test_keras_bfloat16(tmp_path):
    keras = pytest.importorskip("keras")
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, use_bias=False, dtype="bfloat16")])
    model.save_weights(tmp_path / "model.weights.h5")
    assert_same(load_weights(tmp_path / "model.weights.h5"), {"layers/dense/vars/0": model.get_weights()[0]})


def test_a_text_attribute_with_a_damaged_type_is_refused(tmp_path):
    with h5py.File(path := tmp_path / "weights.h5", "w") as file:
        file["w"], file.attrs["backend"] = np.ones(3, np.float32), "tensorflow"
    content = path.read_bytes()
    kind = content.index(b"backend\0") + 9  # it says whether the sequence is text
    path.write_bytes(content[:kind] + b"\x07" + content[kind + 1 :])
    with pytest.raises(InputError, match="damaged type"):
        load_weights(path)
