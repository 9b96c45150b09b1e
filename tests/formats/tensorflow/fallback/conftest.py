import pytest

from modelport.formats.tensorflow.importing import import_tensorflow, is_installed
from tests.support.fallback import run_worker_here

collect_ignore_glob = [] if is_installed() else ["test_*.py"]


@pytest.fixture(scope="session")
def tf():
    return import_tensorflow()


@pytest.fixture
def quick_worker(tf, monkeypatch):
    run_worker_here(monkeypatch)


@pytest.fixture
def frozen(tf, tmp_path):
    """Saves the graph that `build(x)` makes, with TensorFlow 1's loops and branches. Its result is named y."""

    def saved(build, shape=(None, 3)):
        tf.compat.v1.disable_control_flow_v2()
        try:
            with tf.Graph().as_default() as graph:
                tf.identity(build(tf.compat.v1.placeholder(tf.float32, shape, "x")), "y")
        finally:
            tf.compat.v1.enable_control_flow_v2()
        (path := tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
        return path

    return saved


@pytest.fixture
def checkpoint(tf, tmp_path):
    """y = x * w, with w = [1, 2, 3]. `edit` may change the meta graph before it is saved."""

    def saved(edit=lambda meta: None):
        v1 = tf.compat.v1
        with tf.Graph().as_default(), v1.Session() as session:
            tf.multiply(v1.placeholder(tf.float32, (None, 3), "x"), v1.Variable([1.0, 2, 3], name="w"), "y")
            session.run(v1.global_variables_initializer())
            saver = v1.train.Saver()
            saver.save(session, str(tmp_path / "model"))
            meta = saver.export_meta_graph()
        edit(meta)
        (path := tmp_path / "model.meta").write_bytes(meta.SerializeToString())
        return path

    return saved
