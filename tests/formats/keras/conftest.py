import numpy as np
import pytest

import modelport
from modelport.formats.tensorflow.importing import import_tensorflow, is_installed
from tests.support.graphs import assert_close, run_onnx

collect_ignore_glob = [] if is_installed() else ["test_*.py"]


@pytest.fixture(scope="session")
def keras2():
    import_tensorflow()
    return pytest.importorskip("tf_keras")


@pytest.fixture(scope="session")
def keras3():
    import_tensorflow()
    return pytest.importorskip("keras")


@pytest.fixture(params=["keras2", "keras3"])
def keras(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def save(tmp_path):
    """Saves a model with random weights: Keras starts biases at zero, which would hide a mistake."""

    def saved(model, name=None):
        random = np.random.default_rng(0)
        model.set_weights([random.normal(0, 0.4, weight.shape).astype(weight.dtype) for weight in model.get_weights()])
        path = tmp_path / (name or ("model.h5" if type(model).__module__.startswith("tf_keras") else "model.keras"))
        model.save(path)
        return path

    return saved


@pytest.fixture
def check(save, tmp_path):
    """Converts a model natively, and holds it to what Keras itself computes on each list of inputs."""

    def checked(model, *examples, name=None, **options):
        target = tmp_path / "model.onnx"
        report = modelport.convert(save(model, name), target, **{"engine": "native", "verify": False, **options})
        for inputs in examples:
            wanted = model(inputs if len(inputs) > 1 else inputs[0], training=False)
            wanted = wanted if isinstance(wanted, list | tuple) else [wanted]
            actual = run_onnx(target, {tensor.name: x for tensor, x in zip(report.inputs, inputs, strict=True)})
            assert_close(actual, {one.name: y.numpy() for one, y in zip(report.outputs, wanted, strict=True)}, 3e-5)
        return report, modelport.load(target).op_counts()

    return checked
