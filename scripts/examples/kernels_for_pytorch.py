"""Pulls the convolution kernels out of any model, in PyTorch's layout.

python kernels_for_pytorch.py models/shapes.pb kernels.npz
"""

import sys

import numpy as np

import modelport

*source, output = sys.argv[1:]
weights = modelport.load_weights(source)
kernels = {name: weight.to_layout("OIHW").numpy() for name, weight in weights.items() if weight.role == "conv"}
np.savez(output, **kernels)
for name, kernel in kernels.items():
    print(name, list(kernel.shape))
