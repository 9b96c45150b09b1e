import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

from modelport import InputError, Predictor
from tests.support.caffe import interpreted
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.models import CAFFE
from tests.support.running import saved

W = noise(4, 3)


@pytest.fixture
def linear(tmp_path):
    def make(batch="n", **options):
        return Predictor(saved(tmp_path / "net.onnx", lambda op, x: op.MatMul(x, W), x=[batch, 4]), **options)

    return make


def spied(predictor, monkeypatch):
    """The number of rows in each run."""
    sizes, run = [], predictor.session.run
    monkeypatch.setattr(
        predictor.session, "run", lambda names, feeds: sizes.append(len(feeds["x"])) or run(names, feeds)
    )
    return sizes


@pytest.mark.parametrize(
    ("batch", "options", "count", "runs"),
    [
        ("n", {"batch_size": 4}, 10, [4, 4, 2]),
        (4, {}, 10, [4, 4, 4]),
        (4, {}, 1, [4]),
        (1, {}, 3, [1, 1, 1]),
        (4, {}, 0, [4]),
    ],
)
def test_any_number_of_examples_runs_in_batches(linear, monkeypatch, batch, options, count, runs):
    predictor, x = linear(batch, **options), noise(count, 4)
    sizes = spied(predictor, monkeypatch)
    assert_close(predictor.predict(x), x @ W)
    assert sizes == runs


@pytest.mark.parametrize("batch", ["n", 1, 4])
def test_a_single_example_needs_no_batch_axis(linear, batch):
    assert_close(linear(batch).predict([1, 2, 3, 4]), np.float32([1, 2, 3, 4]) @ W)


def test_an_inner_layer_of_a_caffe_net():
    predictor = Predictor(*CAFFE, outputs="pool1")
    (spec,) = predictor.inputs
    x = noise(3, *spec.dims[1:])
    assert_close(predictor.predict(x), interpreted(CAFFE, {spec.name: x}, ["pool1"])["pool1"])


def test_several_inputs_and_outputs_go_by_name(tmp_path):
    path = saved(tmp_path / "net.onnx", lambda op, x, k: [op.Mul(x, k), op.Transpose(x)], x=[2, 4], k=[4])
    x, k = noise(5, 4), noise(4)
    assert_close(Predictor(path).predict({"x": x, "k": k}), {"y": x * k, "y1": x.T})
    for given, message in [(x, "Give a dict"), ({"x": x}, "No values are given for 'k'"), ({"X": x}, "no input 'X'")]:
        with pytest.raises(InputError, match=message):
            Predictor(path).predict(given)


def test_a_time_major_lstm_is_run_whole(tmp_path):
    path = saved(
        tmp_path / "net.onnx", lambda op, x: op.LSTM(x, noise(1, 8, 3), noise(1, 8, 2), hidden_size=2), x=["t", 1, 3]
    )
    predictor, x = Predictor(path), noise(600, 1, 3)
    assert "LSTM" in predictor.obstacle
    assert_close(predictor.predict(x), run_onnx(path, {"x": x})["y"])
    with pytest.raises(InputError, match="only on whole inputs"):
        predictor.predict(x[0])
    with pytest.raises(InputError, match="never split"):
        Predictor(path, batch_size=2)


def test_batch_statistics_are_never_padded(tmp_path):
    predictor = Predictor(saved(tmp_path / "net.onnx", lambda op, x: op.Sub(x, op.ReduceMean(x, [0])), x=[4, 2]))
    x = noise(4, 2)
    assert_close(predictor.predict(x), x - x.mean(axis=0))
    with pytest.raises(InputError, match=r"\[3, 2\] does not fit 'x'.*ReduceMean"):
        predictor.predict(x[:3])


def test_a_stream_reads_nothing_ahead(linear):
    numbers = itertools.count()
    results = linear().stream(np.full(4, number) for number in numbers)
    assert_close(np.stack(list(itertools.islice(results, 3))), np.outer([0, 1, 2], W.sum(axis=0)))
    assert next(numbers) == 3


def test_threads_share_one_predictor(linear):
    predictor, batches = linear(4), [noise(count, 4) for count in range(1, 60)]
    with ThreadPoolExecutor(8) as pool:
        for x, y in zip(batches, pool.map(predictor.predict, batches), strict=True):
            assert_close(y, x @ W)


def test_values_are_never_truncated(tmp_path):
    def lookup(op):
        return op.Gather(W, op.cast(op.input("ids", np.uint8, ("n",)), np.int64))

    predictor = Predictor(saved(tmp_path / "net.onnx", lookup))
    assert_close(predictor.predict([3, 0]), W[[3, 0]])
    for wrong in ([1.5], [256], ["1"]):
        with pytest.raises(InputError, match="takes uint8"):
            predictor.predict(wrong)


def test_a_batch_size_that_the_model_fixes_otherwise_is_refused(linear):
    with pytest.raises(InputError, match="fixed at 4"):
        linear(4, batch_size=8)


def test_providers_pass_through_with_their_settings(linear):
    predictor = linear(providers=[("CPUExecutionProvider", {})])
    assert predictor.session.get_providers() == ["CPUExecutionProvider"]


def test_an_absent_provider_is_an_error(linear):
    with pytest.raises(InputError, match="'AbacusExecutionProvider' is not part of this ONNX Runtime"):
        linear(providers="AbacusExecutionProvider")


def test_a_provider_that_does_not_start_is_an_error(linear, monkeypatch):
    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: [])
    with pytest.raises(InputError, match="did not start"):
        linear(providers=["CPUExecutionProvider"])
