"""TensorFlow as the reference: what it can be fed and asked for, and what it is never allowed to run."""

import subprocess
import sys

import numpy as np
import pytest

import modelport
from modelport.core.errors import RejectedInputs
from modelport.core.options import Options
from modelport.formats.access import open_runner
from modelport.formats.registry import identify
from modelport.pipeline.preparation import prepare
from tests.support.graphs import assert_close, noise

X = noise(4, 3)


def runner(path, **options):
    parsed = Options.parse(options, "verify")
    return open_runner(identify(path), parsed.reading, parsed.parity.reference_python)


def test_any_tensor_can_be_fed_and_fetched(tf, frozen):
    graph = runner(frozen(lambda x: tf.split(tf.exp(x, "grown") @ noise(3, 4096), 2, 1, name="halves")[0], (1, 3)))
    actual = graph.run({"grown": X, "x": X}, ["y", "halves:1", "grown"])
    assert_close(actual, dict(zip(actual, [*np.split(X @ noise(3, 4096), 2, 1), X], strict=True)))
    assert [step.outputs for step in graph.steps(["x"], ["halves:1"])] == [("grown",), ("matmul",), ("halves:1",)]
    with pytest.raises(RejectedInputs, match="incompatible"):
        graph.run({"x": noise(4, 5)}, ["y"])


def test_steps_leave_out_what_cannot_be_fetched(tf, frozen):
    def build(x):
        looped = tf.while_loop(lambda a: a[0, 0] < 9, lambda a: (a + 1,), (x,))[0]
        unfed = tf.compat.v1.placeholder(tf.float32, (), "unfed")
        return tf.cond(tf.compat.v1.placeholder(tf.bool, (), "flag"), lambda: looped * unfed, lambda: -looped)

    graph, feeds = runner(frozen(build)), {"x": np.ones((1, 3), np.float32), "flag": np.array(False)}
    steps = graph.steps(list(feeds), ["y"])
    assert [step.op for step in steps if "flag" not in step.inputs] == ["Exit", "Merge", "Identity"]
    assert graph.run(feeds, [name for step in steps for name in step.outputs])["y"].tolist() == [[-9] * 3]


def test_tensors_inside_functions_have_the_readers_names(tf, tmp_path):
    module = tf.Module()
    module.w = tf.Variable([1.0, 2, 3])
    inner = tf.function(lambda x: tf.tanh(tf.multiply(x, module.w, "scaled")), autograph=False)
    serve = tf.function(lambda x: {"y": -inner(x)}, [tf.TensorSpec((None, 3), name="x")], autograph=False)
    tf.saved_model.save(module, tmp_path, serve)
    model, graph = prepare(identify(tmp_path), Options()), runner(tmp_path)
    (start,), (end,) = model.signature.inputs, model.signature.outputs
    (scaled,) = (origin.tensor for origin in model.origins.values() if origin.op == "Mul")
    assert (scaled,) in [step.outputs for step in graph.steps([start.tensor], [end.tensor])]
    assert_close(graph.run({start.tensor: X}, [scaled])[scaled], X * [1, 2, 3])
    assert_close(graph.run({scaled: X}, [end.tensor])[end.tensor], -np.tanh(X))


def waiting_for(tf, effect, x):
    with tf.control_dependencies([effect]):
        return tf.identity(x)


def effects(tf, path):
    return {
        "WriteFile": lambda x: waiting_for(tf, tf.io.write_file(path, "text"), x),
        "ReadFile": lambda x: x + tf.strings.to_number(tf.io.read_file(path)),
        "PrintV2": lambda x: waiting_for(tf, tf.print(x, output_stream=f"file://{path}"), x),
        "SaveV2": lambda x: waiting_for(
            tf, tf.raw_ops.SaveV2(prefix=path, tensor_names=["x"], shape_and_slices=[""], tensors=[x]), x
        ),
        "RestoreV2": lambda x: (
            x + tf.raw_ops.RestoreV2(prefix=path, tensor_names=["x"], shape_and_slices=[""], dtypes=[x.dtype])[0]
        ),
        "PyFuncStateless": lambda x: tf.compat.v1.py_func(np.abs, [x], x.dtype, stateful=False),
    }


@pytest.mark.parametrize("op", effects(None, None))
@pytest.mark.parametrize("in_a_loop_body", [False, True])
def test_side_effects_are_refused(tf, frozen, tmp_path, quick_worker, op, in_a_loop_body):
    effect = effects(tf, str(tmp_path / "touched"))[op]

    def in_loop(x):
        tf.compat.v1.enable_control_flow_v2()
        return tf.while_loop(lambda _: True, lambda a: (tf.reshape(effect(a), (4, 3)),), (x,), maximum_iterations=1)[0]

    path = frozen(in_loop if in_a_loop_body else effect, (4, 3))
    with pytest.raises(modelport.UnverifiedError, match=rf"not run, since {op} "):
        runner(path).run({"x": X}, ["y"])
    with pytest.raises(modelport.UnsupportedError, match=rf"not run, since {op} "):
        modelport.load(path, outputs="y", engine="tf2onnx")
    assert list(tmp_path.iterdir()) == [path]


def test_an_op_that_would_not_run_is_no_obstacle_and_printing_is_silent(tf, frozen, tmp_path, capfd):
    def build(x):
        tf.io.write_file(str(tmp_path / "touched"), "text")
        return waiting_for(tf, tf.print("hello", output_stream=sys.stdout), tf.compat.v1.Print(x, [x]))

    assert_close(runner(frozen(build)).run({"x": X}, ["y"]), {"y": X})
    assert capfd.readouterr() == ("", "") and not (tmp_path / "touched").exists()


@pytest.mark.parametrize("refused", ["WriteFile", "RestoreV2"])
def test_a_saver_may_only_restore_the_models_own_checkpoint(tf, checkpoint, tmp_path, refused):
    def tamper(meta):
        nodes, path = meta.graph_def.node, tf.make_tensor_proto(str(tmp_path / "touched"))
        restore = next(node for node in nodes if node.op == "RestoreV2")
        restore.input[:] = [*restore.input, "^write"] if refused == "WriteFile" else ["other", *restore.input[1:]]
        nodes.add(name="other", op="Const", attr={"dtype": {"type": path.dtype}, "value": {"tensor": path}})
        nodes.add(name="write", op="WriteFile", input=["other", "other"])

    with pytest.raises(modelport.UnverifiedError, match=f"since {refused} "):
        runner(checkpoint(tamper)).run({"x": X}, ["y"])
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("edit", [lambda meta: None, lambda meta: meta.ClearField("saver_def")])
def test_a_checkpoint_is_restored_wherever_it_lies(checkpoint, tmp_path, edit):
    checkpoint(edit)
    files, folder = list(tmp_path.iterdir()), tmp_path / "run [1] é*"
    folder.mkdir()
    for file in files:
        file.rename(folder / file.name)
    assert_close(runner(folder / "model.meta").run({"x": X}, ["y"]), {"y": X * [1, 2, 3]})


def test_of_an_init_op_only_what_the_results_need_is_run(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        offset = v1.Variable(0.0, name="offset")
        x = v1.placeholder(tf.float32, (None, 3), "x")
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": tf.add(x, offset, "y")})
        session.run(offset.initializer)
        init = tf.group(offset.assign(5.0), tf.io.write_file(str(tmp_path / "touched"), "text"))
        builder = v1.saved_model.Builder(str(tmp_path / "saved"))
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature}, main_op=init)
        builder.save()
    assert_close(runner(tmp_path / "saved").run({"x": X}, ["y"]), {"y": X + 5})
    assert not (tmp_path / "touched").exists()


def test_another_interpreter_can_be_the_reference(checkpoint):
    graph = runner(checkpoint(), reference_python=sys.executable)
    assert sys.executable in graph.description
    assert_close(graph.run({"x": X}, ["y"]), {"y": X * [1, 2, 3]})
    assert [step[:4] for step in graph.steps(["x"], ["y"])] == [("y", "Mul", ("x",), ("y",))]
    with pytest.raises(RejectedInputs):
        graph.run({"x": noise(4, 5)}, ["y"])


def convert_in_a_new_process(source, target, prelude=""):
    script = f"import sys; {prelude}\nfrom modelport.cli import run; run()"
    command = [sys.executable, "-c", script, "convert", source, "-o", target]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_tensorflow_adds_nothing_to_stderr(tf, frozen, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    done = convert_in_a_new_process(frozen(tf.tanh), tmp_path / "model.onnx")
    assert (done.returncode, done.stderr) == (0, "")


def test_without_tensorflow_the_message_says_what_to_install(tf, frozen, tmp_path):
    done = convert_in_a_new_process(frozen(tf.tanh), tmp_path / "model.onnx", "sys.modules['tensorflow'] = None")
    assert done.returncode == 3 and "modelport[tensorflow]" in done.stderr and "--no-verify" in done.stderr
    assert not (tmp_path / "model.onnx").exists()


def test_a_tensorflow_that_fails_to_import_is_no_fault_of_ours(tf, frozen, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise AttributeError('NumPy is too new')")
    done = convert_in_a_new_process(frozen(tf.tanh), tmp_path / "model.onnx", f"sys.path.insert(0, {str(tmp_path)!r})")
    assert done.returncode == 3 and "NumPy is too new" in done.stderr and "modelport[tensorflow]" in done.stderr
