"""Recurrent layers become ONNX's own operators, and compute what Keras computes step by step."""

from functools import partial

import numpy as np
import pytest

import modelport
from tests.support.graphs import noise

KINDS = ["LSTM", "GRU", "SimpleRNN"]
# Padding at the end, at the start, in the middle, everywhere and nowhere.
KEPT = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1], [0, 1, 0, 0, 1, 0], [0] * 6, [1] * 6], np.float32)


def flat(results):
    return [one for result in results for one in (result if isinstance(result, list | tuple) else [result])]


def test_cells_activations_and_directions(keras, check):
    layers, x = keras.layers, keras.Input((None, 3))
    variants = [
        layers.LSTM(4, return_sequences=True, return_state=True),
        layers.LSTM(4, activation="elu", recurrent_activation="hard_sigmoid", go_backwards=True, return_sequences=True),
        layers.LSTM(4, activation=None, use_bias=False, dropout=0.5, recurrent_dropout=0.5),
        layers.GRU(4, go_backwards=True, return_state=True),
        layers.GRU(4, reset_after=False, activation="softsign", recurrent_activation="hard_sigmoid"),
        layers.GRU(4, activation="relu", use_bias=False, return_sequences=True),
        layers.SimpleRNN(4, activation="relu", return_sequences=True, go_backwards=True),
        layers.RNN(layers.GRUCell(4)),
    ]
    model = keras.Model(x, flat(layer(x) for layer in variants))
    _, counts = check(model, [noise(2, 5, 3)], [noise(1, 7, 3)])
    assert (counts["LSTM"], counts["GRU"], counts["RNN"], counts["Loop"]) == (3, 4, 1, 0)


def test_bidirectional_is_one_operator(keras, check):
    layers, x = keras.layers, keras.Input((None, 3))
    variants = [
        layers.Bidirectional(layers.LSTM(4, return_sequences=True, return_state=True, activation="elu")),
        layers.Bidirectional(layers.LSTM(4, recurrent_activation="hard_sigmoid"), merge_mode="ave"),
        layers.Bidirectional(layers.GRU(4, return_sequences=True), merge_mode=None),
        layers.Bidirectional(layers.GRU(4, return_state=True), merge_mode="mul"),
        layers.Bidirectional(layers.SimpleRNN(4, return_sequences=True), merge_mode="sum"),
    ]
    _, counts = check(keras.Model(x, flat(layer(x) for layer in variants)), [noise(2, 5, 3)])
    assert (counts["LSTM"], counts["GRU"], counts["RNN"]) == (2, 2, 1)


def test_bidirectional_with_a_different_backward_layer(keras, check):
    layers, x = keras.layers, keras.Input((5, 3))
    backward = layers.GRU(4, return_sequences=True, go_backwards=True)
    y = layers.Bidirectional(layers.LSTM(4, return_sequences=True), backward_layer=backward)(x)
    _, counts = check(keras.Model(x, y), [noise(2, 5, 3)])
    assert (counts["LSTM"], counts["GRU"]) == (1, 1)


def test_initial_states(keras, check):
    layers = keras.layers
    x, h, c = keras.Input((None, 3)), keras.Input((4,)), keras.Input((4,))
    _, *states = layers.Bidirectional(layers.LSTM(4, return_state=True))(x, initial_state=[h, c, c, h])
    decoded = layers.LSTM(4, return_sequences=True)(x, initial_state=states[2:])
    model = keras.Model([x, h, c], [decoded, layers.GRU(4)(x, initial_state=states[0])])
    check(model, [noise(2, 5, 3), noise(2, 4), noise(2, 4, seed=1)])


@pytest.mark.parametrize("kind", KINDS)
def test_masks_with_gaps_anywhere(keras, check, kind):
    layers, x, h = keras.layers, keras.Input((None, 3)), keras.Input((4,))
    masked, cell = layers.Masking()(x), partial(getattr(layers, kind), activation="sigmoid")
    results = [
        cell(4, return_sequences=True, return_state=True)(masked, initial_state=[h] * (2 if kind == "LSTM" else 1)),
        cell(4, return_sequences=True, go_backwards=True)(masked),
        cell(4, zero_output_for_mask=True)(masked),
        layers.Bidirectional(cell(4))(layers.Bidirectional(cell(2, return_sequences=True))(masked)),
    ]
    check(keras.Model([x, h], flat(results)), [noise(5, 6, 3) * KEPT[..., None], noise(5, 4)])


def test_padded_text_through_a_nested_model(keras, check):
    layers = keras.layers
    encoder = keras.Sequential(
        [keras.Input((6,)), layers.Embedding(9, 3, mask_zero=True), layers.GRU(4, return_sequences=True)]
    )
    x = keras.Input((6,))
    y = layers.TimeDistributed(layers.Dense(2))(layers.LSTM(5, return_sequences=True)(encoder(x)))
    report, counts = check(keras.Model(x, y), [KEPT * np.arange(2, 8, dtype=np.float32)], verify=True)
    assert report.parity.passed
    assert (counts["GRU"], counts["LSTM"]) == (1, 1)


def test_time_distributed_over_any_number_of_steps(keras, check):
    layers, x = keras.layers, keras.Input((None, 5, 6, 2))
    frames = layers.TimeDistributed(layers.Conv2D(3, 3))(x)
    y = layers.TimeDistributed(layers.GRU(4))(layers.Reshape((-1, 12, 3))(frames))
    _, counts = check(keras.Model(x, y), [noise(2, 7, 5, 6, 2)], [noise(3, 1, 5, 6, 2)])
    assert (counts["Conv"], counts["GRU"]) == (1, 1)


def test_time_major(keras2, check):
    layers, x = keras2.layers, keras2.Input((2, 3))
    forward = layers.LSTM(4, time_major=True, return_sequences=True, go_backwards=True)(x)
    both = layers.Bidirectional(layers.GRU(4, time_major=True, return_sequences=True))(x)
    check(keras2.Model(x, [forward, both]), [noise(5, 2, 3)])


def test_a_stateful_layer_is_refused(keras, save):
    x = keras.Input((5, 3), batch_size=2)
    with pytest.raises(modelport.UnsupportedError, match="'memory' has stateful=True"):
        modelport.load(save(keras.Model(x, keras.layers.LSTM(4, stateful=True, name="memory")(x))))


def test_a_cell_that_onnx_lacks_becomes_a_loop(keras3, check):
    x = keras3.Input((None, 3))
    model = keras3.Model(x, keras3.layers.SimpleRNN(4, activation="softplus", return_sequences=True)(x))
    report, counts = check(model, [noise(2, 5, 3)], engine="auto", verify=True)
    assert (report.facts["engine"], counts["Loop"]) == ("native", 1)
