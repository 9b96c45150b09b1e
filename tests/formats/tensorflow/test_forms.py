"""Frozen graphs, checkpoints and SavedModels."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import modelport
from modelport.core.errors import InputError, UnsupportedError
from tests.support.graphs import noise, run_onnx
from tests.support.tensorflow import assert_same, check, load, run_tensorflow, save, session, trace, v1

X, KERNEL, TABLE = noise(2, 5), noise(5, 3), noise(7, 3)


def converted(source, feeds, **options):
    return run_onnx(modelport.load(source, engine="native", **options), feeds)


@pytest.mark.parametrize(
    "spelling", [str, lambda text: "\ufeff# né\r\n" + text.replace("\n", "\r\n").replace("  ", "\t")]
)
def test_a_text_graph(tmp_path, spelling):
    graph, _ = trace(lambda x: tf.function(lambda x: x @ KERNEL)(x), [X])
    (tmp_path / "graph.pbtxt").write_bytes(spelling(str(graph.as_graph_def())).encode())
    assert_same(converted(tmp_path / "graph.pbtxt", {"x0": X}), run_tensorflow(graph, {"x0": X}, ["y0"]))


@pytest.mark.parametrize("kind", ["float16", "float32", "float64", "int8", "uint16", "int64", "uint64", "bool"])
def test_a_short_list_of_values_repeats_its_last(kind):
    check(lambda x: [x, *(v1.constant(np.array(v, kind).tolist(), kind, (2, 3)) for v in ([0, 1], 1, 0))], X)


def test_bfloat16_weights():
    check(lambda x: x * tf.cast(tf.constant([1.5], tf.bfloat16, [5]), tf.float32), X)


def write_checkpoint(folder, resource=False, version=2, parts=1, sharded=False, var_list=None):
    """A trained model, and what it computes. The variables no longer have their initial values."""
    with tf.Graph().as_default() as graph, v1.variable_scope("net", use_resource=resource):
        x, labels = v1.placeholder(tf.float32, [None, 5], "x"), v1.placeholder(tf.float32, [None, 3], "labels")
        partitioner = v1.fixed_size_partitioner(parts) if parts > 1 else None
        kernel = v1.get_variable("kernel", [5, 3], partitioner=partitioner)
        logits = tf.add(x @ kernel, v1.get_variable("bias", [3]), "logits")
        loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, logits))
        step = v1.train.AdamOptimizer(0.5).minimize(loss)
        v1.summary.histogram("logits", logits)
        saver = v1.train.Saver(var_list and var_list(kernel), write_version=version, sharded=sharded)
        with session(graph) as running:
            running.run(v1.global_variables_initializer())
            running.run(step, {x: X, labels: np.eye(3)[:2]})
            saver.save(running, str(folder / "model.ckpt"))
            return {"net/logits": running.run(logits, {x: X})}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"resource": True},
        {"version": 1},
        {"version": 1, "sharded": True},
        {"parts": 2},
        {"parts": 2, "resource": True},
    ],
    ids=str,
)
def test_a_training_checkpoint(tmp_path, settings):
    wanted = write_checkpoint(tmp_path, **settings)
    assert_same(converted(tmp_path / "model.ckpt.meta", {"net/x": X}), wanted)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    return folder, write_checkpoint(folder)


@pytest.mark.parametrize("names", ["model.ckpt", "model.ckpt.index", "model.ckpt.data-00000-of-00001 model.ckpt.meta"])
def test_any_of_its_files_names_a_checkpoint(checkpoint, names):
    folder, wanted = checkpoint
    assert_same(converted([folder / name for name in names.split()], {"net/x": X}), wanted)


def test_a_meta_graph_finds_the_checkpoint_that_adds_a_step_to_its_name(checkpoint, tmp_path):
    folder, wanted = checkpoint
    for path in folder.glob("model.*"):
        shutil.copy(path, tmp_path / path.name.replace(".ckpt.meta", ".meta").replace(".ckpt", ".ckpt-275"))
    assert_same(converted(tmp_path / "model.meta", {"net/x": X}), wanted)


def test_a_meta_graph_alone_can_be_inspected_but_not_converted(checkpoint, tmp_path):
    meta = shutil.copy(checkpoint[0] / "model.ckpt.meta", tmp_path)
    assert [tensor.name for tensor in modelport.inspect(meta).outputs] == ["net/logits"]
    with pytest.raises(InputError, match="no weights are given for 'net/kernel', 'net/bias'"):
        modelport.load(meta)


def test_a_checkpoint_without_its_graph(checkpoint, tmp_path):
    for path in checkpoint[0].glob("model.ckpt.[id]*"):
        shutil.copy(path, tmp_path)
    with pytest.raises(InputError, match=r"holds weights but no graph, and there is no .*model\.ckpt\.meta"):
        modelport.load(tmp_path / "model.ckpt")


def test_variables_go_by_the_keys_that_the_saver_gave_them(tmp_path):
    def swapped(kernel):
        return {"net/bias": kernel, "net/kernel": v1.global_variables("net/bias")[0]}

    wanted = write_checkpoint(tmp_path, var_list=swapped)
    assert_same(converted(tmp_path / "model.ckpt", {"net/x": X}), wanted)


def test_the_checkpoint_of_another_graph_is_refused(checkpoint, tmp_path):
    write_checkpoint(tmp_path, var_list=lambda kernel: {"net/bias": kernel})
    with pytest.raises(InputError, match=r"'net/bias' is float32\[3\], but the checkpoint holds float32\[5, 3\]"):
        modelport.load([checkpoint[0] / "model.ckpt.meta", tmp_path / "model.ckpt"])


def test_a_graph_that_is_not_frozen():
    with pytest.raises(InputError, match="not frozen: it holds no value for 'kernel'"):
        load(trace(lambda x: x @ v1.Variable(KERNEL, name="kernel"), [X])[0])


class Module(tf.Module):
    """Its variables share one name, so only their place in the object graph tells them apart."""

    def __init__(self):
        self.kernel, self.table = tf.Variable(KERNEL, name="w"), tf.Variable(TABLE, name="w")
        self.captured = tf.constant(noise(3))

    @tf.function
    def dense(self, x):
        return x @ self.kernel + self.captured

    @tf.function(input_signature=[tf.TensorSpec([None, 5]), tf.TensorSpec([None], tf.int32), tf.TensorSpec([])])
    def serve(self, x, ids, unused):
        rows = self.table.sparse_read(ids) + self.table.gather_nd(ids[:, None])
        top = tf.math.top_k(self.dense(x) + self.dense(-2 * x) + rows, 2)
        return {"x": top.values, "best": top.indices, "size": tf.raw_ops.VariableShape(input=self.table.handle)}

    @tf.function(input_signature=[tf.TensorSpec([None, 5])])
    def other(self, x):
        return {"twice": 2 * self.dense(x)}


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("saved_model"), Module()
    tf.saved_model.save(module, str(folder), {"other": module.other, "serving_default": module.serve})
    return folder, module


def as_arrays(results):
    return {name: tensor.numpy() for name, tensor in results.items()}


def test_a_saved_model_goes_by_its_signature(saved_model):
    folder, module = saved_model
    feeds = {"x": X, "ids": np.array([6, 1], np.int32)}
    wanted = as_arrays(module.serve(**feeds, unused=0.0))
    assert_same(converted(folder, feeds, outputs="best,size"), {name: wanted[name] for name in ("best", "size")})
    assert_same(converted(folder / "saved_model.pb", {"x": X}, signature="other"), as_arrays(module.other(X)))


def test_an_output_may_have_the_key_of_an_input(saved_model):
    folder, module = saved_model
    feeds = {"x": X, "ids": np.array([6, 1], np.int32)}
    actual = converted(folder, feeds)
    assert_same({"x": actual.pop("x_1"), **actual}, as_arrays(module.serve(**feeds, unused=0.0)))


def test_a_tensor_inside_a_function_can_be_named(saved_model):
    with pytest.raises(InputError, match="Did you mean") as refusal:
        modelport.load(saved_model[0], signature="other", outputs="matmul")
    name = str(refusal.value).split("'")[-2]
    assert_same(converted(saved_model[0], {"x": X}, signature="other", outputs=name), {name: X @ KERNEL})


def test_a_saved_model_as_text(saved_model, tmp_path):
    folder = shutil.copytree(saved_model[0], tmp_path / "model")
    binary = folder / "saved_model.pb"
    (folder / "saved_model.pbtxt").write_text(str(saved_model_pb2.SavedModel.FromString(binary.read_bytes())))
    binary.unlink()
    assert_same(converted(folder, {"x": X}, signature="other"), as_arrays(saved_model[1].other(X)))


def test_the_signatures_are_listed(saved_model, tmp_path):
    with pytest.raises(InputError, match=r"no signature 'serve'\. There are: 'other', 'serving_default'"):
        modelport.load(saved_model[0], signature="serve")
    module = saved_model[1]
    tf.saved_model.save(module, str(tmp_path), {"a": module.other, "b": module.serve})
    with pytest.raises(UnsupportedError, match=r"signatures 'a', 'b'. Pick one:\n  modelport convert .* --signature a"):
        modelport.load(tmp_path)


def test_a_saved_model_of_tensorflow_1(tmp_path):
    """Its only signature starts behind a parser, and its key `y` is also the name of another node."""
    with tf.Graph().as_default() as graph, session(graph) as running:
        records = v1.placeholder(tf.string, [None])
        x = tf.identity(tf.io.parse_example(records, {"x": tf.io.FixedLenFeature([5], tf.float32)})["x"])
        result = tf.identity(x @ v1.Variable(KERNEL), "y") + 1
        running.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(running, ["train"])
        signature = v1.saved_model.predict_signature_def({"features": x}, {"y": result})
        builder.add_meta_graph(["serve"], {"predict": signature}, strip_default_attrs=True)
        builder.save()
    assert_same(converted(tmp_path / "model", {"features": X}), {"y": X @ KERNEL + 1})
    assert_same(converted(tmp_path / "model", {"features": X}, outputs="y:0"), {"y": X @ KERNEL})


def test_reading_does_not_import_tensorflow(saved_model):
    script = "import modelport, sys; modelport.load(sys.argv[1]); print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, saved_model[0]], text=True) == "False\n"


def graph_def_of(function):
    return trace(function, [X])[0].as_graph_def()


def test_functions_that_call_themselves():
    graph_def = graph_def_of(tf.function(lambda x: tf.function(lambda x: x + 1)(x)))
    for function in graph_def.library.function:
        for node in function.node_def:
            if "f" in node.attr:
                node.attr["f"].func.name = function.signature.name
    with pytest.raises(InputError, match="functions call themselves"):
        load(graph_def)


def test_functions_that_expand_without_bound():
    graph_def = graph_def_of(lambda x: -x)
    for level in range(50):
        function = graph_def.library.function.add(signature={"name": f"F{level}"})
        for name in "ab":
            function.node_def.add(name=name, op=f"F{level - 1}")
    graph_def.node.add(name="call", op="F49")
    with pytest.raises(InputError, match="expand to more than"):
        load(graph_def)


@pytest.mark.parametrize(
    ("node", "complaint"),
    [
        ({"name": "Neg", "op": "Abs", "input": ["x0"]}, "several nodes are named 'Neg'"),
        ({"name": "y", "op": "Add", "input": ["x0", "gone"]}, "'y' reads 'gone', which nothing produces"),
        ({"name": "y", "op": "Add", "input": ["x0", "y"]}, "has a cycle"),
        ({"name": "y", "op": "Lgamma", "input": ["y:999999999"]}, "would have 1,000,000,000 results"),
        (
            {"name": "y", "op": "PartitionedCall", "attr": {"f": {"func": {"name": "gone"}}}},
            "calls the function 'gone'",
        ),
    ],
)
def test_a_graph_that_contradicts_itself(node, complaint):
    graph_def = graph_def_of(lambda x: -x)
    graph_def.node.add(**node)
    with pytest.raises(InputError, match=complaint):
        load(graph_def, outputs="y")


def test_a_file_that_is_cut_off_is_not_handed_to_the_fallback(tmp_path):
    path = save(graph_def_of(lambda x: x @ noise(5, 900)), tmp_path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"graph\.pb: not a readable TensorFlow graph"):
        modelport.load(path)


def test_a_keras_3_model_that_tensorflow_saved(tmp_path):
    """Its restore op fills copies of the variables."""
    import keras

    x = noise(2, 3)
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(3), keras.layers.Dense(3)])
    serve = tf.function(lambda x: {"y": model(x)}, input_signature=[tf.TensorSpec([None, 3], name="x")])
    tf.saved_model.save(model, str(tmp_path / "model"), serve)
    assert_same(run_onnx(modelport.load(tmp_path / "model"), {"x": x}), {"y": model(x).numpy()})
    assert modelport.convert(tmp_path / "model", tmp_path / "out.onnx").parity.passed
