"""Each section computes what real Darknet does: in the interpreter, and in every target."""

import struct
from pathlib import Path

import numpy as np
import pytest

import modelport
from modelport.core.options import ReadOptions
from modelport.formats.access import open_runner, read_graph
from modelport.formats.registry import identify
from tests.formats.darknet.cases import CASES, IMAGE, conv
from tests.formats.darknet.nets import save_net
from tests.support.graphs import run_onnx


def assert_computes(files, image, expected, **options):
    """Checks the converter and the interpreter. `expected` is for one image, of which a batch has two."""
    source, options = identify(files), ReadOptions(**options)
    model, feeds = read_graph(source, options), {"data": np.concatenate([image, image]).astype(np.float32)}
    (name,) = model.outputs
    converted, interpreted = run_onnx(model, feeds)[name], open_runner(source, options).run(feeds, [name])[name]
    assert (converted.shape, converted.dtype) == (interpreted.shape, interpreted.dtype)
    for actual in (*converted, *interpreted):
        np.testing.assert_allclose(actual.ravel(), np.ravel(expected), rtol=2e-5, atol=1e-5)


def real_result(case):
    with np.load(Path(__file__).parent / "fixtures/expected.npz") as results:
        return results[case]


@pytest.mark.parametrize("case", CASES)
def test_it_computes_what_darknet_does(tmp_path, case):
    assert_computes(save_net(tmp_path, CASES[case]), IMAGE, real_result(case))


@pytest.mark.parametrize("suffix", [".onnx", ".caffemodel"])
@pytest.mark.parametrize("case", CASES)
def test_it_is_written_and_verified(tmp_path, case, suffix):
    modelport.convert(save_net(tmp_path, CASES[case]), tmp_path / f"out{suffix}")
    assert (tmp_path / f"out{suffix}").exists()


@pytest.mark.parametrize("shape", [(-1, 3, 8, 12), (-1, 3, -1, -1)])
@pytest.mark.parametrize("case", ["yolo", "region", "gaussian", "maxpool_odd", "shortcut_narrower", "reorg"])
def test_the_input_may_have_another_size_than_the_cfg(tmp_path, case, shape):
    files = save_net(tmp_path, CASES[case], size=(3, 32, 16))
    assert_computes(files, IMAGE, real_result(case), inputs={"data": shape})


def test_relu6_clips(tmp_path):
    files = save_net(tmp_path, "[activation] activation=relu6", size=(1, 1, 3))
    assert_computes(files, np.reshape([-1, 2, 7], (1, 1, 1, 3)), [0, 2, 6])


def test_the_epsilon_of_batch_norm_is_inside_the_root(tmp_path):
    files = save_net(tmp_path, "[conv] batch_normalize=1 activation=linear", [1, 2, 3, 3e-5, 4], size=(1, 1, 1))
    assert_computes(files, np.ones((1, 1, 1, 1)), [1 + 2 * (4 - 3) / 4e-5**0.5])


def test_an_extra_reorg_appends_zeros(tmp_path):
    files = save_net(tmp_path, "[reorg] extra=1 stride=1", size=(2, 1, 2))
    assert_computes(files, np.reshape([1, 2, 3, 4], (1, 2, 1, 2)), [1, 2, 3, 4, 0])


def test_a_shortcut_samples_a_larger_map(tmp_path):
    files = save_net(tmp_path, "[maxpool] [maxpool] stride=2 [shortcut] from=0", size=(1, 2, 4))
    assert_computes(files, np.arange(8).reshape(1, 1, 2, 4), [5 + 0, 7 + 2])


@pytest.mark.parametrize(("reading", "probability"), [("logistic", 0.5), ("linear", 0)])
def test_a_region_without_softmax_needs_an_assumption_for_pjreddies_weights(tmp_path, reading, probability):
    files = save_net(tmp_path, "[region] classes=1 anchors=2,3", size=(6, 1, 1), header=struct.pack("<3iq", 0, 2, 0, 9))
    with pytest.raises(modelport.UnsupportedError, match=f"--assume classes={reading}"):
        modelport.load(files)
    expected = [0.5, 0.5, 2, 3, 0.5, 0.5 * probability]
    assert_computes(files, np.zeros((1, 6, 1, 1)), expected, assume={"classes": reading})


def test_each_head_is_an_output_unless_the_net_is_cut_before_it(tmp_path):
    files = save_net(tmp_path, CASES["yolo"] + " [route] layers=0 " + conv(6) + "[yolo] classes=1")
    for outputs, shapes in [
        ((), {"yolo_1": ("batch", 12, 7), "yolo_4": ("batch", 6, 6)}),
        (("conv_3",), {"conv_3": ("batch", 6, 2, 3)}),
    ]:
        signature = read_graph(identify(files), ReadOptions(outputs=outputs)).signature
        assert {spec.name: spec.dims for spec in signature.outputs} == shapes


def test_a_size_that_overflows_spoils_no_other_box_in_caffe(tmp_path):
    files = save_net(tmp_path, "[yolo] classes=1 num=2 anchors=1,2,3,4", size=(12, 2, 3))
    written = modelport.convert(files, tmp_path / "out.caffemodel", verify=False).written
    image = np.zeros((1, 12, 2, 3), np.float32)
    image[0, 2, 0, 0] = 200
    rows = open_runner(identify(written), ReadOptions()).run({"data": image}, ["yolo_0"])["yolo_0"]
    assert np.argwhere(~np.isfinite(rows)).tolist() == [[0, 0, 2]]
