"""Small models for tests that need any model at all."""

from pathlib import Path

import onnx

from .graphs import noise


def save_convnet(path, flipped=False):
    """With `flipped`, the second kernel is mirrored, as a careless converter would leave it."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        net (float[N,3,8,9] image) => (float[N,5,4,5] features) {
            first = Conv(image, w1, b1)
            active = Relu(first)
            features = Conv(active, w2)
        }""")
    second = noise(5, 4, 3, 3)
    weights = {"w1": noise(4, 3, 3, 3), "b1": noise(4), "w2": second[..., ::-1] if flipped else second}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, path)
    return path


EXAMPLES = Path(__file__).parents[2] / "scripts/examples/models"
CAFFE = [EXAMPLES / "shapes.prototxt", EXAMPLES / "shapes.caffemodel"]
FROZEN = EXAMPLES / "shapes.pb"
