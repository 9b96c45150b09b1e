"""Runs in the interpreter of OpenCV 4 or of Rockchip's compiler. Each line on stdin names a folder with a net to run.

It stores the outputs in the order in which the tool gives them, and answers with an empty line or with the error.
"""

import os
import sys

import numpy as np


def opencv(feeds):
    import cv2

    net = cv2.dnn.readNetFromCaffe("net.prototxt", "net.caffemodel")
    for name, value in feeds.items():
        net.setInput(value, name)
    names = [name for name in net.getUnconnectedOutLayersNames() if net.getLayer(name).type != "Silence"]
    return net.forward(names)


def rknn(feeds):
    from rknn.api import RKNN

    compiler = RKNN(verbose=False)
    compiler.config(target_platform="rk3588")
    assert not compiler.load_caffe(model="net.prototxt", blobs="net.caffemodel")
    assert not compiler.build(do_quantization=False)
    assert not compiler.init_runtime()
    return compiler.inference(list(feeds.values()), data_format=["nchw"] * len(feeds))


answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # the tools print as they go
for line in sys.stdin:
    os.chdir(line.strip())
    try:
        np.savez("outputs.npz", *{"opencv": opencv, "rknn": rknn}[sys.argv[1]](dict(np.load("inputs.npz"))))
        print(file=answers, flush=True)
    except Exception as error:
        print(repr(error), file=answers, flush=True)
