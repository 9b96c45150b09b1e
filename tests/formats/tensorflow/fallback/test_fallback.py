"""What the native reader cannot convert goes to tf2onnx, and comes back under our names."""

import json

import numpy as np
import pytest

import modelport
from modelport.core.worker.calls import Subprocess
from modelport.formats.tensorflow import fallback
from tests.support.graphs import assert_close, noise, run_onnx

X = noise(4, 3)


def three_tanhs(tf):
    """A loop behind an op that only tf2onnx knows, which here changes nothing."""
    return lambda x: tf.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, tf.tanh(a) + x), (0, rare(tf, x)))[1]


def rare(tf, x):
    return x * tf.linalg.det(tf.eye(2) + 0 * x[0, 0])


def after_three_tanhs(x):
    return np.tanh(np.tanh(np.tanh(x) + x) + x) + x


def test_a_loop_converts_in_another_process(tf, frozen, tmp_path, cli, monkeypatch):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('imported from the working folder')")
    monkeypatch.chdir(tmp_path)
    outcome = cli("convert", frozen(three_tanhs(tf)), "-o", "model.onnx", "--json")
    assert (outcome.code, outcome.err) == (0, "")
    facts = json.loads(outcome.out)["facts"]
    assert facts["engine"] == "tf2onnx" and facts["forced_by"] == ["MatrixDeterminant"]
    assert_close(run_onnx(tmp_path / "model.onnx", {"x": X}), {"y": after_three_tanhs(X)})


def test_the_engine_can_be_pinned(tf, frozen, checkpoint, quick_worker):
    with pytest.raises(modelport.UnsupportedError, match="MatrixDeterminant") as refusal:
        modelport.load(frozen(three_tanhs(tf)), engine="native")
    assert "tf2onnx" not in str(refusal.value)
    model = modelport.load(checkpoint(), outputs="y", engine="tf2onnx")
    assert model.facts == {"engine": "tf2onnx"}
    assert_close(run_onnx(model, {"x": X}), {"y": X * [1, 2, 3]})


def test_cuts_and_pins_apply(tf, frozen, quick_worker):
    def build(x):
        halves = tf.split(tf.exp(x, "cut"), 3, 1, name="parts")
        flag = tf.compat.v1.placeholder(tf.bool, (), "flag")
        spread = tf.compat.v1.placeholder(tf.float32, (), "spread")
        return tf.cond(flag, lambda: spread * tf.random.normal(tf.shape(halves[0])), lambda: three_tanhs(tf)(halves[0]))

    model = modelport.load(frozen(build), inputs="cut[-1,3]", outputs="y,parts:1", set="flag=false")
    assert_close(run_onnx(model, {"cut": X}), {"y": after_three_tanhs(X[:, :1]), "parts:1": X[:, 1:2]})


def test_a_saved_model_whose_loop_reads_a_variable(tf, tmp_path, quick_worker):
    module = tf.Module()
    module.w = tf.Variable(noise(3, 3))

    @tf.function(input_signature=[tf.TensorSpec((None, 3), name="rows")], autograph=False)
    def serve(rows):
        return {"mixed": tf.while_loop(lambda i, _: i < 2, lambda i, a: (i + 1, a @ module.w), (0, rare(tf, rows)))[1]}

    tf.saved_model.save(module, tmp_path / "saved", serve)
    assert modelport.convert(tmp_path / "saved", tmp_path / "model.onnx").facts["engine"] == "tf2onnx"
    assert_close(run_onnx(tmp_path / "model.onnx", {"rows": X}), {"mixed": X @ noise(3, 3) @ noise(3, 3)})


def test_a_loop_that_collects_rows_before_a_branch_that_may_be_empty(tf, frozen, quick_worker):
    def build(x):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=(None, 3), infer_shape=False)
        _, array = tf.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, a.write(i, x[: i + 1])), (0, array))
        rows = array.concat()
        return tf.cond(tf.reduce_sum(rows) > 0, lambda: -rows, lambda: tf.zeros((0, 3)))

    model, x = modelport.load(frozen(build), engine="tf2onnx"), np.abs(X)
    assert_close(run_onnx(model, {"x": x}), {"y": -np.concatenate([x[:1], x[:2], x[:3]])})
    assert run_onnx(model, {"x": -x})["y"].shape == (0, 3)


def test_huge_weights_bypass_tf2onnx(tf, frozen, quick_worker, monkeypatch):
    monkeypatch.setattr("modelport.formats.tensorflow.fallback.freezing._HUGE_BYTES", 100)
    model = modelport.load(frozen(lambda x: x @ noise(3, 50)), engine="tf2onnx")
    assert_close(run_onnx(model, {"x": X}), {"y": X @ noise(3, 50)})


def test_a_failure_lists_what_each_engine_lacks(tf, frozen, quick_worker):
    with pytest.raises(modelport.UnsupportedError, match=r"(?s)Zeta \('odd'\).*tf2onnx, failed.*Zeta") as refusal:
        modelport.load(frozen(lambda x: tf.math.zeta(x, x, "odd")))
    assert [problem.node for problem in refusal.value.problems] == ["odd"]


def test_an_error_of_its_own_is_not_shown(tf, frozen, quick_worker, monkeypatch):
    monkeypatch.setattr(f"{fallback.__name__}.worker.process_tf_graph", lambda *_, **__: tf.as_dtype("odd"))
    with pytest.raises(modelport.UnsupportedError, match=r"tf2onnx, failed: it cannot convert this graph\. [^:]*$"):
        modelport.load(frozen(lambda x: tf.linalg.inv(x @ tf.transpose(x))))


def test_the_faults_of_its_result_are_not_shown(tf, frozen, quick_worker):
    def hashed(x):
        return x + tf.cast(tf.strings.to_hash_bucket_fast(tf.compat.v1.placeholder(tf.string, [3]), 5), tf.float32)

    with pytest.raises(modelport.UnsupportedError, match=r"tf2onnx, failed: it cannot convert this graph\. [^:]*$"):
        modelport.load(frozen(hashed))


def test_without_tf2onnx_the_message_says_what_to_install(tf, frozen, monkeypatch):
    monkeypatch.setattr(fallback, "is_installed", lambda package: package != "tf2onnx")
    with pytest.raises(modelport.UnsupportedError, match=r"(?s)MatrixDeterminant.*needs 'tf2onnx'.*pip install"):
        modelport.load(frozen(three_tanhs(tf)))


def test_a_crash_is_a_refusal(tf, frozen, monkeypatch):
    crash = "import os; print('noise\\nKilled', flush=True); os.kill(os.getpid(), 9)"
    call = Subprocess.call
    monkeypatch.setattr(Subprocess, "call", lambda worker, *_: call(worker, "builtins:exec", crash))
    with pytest.raises(modelport.UnsupportedError, match=r"(?s)MatrixDeterminant.*status -9\.$"):
        modelport.load(frozen(three_tanhs(tf)))


def test_a_damaged_file_never_reaches_it(tf, frozen, monkeypatch):
    monkeypatch.setattr(fallback, "_save_in_subprocess", None)
    path = frozen(three_tanhs(tf))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(modelport.InputError, match="cut off"):
        modelport.load(path, engine="tf2onnx")


@pytest.mark.parametrize(
    ("intact", "damaged", "error", "words"),
    [
        (b"transpose_b", b"transpose_c", modelport.UnsupportedError, "unknown attribute transpose_c"),
        (b"\x06MatMul", b"\x06Mat?ul", modelport.InputError, "Is the file damaged"),
    ],
)
def test_nor_does_a_node_that_does_not_fit_its_op(tf, frozen, monkeypatch, intact, damaged, error, words):
    monkeypatch.setattr(fallback, "_save_in_subprocess", None)
    path = frozen(lambda x: tf.matmul(x, noise(3, 3), transpose_b=True, name="product"))
    path.write_bytes(path.read_bytes().replace(intact, damaged))
    with pytest.raises(error, match=f"(?s)'product'.*{words}"):
        modelport.load(path)


def test_nor_a_damaged_attribute_of_an_op_that_only_tensorflow_knows(tf, frozen, quick_worker):
    path = frozen(three_tanhs(tf))
    path.write_bytes(path.read_bytes().replace(b"is_constant", b"is_konstant"))
    with pytest.raises(modelport.UnsupportedError, match="unknown attribute 'is_konstant'"):
        modelport.load(path)


@pytest.fixture(scope="module")
def tflite(tf, tmp_path_factory):
    @tf.function(
        input_signature=[tf.TensorSpec((None, 5, 6, 3), name="image"), tf.TensorSpec((), name="gain")], autograph=False
    )
    def serve(image, gain):
        features = tf.nn.relu(tf.nn.conv2d(image, noise(1, 1, 3, 4), 1, "SAME"))
        return {"features": features * gain, "mean": tf.reduce_mean(features, (1, 2))}

    path, module = tmp_path_factory.mktemp("lite") / "model.tflite", tf.Module()
    path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([serve.get_concrete_function()], module).convert())
    return path


def test_tflite_keeps_the_names_of_its_signature(tflite, tmp_path, quick_worker):
    image, target = noise(2, 5, 6, 3), tmp_path / "model.onnx"
    features = np.maximum(image @ noise(1, 1, 3, 4)[0, 0], 0)
    assert modelport.convert(tflite, target, engine="tf2onnx").parity.reference.startswith("LiteRT")
    actual = run_onnx(target, {"image": image, "gain": np.array(3, np.float32)})
    assert_close(actual, {"features": 3 * features, "mean": features.mean((1, 2))})

    modelport.convert(tflite, target, outputs="features", set="gain=2", channels_first=True, engine="tf2onnx")
    assert_close(
        run_onnx(target, {"image": image.transpose(0, 3, 1, 2)}), {"features": 2 * features.transpose(0, 3, 1, 2)}
    )


def test_tflite_may_not_hide_a_side_effect_in_a_tensorflow_op(tf, tmp_path, quick_worker):
    def serve(x):
        tf.io.write_file(str(tmp_path / "touched"), "text")
        return -x

    function = tf.function(serve, [tf.TensorSpec((3,))], autograph=False).get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    (path := tmp_path / "model.tflite").write_bytes(converter.convert())
    with pytest.raises(modelport.UnsupportedError, match="since WriteFile "):
        modelport.load(path, engine="tf2onnx")
    with pytest.raises(modelport.UnverifiedError, match="since WriteFile "):
        modelport.convert(path, tmp_path / "model.onnx")
    assert not (tmp_path / "touched").exists()


def test_a_class_name_as_an_output_is_checked(tf, frozen, quick_worker, tmp_path):
    def named(*classes):
        return frozen(lambda x: tf.gather(classes, tf.argmax(x, 1)))

    assert "Forced by  Const" in str(modelport.convert(named("cat", "dög", "eel"), tmp_path / "model.onnx"))
    assert not modelport.verify(named("cat", "dog", "eel"), against=tmp_path / "model.onnx").ok
