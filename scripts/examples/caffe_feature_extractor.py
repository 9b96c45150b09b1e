"""Cuts the classifier off a Caffe net, and lets the result take RGB pictures where the net was trained on BGR.

python caffe_feature_extractor.py models/shapes.prototxt models/shapes.caffemodel pool2 features.onnx
"""

import sys

import modelport

prototxt, caffemodel, blob, output = sys.argv[1:]
print(modelport.convert([prototxt, caffemodel], output, outputs=blob, swap_rb=True))
