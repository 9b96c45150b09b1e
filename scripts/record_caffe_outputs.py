"""Records what real Caffe, and OpenCV 4 for the forks' layers, compute for tests/formats/caffe/cases.py.

python -m scripts.record_caffe_outputs PYTHON_WITH_CAFFE PYTHON_WITH_OPENCV_4
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import modelport
from modelport.core.options import ReadOptions
from modelport.formats.access import read_graph
from modelport.formats.registry import identify
from tests.formats.caffe.cases import BVLC, FEEDS, OPENCV, RECORD
from tests.support.caffe import random_blobs, real_framework, write_net


def record(run, folder, text):
    files = write_net(folder, text, {})
    blobs = {} if "blobs {" in text else random_blobs(files[0])
    write_net(folder, text, blobs)
    report, random = modelport.inspect(files), np.random.default_rng(1)
    sizes = read_graph(identify(files), ReadOptions()).declared_sizes
    feeds = {}
    for tensor in report.inputs:
        shape = [sizes.get("batch") if size == -1 else size for size in tensor.shape]
        feeds[tensor.name] = np.float32(FEEDS.get(tensor.name) or random.normal(0, 2, shape))
    results = run(files, feeds, [tensor.name for tensor in report.outputs])
    if results is None:
        raise SystemExit(f"the framework does not run {folder.name}")
    groups = {"blob": blobs, "in": feeds, "out": results}
    return {
        f"{folder.name}/{group}/{name}": array for group, arrays in groups.items() for name, array in arrays.items()
    }


if __name__ == "__main__":
    recorded = {}
    for python, framework, cases in zip(sys.argv[1:], ("caffe", "opencv"), (BVLC, OPENCV), strict=True):
        with tempfile.TemporaryDirectory() as scratch, real_framework(python, framework) as run:
            for case, text in cases.items():
                recorded |= record(run, Path(scratch, case), text)
    np.savez_compressed(RECORD, **recorded)
