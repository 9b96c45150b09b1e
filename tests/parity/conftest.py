from itertools import count

import numpy as np
import onnx
import pytest


@pytest.fixture
def model(tmp_path):
    """Saves an ONNX model given as text, with the keywords as its weights. A node is named after its result."""
    numbers = count()

    def save(signature, body, opset=18, **weights):
        proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> net {signature} {{ {body} }}')
        for name, value in weights.items():
            array = np.asarray(value)
            array = array.astype(np.float32) if array.dtype == float else array
            proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        for node in proto.graph.node:
            node.name = node.name or node.output[0]
        path = tmp_path / f"model{next(numbers)}.onnx"
        onnx.save(proto, path)
        return path

    return save
