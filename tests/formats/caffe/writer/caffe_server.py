"""Runs in BVLC Caffe's interpreter. Each line on stdin names a folder with a net and its inputs, to run."""

import os
import sys
from pathlib import Path

os.environ["GLOG_minloglevel"] = "2"  # noqa: SIM112
import caffe
import numpy as np

for line in sys.stdin:
    folder = Path(line.strip())
    net = caffe.Net(str(folder / "net.prototxt"), caffe.TEST, weights=str(folder / "net.caffemodel"))
    feeds = np.load(folder / "inputs.npz")
    assert set(net.inputs) == set(feeds)
    for _ in range(2):  # a layer that wrote over an input or a constant would show in the second pass
        for name in feeds:
            net.blobs[name].data[...] = feeds[name]
        net.forward()
    np.savez(folder / "blobs.npz", **{name: blob.data for name, blob in net.blobs.items()})
    print("done", flush=True)
