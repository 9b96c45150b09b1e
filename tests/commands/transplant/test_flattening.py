"""What may lie between a feature map and the layer that reads it flat. The expected values are NumPy's."""

import numpy as np
import pytest

from modelport import InputError, transplant
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.weights import save_onnx

X = noise(1, 2, 3, 4)
FLAT_HWC = X.transpose(0, 2, 3, 1).reshape(1, 24)
COLUMNS_HC = X.transpose(0, 3, 2, 1).reshape(4, 6)


@pytest.fixture
def result(tmp_path):
    def transplanted(nodes, constants, tensors, producer="", **options):
        """`nodes` lead from the feature map `map` to `last`. A constant that is a tuple is a slot's shape."""
        text = f"""(float[1,2,3,4] x) => (float[1,K] y) {{
            map = MaxPool<kernel_shape = [1, 1]>(x) {nodes} y = Flatten<axis = 0>(last)
        }}"""
        arrays = {
            name: np.zeros(given, np.float32) if isinstance(given, tuple) else np.int64(given)
            for name, given in constants.items()
        }
        net = save_onnx(tmp_path / "net.onnx", text, arrays, producer)
        np.savez(tmp_path / "w.npz", **tensors)
        transplant(tmp_path / "w.npz", net, tmp_path / "out.onnx", verify=False, **options)
        return run_onnx(tmp_path / "out.onnx", {"x": X})["y"]

    return transplanted


def test_an_activation_between_two_reshapes(result):
    nodes = "rows = Reshape(map, shape) active = Relu(rows) flat = Flatten(active) [fc] last = MatMul(flat, matrix)"
    actual = result(nodes, {"shape": [1, 2, 12], "matrix": (24, 5)}, {"fc/kernel": noise(24, 5)})
    assert_close(actual, FLAT_HWC.clip(0) @ noise(24, 5))


def test_a_layer_norm(result):
    nodes = "flat = Flatten(map) [norm] normal = LayerNormalization(flat, gamma) [fc] last = MatMul(normal, matrix)"
    actual = result(nodes, {"gamma": (24,), "matrix": (24, 5)}, {"norm/gamma": noise(24), "fc/kernel": noise(24, 5)})
    assert_close(actual, ((FLAT_HWC - X.mean()) / np.sqrt(X.var() + 1e-5) * noise(24)) @ noise(24, 5))


def test_a_part_of_a_flatten_cannot_be_reordered(result):
    nodes = "flat = Flatten(map) part = Slice(flat, start, end, axis) [fc] last = MatMul(part, matrix)"
    constants = {"start": [0], "end": [12], "axis": [1], "matrix": (12, 5)}
    with pytest.raises(InputError, match="it has 12 features, but the flatten beside it has 24"):
        result(nodes, constants, {"fc/kernel": noise(12, 5)})
    assert_close(result(nodes, constants, {"fc.weight": noise(5, 12)}), X.reshape(1, 24)[:, :12] @ noise(5, 12).T)


COLUMNS = "turned = Transpose<perm = [3, 0, 1, 2]>(map) columns = Reshape(turned, shape)"


def test_columns_into_a_dense_layer(result):
    nodes = f"{COLUMNS} [fc] last = MatMul(columns, matrix)"
    actual = result(nodes, {"shape": [4, 1, 6], "matrix": (6, 5)}, {"fc/kernel": noise(6, 5)})
    assert_close(actual, (COLUMNS_HC @ noise(6, 5)).reshape(1, -1))


def test_columns_into_a_recurrent_layer(result):
    """With no recurrent weights, each step of a GRU is h = (1 - z) * tanh(candidate) + z * h."""
    nodes = f"{COLUMNS} [rnn] all, last = GRU<hidden_size = 2>(columns, W, R)"
    tensors = {"rnn/kernel": noise(6, 6), "rnn/recurrent_kernel": np.zeros((2, 6), np.float32)}
    state = np.zeros(2, np.float32)
    for update, _, candidate in (COLUMNS_HC @ noise(6, 6)).reshape(4, 3, 2):
        state += (np.tanh(candidate) - state) / (1 + np.exp(update))
    assert_close(result(nodes, {"shape": [4, 1, 6], "W": (1, 6, 6), "R": (1, 6, 2)}, tensors), state[None])


def test_an_architecture_that_permutes_before_it_flattens(result):
    nodes = "turned = Transpose<perm = [0, 3, 2, 1]>(map) flat = Flatten(turned) [fc] last = MatMul(flat, matrix)"
    given = nodes, {"matrix": (24, 5)}, {"fc.weight": noise(5, 24)}
    assert_close(result(*given, producer="pytorch"), COLUMNS_HC.reshape(1, 24) @ noise(5, 24).T)
    with pytest.raises(InputError, match="the architecture flattens as WHC"):
        result(*given)
    assert_close(result(*given, map={"layout": {"fc": "O(CHW)"}}), X.reshape(1, 24) @ noise(5, 24).T)


def test_an_operator_that_may_reorder_axes_hides_the_order(result):
    nodes = 'moved = Einsum<equation = "nchw->nhwc">(map) flat = Flatten(moved) [fc] last = MatMul(flat, matrix)'
    arguments = nodes, {"matrix": (24, 5)}, {"fc/kernel": noise(24, 5)}
    with pytest.raises(InputError, match="Einsum may reorder axes"):
        result(*arguments)
    assert_close(result(*arguments, map={"layout": {"fc/kernel": "unchanged"}}), FLAT_HWC @ noise(24, 5))
