"""On random nets the ONNX file, the interpreter and real Caffe agree, and what Caffe refuses we refuse."""

import numpy as np
import pytest
from hypothesis import assume, event, given, settings
from hypothesis import strategies as st

import modelport
from tests.formats.caffe.cases import one
from tests.support.caffe import converted, inputs, interpreted, real_framework, write_net
from tests.support.graphs import assert_close, noise


def fields(**choices):
    """The text of a block, with one of the choices for each field. None leaves the field out."""
    drawn = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in choices.items()})
    return drawn.map(lambda block: " ".join(f"{name}: {value}" for name, value in block.items() if value is not None))


WINDOW = {"kernel_h": [3, 1, 2], "kernel_w": [3, 2, 4], "stride": [2, None, 3], "pad": [None, 1]}
KERNEL = fields(num_output=[4, 2], group=[None, 2], dilation=[None, 2], bias_term=[None, "false"], **WINDOW)
AXES = [None, 0, 2, -1]
LAYERS = {
    "Pooling": fields(pool=["AVE", "MAX"], **WINDOW),
    "Convolution": KERNEL,
    "Deconvolution": KERNEL,
    "BatchNorm": fields(eps=[None, 0.1]),
    "Scale": fields(axis=AXES, num_axes=[None, 0, -1], bias_term=[None, "true"]),
    "Bias": fields(axis=AXES, num_axes=[None, -1]),
    "ReLU": fields(negative_slope=[None, 0.1]),
    "PReLU": fields(channel_shared=[None, "true"]),
    "ELU": fields(alpha=[None, 2]),
    "Power": fields(power=[None, 2], scale=[None, -0.5], shift=[None, 1]),
    "LRN": fields(local_size=[3, None], alpha=[0.1], k=[None, 2], norm_region=[None, "WITHIN_CHANNEL"]),
    "InnerProduct": fields(num_output=[4], axis=[None, -1], transpose=[None, "true"]),
    "Flatten": fields(axis=AXES),
    "Tile": fields(axis=AXES, tiles=[2]),
    "Reduction": fields(axis=[2, -1], operation=["ASUM", "SUMSQ"]),
    "Eltwise": fields(operation=[None, "PROD", "MAX"]),
    "Concat": fields(axis=AXES),
    "Crop": fields(axis=[None, -1], offset=[None, 1]),
}
IN_PLACE = ("BatchNorm", "Scale", "Bias", "ReLU", "PReLU", "ELU", "Power")


@st.composite
def nets(draw):
    """The text, the input's shape and the last blob."""
    shape = (2, 4, draw(st.integers(6, 13)), draw(st.integers(6, 13)))
    text, blobs = inputs(x=shape), ["x"]
    for index in range(draw(st.integers(1, 5))):
        kind = draw(st.sampled_from(["Pooling", "Convolution", *LAYERS]))
        block, bottoms = draw(LAYERS[kind]), blobs[-1]
        if kind in ("Eltwise", "Concat", "Crop"):
            bottoms = f"{draw(st.sampled_from(blobs[-2:]))} {bottoms}"
        if kind in IN_PLACE and index and draw(st.booleans()):
            text += one(kind, block, bottoms, bottoms).replace(f'name: "{bottoms}"', f'name: "l{index}"')
        else:
            blobs.append(f"b{index}")
            text += one(kind, block, bottoms, blobs[-1])
    return text, shape, blobs[-1]


def check_agreement(folder, net, in_caffe=None):
    text, shape, last = net
    try:
        files = write_net(folder, text)
    except modelport.UnsupportedError:  # Caffe's own result is undefined, or not what the prototxt says
        assume(False)
    except modelport.InputError:
        event("refused")
        assert in_caffe is None or in_caffe(write_net(folder, text, {}), {"x": noise(*shape)}, [last]) is None
        return
    opened = modelport.inspect(files).inputs[0].shape[0] == -1
    for x in [noise(*shape)] + [noise(3, *shape[1:])] * opened:
        wanted = interpreted(files, {"x": x}, [last])
        assume(np.abs(wanted[last]).max() < 1e30)
        assert_close(converted(files, {"x": x}, outputs=last), wanted, 1e-4)
        if in_caffe:
            assert_close(wanted, in_caffe(files, {"x": x}, [last]), 1e-4)


@settings(max_examples=100)
@given(nets())
def test_conversion_and_interpreter_agree(tmp_path_factory, net):
    check_agreement(tmp_path_factory.mktemp("net"), net)


@pytest.fixture(scope="module")
def in_caffe(caffe_python):
    with real_framework(caffe_python) as run:
        yield run


@settings(max_examples=120)
@given(nets())
def test_real_caffe_agrees_too(tmp_path_factory, in_caffe, net):
    check_agreement(tmp_path_factory.mktemp("net"), net, in_caffe)


@settings(max_examples=40)
@given(LAYERS["Pooling"], st.integers(4, 12), st.integers(4, 12))
def test_pooling_rounds_alike_at_any_size(tmp_path_factory, block, height, width):
    assume(not ("pad: 1" in block and "kernel_h: 1" in block))
    files = write_net(tmp_path_factory.mktemp("net"), inputs(x=(1, 2, 9, 9)) + one("Pooling", block), {})
    feeds = {"x": noise(1, 2, height, width)}
    try:
        actual = converted(files, feeds, inputs="x[1,2,-1,-1]")
    except modelport.UnsupportedError:
        assert "AVE" in block
    else:
        assert_close(actual, interpreted(files, feeds, "y"))
