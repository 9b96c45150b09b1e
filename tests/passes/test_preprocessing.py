"""A model with baked preprocessing gives what the plain model gives on inputs that NumPy preprocessed."""

import numpy as np
import pytest

import modelport
from modelport.formats.caffe.schema import MESSAGES
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.models import CAFFE, EXAMPLES, FROZEN

PIXELS = np.float32(np.load(EXAMPLES / "pictures.npy")[:3])
MEAN, SCALE = np.float32([10, 20, 40]), np.float32([0.5, 1, 0.8])


def run(tmp_path, source, x, **options):
    report = modelport.convert(source, tmp_path / "m.onnx", outputs="logits" if source is CAFFE else None, **options)
    return run_onnx(report.written[0], {"image": np.ascontiguousarray(x)})


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("source", [CAFFE, FROZEN], ids=["caffe", "tensorflow"])
def test_swap_then_mean_then_scale(tmp_path, source, channels_first):
    prepared = (PIXELS[:, ::-1] - MEAN[:, None, None]) * SCALE[:, None, None] / 9
    perm = (0, 1, 2, 3) if source is CAFFE else (0, 2, 3, 1)
    wanted = run(tmp_path, source, prepared.transpose(perm), verify=False)
    options = {"swap_rb": True, "mean": "10,20,40", "scale": SCALE / 9, "channels_first": channels_first}
    assert_close(run(tmp_path, source, PIXELS if channels_first else PIXELS.transpose(perm), **options), wanted, 1e-4)


@pytest.mark.parametrize("name", ["mean.npy", "mean.binaryproto"])
def test_a_larger_mean_image_is_cropped_at_its_centre(tmp_path, name):
    image = 20 * noise(1, 3, 24, 25)
    np.save(tmp_path / "mean.npy", image[0])
    blob = MESSAGES["BlobProto"](num=1, channels=3, height=24, width=25, data=image.ravel())
    (tmp_path / "mean.binaryproto").write_bytes(blob.SerializeToString())
    wanted = run(tmp_path, CAFFE, PIXELS - image[..., 2:22, 2:22], verify=False)
    assert_close(run(tmp_path, CAFFE, PIXELS, mean=tmp_path / name), wanted)


def test_it_reaches_a_caffe_target(tmp_path):
    options = {"mean": MEAN, "scale": 0.5, "swap_rb": True}
    target = modelport.convert(CAFFE, tmp_path / "m.caffemodel", **options).written
    assert modelport.verify(CAFFE, target, **options)
    assert not modelport.verify(CAFFE, target, **options | {"swap_rb": False})


@pytest.mark.parametrize(
    ("mean", "words"), [("1,2", "fits neither"), ("1,nan,2", "not finite"), (noise(3, 9, 9), "cropped")]
)
def test_a_mean_that_does_not_fit(tmp_path, mean, words):
    with pytest.raises(modelport.InputError, match=words):
        run(tmp_path, CAFFE, PIXELS, mean=mean)
