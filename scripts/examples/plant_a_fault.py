"""Writes flipped.onnx: the example net with one kernel mirrored, as a careless converter would leave it.

Run it in the folder of the example models.
"""

import onnx

import modelport

modelport.convert(["shapes.prototxt", "shapes.caffemodel"], "flipped.onnx")
model = onnx.load("flipped.onnx")
kernel = next(tensor for tensor in model.graph.initializer if tensor.name == "conv2/0")
kernel.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(kernel)[..., ::-1, ::-1], kernel.name))
onnx.save(model, "flipped.onnx")
