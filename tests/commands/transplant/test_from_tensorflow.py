"""TensorFlow computes the expected values."""

import numpy as np
import pytest

from modelport import InputError, MismatchError, convert, load_weights, transplant, verify
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.prototxts import batch_norm, chain, conv, dense, scale

tf = pytest.importorskip("tensorflow")
v1 = tf.compat.v1

X = noise(1, 5, 6, 3)
LAYERS = [
    conv("net/a/Conv2D", 3, 3, "bias_term: false"),
    batch_norm("net/a/BatchNorm/FusedBatchNorm"),
    scale("shift"),
    ("relu", "ReLU", ""),
    conv("net/b", 6, 2, "group: 3"),
    dense("net/fc/MatMul", 36),
]


def embedder(folder, flatten_order=(0, 1, 2, 3)):
    """Its kernel and its dense matrix are square, so that a missed transposition keeps their shapes."""

    def variable(name, *shape, positive=False):
        values = noise(*shape, seed=len(name)) / 4
        return v1.get_variable(name, initializer=np.abs(values) + 0.1 if positive else values)

    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 5, 6, 3), "input")
        with v1.variable_scope("net/a"):
            h = tf.nn.conv2d(x, variable("weights", 3, 3, 3, 3), 1, "VALID")
            with v1.variable_scope("BatchNorm"):
                statistics = (
                    variable("beta", 3),
                    variable("moving_mean", 3),
                    variable("moving_variance", 3, positive=True),
                )
                h = v1.nn.fused_batch_norm(
                    h, tf.constant([1.0] * 3, name="ones"), *statistics, epsilon=1e-3, is_training=False
                )[0]
        with v1.variable_scope("net/b"):
            h = tf.nn.depthwise_conv2d(tf.nn.relu(h), variable("weights", 2, 2, 3, 2), [1] * 4, "VALID")
            h = tf.nn.bias_add(h, variable("biases", 6))
        with v1.variable_scope("net/fc"):
            flat = tf.reshape(tf.transpose(h, flatten_order), (-1, 36))
            y = tf.add(flat @ variable("weights", 36, 36), variable("biases", 36), name="y")
        frozen_from = session.graph.as_graph_def()
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "bare"), write_meta_graph=False)
        v1.train.Saver().save(session, str(folder / "model"))
        frozen = v1.graph_util.convert_variables_to_constants(session, frozen_from, [y.op.name])
        (folder / "frozen.pb").write_bytes(frozen.SerializeToString())
        np.savez(folder / "record.npz", **{"in/x": X.transpose(0, 3, 1, 2), "out/y": session.run(y, {x: X})})
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return embedder(tmp_path_factory.mktemp("embedder"))


def assert_reproduces(path, model):
    record = np.load(model / "record.npz")
    assert_close(run_onnx(path, {"x": record["in/x"]})["y"], record["out/y"])


@pytest.mark.parametrize("name", ["frozen.pb", "model.meta", "model"])
def test_a_graph_tells_roles_and_holds_back_its_other_constants(model, name):
    weights = load_weights(model / name)
    assert {name: (one.role, one.layout, one.layer) for name, one in weights.items() if one.role != "training"} == {
        "net/a/weights": ("conv", "HWIO", "net/a/Conv2D"),
        "net/a/BatchNorm/ones": ("gamma", None, "net/a/BatchNorm/FusedBatchNormV3"),
        "net/a/BatchNorm/beta": ("beta", None, "net/a/BatchNorm/FusedBatchNormV3"),
        "net/a/BatchNorm/moving_mean": ("mean", None, "net/a/BatchNorm/FusedBatchNormV3"),
        "net/a/BatchNorm/moving_variance": ("variance", None, "net/a/BatchNorm/FusedBatchNormV3"),
        "net/b/weights": ("depthwise", "HWCM", "net/b/depthwise"),
        "net/b/biases": ("bias", None, "net/b/depthwise"),
        "net/fc/weights": ("dense", "IO", "net/fc/matmul"),
        "net/fc/biases": ("bias", None, "net/fc/matmul"),
    }


def test_export_in_the_layouts_of_caffe(model, tmp_path):
    convert(model / "frozen.pb", tmp_path / "w.npz", layout="caffe", outputs="net/b/BiasAdd")
    stored, moved = v1.train.load_checkpoint(str(model / "bare")), np.load(tmp_path / "w.npz")
    assert "net/fc/weights" not in moved
    np.testing.assert_array_equal(moved["net/a/weights"], stored.get_tensor("net/a/weights").transpose(3, 2, 0, 1))
    np.testing.assert_array_equal(moved["net/b/weights"][5, 0], stored.get_tensor("net/b/weights")[:, :, 2, 1])


@pytest.mark.parametrize(
    ("name", "options"), [("frozen.pb", {}), ("model", {"outputs": "net/fc/y"}), ("bare", {"verify": False})]
)
def test_every_transposer(model, tmp_path, name, options):
    report = transplant(
        model / name, chain(tmp_path / "net.prototxt", (1, 3, 5, 6), *LAYERS), tmp_path / "out.onnx", **options
    )
    assert_reproduces(tmp_path / "out.onnx", model)
    assert report.facts["changes"]["features from HWC to CHW"] == 1
    assert (report.parity is not None and report.parity.passed) == (name != "bare")


def test_the_graph_tells_a_flatten_order_that_is_not_the_usual_one(tmp_path):
    model = embedder(tmp_path, (0, 2, 1, 3))
    net = chain(tmp_path / "net.prototxt", (1, 3, 5, 6), *LAYERS)
    transplant(model / "frozen.pb", net, tmp_path / "out.onnx", verify=False)
    assert_reproduces(tmp_path / "out.onnx", model)

    with pytest.raises(MismatchError):
        transplant(model / "bare", net, tmp_path / "bare.onnx", expect=model / "record.npz")
    assert not (tmp_path / "bare.onnx").exists()
    told = {"layout": {"net/fc": "(WHC)O"}}
    assert transplant(model / "bare", net, tmp_path / "bare.onnx", expect=model / "record.npz", map=told).parity.passed


def test_beta_needs_a_scale_layer(model, tmp_path):
    net = chain(tmp_path / "net.prototxt", (1, 3, 5, 6), *(layer for layer in LAYERS if layer[1] != "Scale"))
    with pytest.raises(InputError, match=r"Add a Scale layer.*\n  net/a/BatchNorm/FusedBatchNorm: beta is \S+/beta$"):
        transplant(model / "frozen.pb", net, tmp_path / "out.caffemodel")


def test_parity_names_the_layer_that_departs(model, tmp_path):
    leaky = [
        ("relu", "ReLU", "relu_param { negative_slope: 0.1 }") if layer[0] == "relu" else layer for layer in LAYERS
    ]
    with pytest.raises(MismatchError) as raised:
        transplant(
            model / "frozen.pb", chain(tmp_path / "net.prototxt", (1, 3, 5, 6), *leaky), tmp_path / "out.caffemodel"
        )
    assert raised.value.report.parity.fault.target.name == "relu"
    assert [path.name for path in tmp_path.iterdir()] == ["net.prototxt"]


def test_real_caffe_loads_the_result(model, tmp_path, caffe_python):
    net = chain(tmp_path / "net.prototxt", (1, 3, 5, 6), *LAYERS)
    transplant(model / "frozen.pb", net, tmp_path / "out.caffemodel", verify=False)
    files = [tmp_path / "out.prototxt", tmp_path / "out.caffemodel"]
    assert verify(files, expect=model / "record.npz", reference_python=caffe_python)


def frozen(folder, build):
    """A graph from X to what `build` makes of it, and the record of that with channels first."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, X.shape, "input")
        y = session.run(build(x), {x: X})
    (folder / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    np.savez(folder / "record.npz", **{"in/x": X.transpose(0, 3, 1, 2), "out/y": y.transpose(0, 3, 1, 2)})
    return folder / "frozen.pb"


def statistics():
    return [tf.constant(abs(noise(3, seed=len(name))), name=f"bn/{name}") for name in ("beta", "moving_mean", "var")]


def normalized(x, gamma):
    return v1.nn.fused_batch_norm(x, gamma, *statistics(), epsilon=1e-3, is_training=False, name="bn")[0]


def pointwise(x, outputs, name):
    return tf.nn.conv2d(x, tf.constant(noise(1, 1, x.shape[-1], outputs), name=f"{name}/w"), 1, "VALID", name=name)


def assert_transplants(folder, build, *layers):
    net = chain(folder / "net.prototxt", (1, 3, 5, 6), *layers)
    transplant(frozen(folder, build), net, folder / "out.onnx", verify=False)
    record = np.load(folder / "record.npz")
    actual = run_onnx(folder / "out.onnx", {"x": record["in/x"]})["y"]
    assert_close(actual.reshape(record["out/y"].shape), record["out/y"])


@pytest.mark.parametrize("gamma", [lambda: tf.fill([3], 2.5), lambda: tf.raw_ops.OnesLike(x=tf.zeros(3))])
def test_a_gamma_that_is_filled_with_one_number(tmp_path, gamma):
    assert_transplants(tmp_path, lambda x: normalized(x, gamma()), batch_norm("bn"), scale("shift"))


def test_a_computed_gamma_is_not_taken_for_one(tmp_path):
    with pytest.raises(InputError, match=r"shift/0: gamma \[3\] \(the source's graph computes it\)"):
        assert_transplants(tmp_path, lambda x: normalized(x, tf.fill([3], 2.0) * 2), batch_norm("bn"), scale("shift"))


def test_a_gamma_that_tensorflow_does_not_apply(tmp_path):
    with tf.Graph().as_default() as graph:
        (beta, mean, variance), gamma = statistics(), tf.constant(noise(3), name="bn/gamma")
        operands = [v1.placeholder(tf.float32, X.shape), mean, variance, beta, gamma]
    old = graph.as_graph_def()  # today's TensorFlow no longer makes this op
    node = old.node.add(name="bn", op="BatchNormWithGlobalNormalization", input=[one.op.name for one in operands])
    node.attr["scale_after_normalization"].b = False
    (tmp_path / "old.pb").write_bytes(old.SerializeToString())
    net = chain(tmp_path / "net.prototxt", (1, 3, 5, 6), batch_norm("bn"), scale("shift"))
    transplant(tmp_path / "old.pb", net, tmp_path / "out.caffemodel", verify=False)
    assert load_weights(tmp_path / "out.caffemodel")["shift/0"].numpy().tolist() == [1, 1, 1]


def reshape(*dims):
    return "reshape", "Reshape", f"reshape_param {{ shape {{ {' '.join(f'dim: {size}' for size in dims)} }} }}"


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3)])
@pytest.mark.parametrize(
    "head", [[reshape(0, -1, 1, 1), conv("fc", 4, 1, "bias_term: false")], [dense("fc", 4, "bias_term: false")]]
)
def test_a_flatten_into_a_pointwise_convolution(tmp_path, order, head):
    def build(x):
        return pointwise(tf.reshape(tf.transpose(pointwise(x, 2, "stem"), order), (1, 1, 1, 60)), 4, "fc")

    assert_transplants(tmp_path, build, conv("stem", 2, 1, "bias_term: false"), *head)


def test_a_pointwise_convolution_into_a_feature_map(tmp_path):
    def build(x):
        seeds = pointwise(tf.reduce_max(x, (1, 2), keepdims=True), 12, "fc")
        return pointwise(tf.reshape(seeds, (1, 2, 3, 2)), 2, "last")

    pool = ("pool", "Pooling", "pooling_param { global_pooling: true }")
    fc, last = conv("fc", 12, 1, "bias_term: false"), conv("last", 2, 1, "bias_term: false")
    assert_transplants(tmp_path, build, pool, fc, reshape(0, 2, 2, 3), last)
