"""Random convolutions and poolings: the converted graph, the interpreter and real Caffe2 agree."""

import numpy as np
import pytest

from tests.formats.caffe2.nets import Net, converted, noise, runner
from tests.support.graphs import assert_close

FEEDS = {"NCHW": noise(2, 2, 9, 10), "NHWC": noise(2, 11, 8, 2)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """One net holds them all side by side, so that Caffe2 starts only once."""
    random, net = np.random.default_rng(0), Net()
    for index in range(240):
        kind = str(random.choice(["Conv", "ConvTranspose", "MaxPool", "AveragePool"]))
        order, kernel = str(random.choice(list(FEEDS))), random.integers(1, 5, 2)
        legacy = int(random.integers(4 if "Pool" in kind else 3))
        strides = random.integers(1, kernel + 1)
        arguments = {"kernels": kernel.tolist(), "strides": strides.tolist(), "order": order, "legacy_pad": legacy}
        if legacy in (0, 3):
            arguments["pads"] = random.integers(0, [*kernel, *kernel]).tolist()
        if kind == "AveragePool":
            arguments["count_include_pad"] = int(random.integers(2))
        elif kind == "ConvTranspose":
            arguments["adjs"] = random.integers(0, strides).tolist()
        elif kind == "Conv" and legacy != 2:
            arguments["dilations"] = random.integers(1, 3, 2).tolist()
        if "Conv" in kind:
            net.given(**{f"w{index}": noise(2, 2, *kernel) if order == "NCHW" else noise(2, *kernel, 2)})
        net.add(kind, f"{order} w{index}" if "Conv" in kind else order, f"y{index}", **arguments)
        net.outputs.append(f"y{index}")
    paths = net.save(tmp_path_factory.mktemp("windows"))
    return paths, runner(paths).run(FEEDS, net.outputs)


@pytest.mark.parametrize("inputs", ["NCHW[2,2,9,10],NHWC[2,11,8,2]", "NCHW[-1,2,-1,-1],NHWC[-1,-1,-1,2]"])
def test_converted(model, inputs):
    paths, interpreted = model
    assert_close(converted(paths, FEEDS, inputs=inputs), interpreted)


def test_real(model, caffe2_python):
    paths, interpreted = model
    assert_close(interpreted, runner(paths, reference_python=caffe2_python).run(FEEDS, list(interpreted)))
