import numpy as np
import pytest

import modelport
from tests.support.graphs import assert_close, run_onnx


@pytest.fixture
def check(tmp_path):
    """Converts a graph, and compares it with LiteRT. A quantized result may be `steps` off."""
    from tests.support.tflite import interpret

    def compare(graph, steps=0, tolerance=1e-5, **settings):
        path, target = graph.save(tmp_path / "model.tflite"), tmp_path / "model.onnx"
        expected = interpret(path, graph.feeds, **settings)
        modelport.convert(path, target, engine="native", verify=False)
        actual = run_onnx(target, graph.feeds)
        assert {name: y.dtype for name, y in actual.items()} == {name: y.dtype for name, y in expected.items()}
        for name, wanted in expected.items():
            if wanted.dtype.kind == "f":
                assert_close(actual[name], wanted, tolerance)
            else:
                np.testing.assert_allclose(
                    actual[name].astype(int), wanted.astype(int), rtol=0, atol=steps, strict=True
                )
        return target

    return compare
