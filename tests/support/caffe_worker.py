"""Runs nets in real Caffe or in OpenCV 4:  python caffe_worker.py caffe|opencv

Each line of input is a folder with net.prototxt, net.caffemodel and feeds.npz. The blobs that its outputs.txt names go
to results.npz. Each net runs in a process of its own, since Caffe aborts on one that it does not take.
"""

import os
import sys
from pathlib import Path

import numpy as np


def in_caffe(folder, feeds, outputs):
    net = caffe.Net(str(folder / "net.prototxt"), caffe.TEST, weights=str(folder / "net.caffemodel"))
    for name, value in feeds.items():
        net.blobs[name].reshape(*value.shape)
        net.blobs[name].data[...] = value
    net.forward()
    return {name: net.blobs[name].data for name in outputs}


def in_opencv(folder, feeds, outputs):
    net = cv2.dnn.readNetFromCaffe(str(folder / "net.prototxt"), str(folder / "net.caffemodel"))
    for name, value in feeds.items():
        net.setInput(value, name)
    return {name: net.forward(name) for name in outputs}


if sys.argv[1] == "caffe":
    os.environ["GLOG_minloglevel"] = "3"  # noqa: SIM112
    import caffe
else:
    import cv2

for line in sys.stdin:
    folder = Path(line.rstrip("\n"))
    if not os.fork():
        run = in_caffe if sys.argv[1] == "caffe" else in_opencv
        results = run(folder, dict(np.load(folder / "feeds.npz")), (folder / "outputs.txt").read_text().split())
        np.savez(folder / "results.npz", **results)
        os._exit(0)
    print("failed" if os.wait()[1] else "done", flush=True)
