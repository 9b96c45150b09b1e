import pytest

import modelport
from tests.support.running import saved


@pytest.fixture
def shrink(tmp_path):
    """Converts a graph of one input `x`. Returns the exact file, the result and the report."""

    def convert(function, shape, **options):
        source, result = saved(tmp_path / "source.onnx", function, x=shape), tmp_path / "result.onnx"
        return source, result, modelport.convert(source, result, **options)

    return convert
