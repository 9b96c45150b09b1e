"""Replaces the layers that Keras would trace as loops, so that they are lowered from their configuration.

A recurrent layer becomes one `KerasRecurrent` node, which `recurrent.py` lowers. A layer for which ONNX has no operator
is left alone: its loop then goes to the fallback.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from ...core.errors import UnsupportedError, listed
from ...core.tables import table
from .execution.layers import all_layers, is_keras3, replace_call, unpack_recurrent
from .recurrent import OP

_CELLS = {"LSTMCell": "lstm", "GRUCell": "gru", "SimpleRNNCell": "rnn"}
_SCOPE = "lowered"  # keeps these tensors from sharing a name with those of the real layer, which parity traces


class LoopReplacer:
    """Replaces a model's loops before it is traced, and completes their nodes afterwards."""

    def __init__(self) -> None:
        self._settings: dict[str, dict[str, Any]] = {}

    def replace(self, keras: Any, model: Any) -> None:
        """Changes the `call` of each layer that can do without a loop."""
        self._keras = keras
        self._generation = 3 if is_keras3(keras) else 2
        layers = all_layers(model)
        recurrent = [layer for layer in layers if isinstance(layer, keras.layers.RNN)]
        if stateful := [layer.name for layer in recurrent if layer.stateful]:
            raise UnsupportedError(
                f"{listed(stateful)} has stateful=True, but an ONNX model keeps nothing between runs. "
                "Rebuild it with initial_state and return_state."
            )
        for layer in filter(self._describe, recurrent):
            replace_call(layer, partial(self._one_way, layer))
        for layer in layers:
            if type(layer) is keras.layers.Bidirectional and self._is_symmetric(layer):
                replace_call(layer, partial(self._both_ways, layer))
            elif isinstance(layer, keras.layers.TimeDistributed):
                replace_call(layer, partial(_each_step, layer, layer.call))

    def finish(self, graph: Any) -> None:
        """Gives each node its op type. TensorFlow builds only ops that it knows, so it was traced as another."""
        for node in graph.node:
            if node.name in self._settings:
                node.op = OP
                node.ClearField("attr")
                for key, value in self._settings[node.name].items():
                    setattr(node.attr[key], *(("s", value.encode()) if isinstance(value, str) else ("b", value)))

    def _describe(self, layer: Any) -> dict[str, Any] | None:
        """Returns the attributes of the layer's node, or None if ONNX has no operator for it."""
        layers, cell = self._keras.layers, layer.cell
        is_stock = type(layer) in (layers.RNN, layers.LSTM, layers.GRU, layers.SimpleRNN)
        cell_type = next((cell_type for name, cell_type in _CELLS.items() if type(cell) is getattr(layers, name)), None)
        if not is_stock or cell_type is None or cell.compute_dtype != "float32":
            return None
        activation = self._activation(cell.activation)
        gate = "sigmoid" if cell_type == "rnn" else self._activation(cell.recurrent_activation)
        # ONNX Runtime's plain RNN has these three only.
        if not (activation and gate) or (cell_type == "rnn" and activation not in ("relu", "sigmoid", "tanh")):
            return None
        return {
            "cell": cell_type,
            "activation": activation,
            "gate_activation": gate,
            "reset_after": cell_type == "gru" and bool(cell.reset_after),
            "zero_masked": bool(layer.zero_output_for_mask),
        }

    def _activation(self, function: Any) -> str | None:
        name = getattr(function, "__name__", "")
        if function is not getattr(self._keras.activations, name, None):
            return None
        key = f"{name}_keras{self._generation}" if name == "hard_sigmoid" else name  # Keras 3 changed its slope
        return key if key in table("keras")["activations"] else None

    def _is_symmetric(self, layer: Any) -> bool:
        """Whether one node can do both directions. If not, Keras's own code joins a node for each."""
        forward, backward = layer.forward_layer, layer.backward_layer
        if not all(isinstance(one, self._keras.layers.RNN) and self._describe(one) for one in (forward, backward)):
            return False
        is_alike = self._describe(forward) == self._describe(backward) and forward.cell.units == backward.cell.units
        return is_alike and not forward.go_backwards and not getattr(forward, "time_major", False)

    def _one_way(self, layer: Any, *arguments: Any, **keywords: Any) -> Any:
        x, mask, states = unpack_recurrent(*arguments, **keywords)
        with tf.name_scope(_SCOPE):
            swap = _swap_batch_and_time if getattr(layer, "time_major", False) else lambda tensor: tensor
            direction = "reverse" if layer.go_backwards else "forward"
            ((sequence, result, *states),) = self._node([layer], direction, swap(x), swap(mask), states)
            if layer.return_sequences:
                result = swap(tf.reverse(sequence, [1]) if layer.go_backwards else sequence)
        return self._pack([result, *states]) if layer.return_state else result

    def _both_ways(self, layer: Any, *arguments: Any, **keywords: Any) -> Any:
        with tf.name_scope(_SCOPE):
            halves = [layer.forward_layer, layer.backward_layer]
            forward, backward = self._node(halves, "bidirectional", *unpack_recurrent(*arguments, **keywords))
            a, b = (half[0 if layer.return_sequences else 1] for half in (forward, backward))
            results = _MERGES[layer.merge_mode](a, b) + (forward[2:] + backward[2:] if layer.return_state else [])
        return self._pack(results) if len(results) > 1 else results[0]

    def _pack(self, results: list[Any]) -> Sequence[Any]:
        return tuple(results) if self._generation == 3 else results

    def _node(self, layers: list[Any], direction: str, x: Any, mask: Any, states: list[Any]) -> list[list[Any]]:
        """For each layer: its outputs in the order of the input's steps, its last output, and its final states."""
        settings = self._describe(layers[0]) or {}
        cells = [layer.cell for layer in layers]
        inputs = [x] if mask is None else [x, tf.cast(mask[..., 0] if len(mask.shape) == 3 else mask, tf.bool)]
        for cell in cells:
            bias = cell.bias if cell.use_bias else tf.zeros(cell.kernel.shape[1])
            inputs += [cell.kernel, cell.recurrent_kernel, bias]
        count = 4 if settings["cell"] == "lstm" else 3  # results of each direction
        results = tf.raw_ops.PyFuncStateless(
            input=[tf.convert_to_tensor(one) for one in inputs + states],
            token="",
            Tout=[tf.float32] * count * len(cells),
        )
        for index, result in enumerate(results):
            is_sequence = index % count == 0
            result.set_shape([*x.shape[: 2 if is_sequence else 1], cells[0].units])
        self._settings[results[0].op.name] = {**settings, "direction": direction, "masked": mask is not None}
        return [list(results[start : start + count]) for start in range(0, len(results), count)]


_MERGES: dict[str | None, Any] = {
    "concat": lambda a, b: [tf.concat([a, b], -1)],
    "sum": lambda a, b: [a + b],
    "ave": lambda a, b: [(a + b) / 2],
    "mul": lambda a, b: [a * b],
    None: lambda a, b: [a, b],
}


def _swap_batch_and_time(x: Any) -> Any:
    return None if x is None else tf.transpose(x, [1, 0, *range(2, len(x.shape))])


def _each_step(layer: Any, original: Any, x: Any, **keywords: Any) -> Any:
    """TimeDistributed, with the steps as part of the batch. Keras may loop over them, or unroll them."""
    inner = layer.layer
    reads_mask = getattr(inner, "_call_has_mask_arg", None) or getattr(inner, "_expects_mask_arg", None)
    if not tf.is_tensor(x) or None in list(x.shape[2:]) or (reads_mask and keywords.get("mask") is not None):
        return original(x, **keywords)
    with tf.name_scope(_SCOPE):
        results = inner(tf.reshape(x, [-1, *x.shape[2:]]), training=False)

        def unfold(y: Any) -> Any:
            unfolded = tf.reshape(y, tf.concat([tf.shape(x)[:2], tf.shape(y)[1:]], 0))
            unfolded.set_shape([*x.shape[:2], *y.shape[1:]])
            return unfolded

        return tf.nest.map_structure(unfold, results)
