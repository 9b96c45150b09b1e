"""Text that Caffe's forks read differently. Expected values are worked out from each fork's definition."""

import numpy as np
import pytest

import modelport
from modelport.formats.caffe.schema import MESSAGES
from tests.formats.caffe.cases import one
from tests.support.caffe import converted, inputs, interpreted, layer, write_net
from tests.support.graphs import assert_close, noise, run_onnx

IMAGE = np.arange(48, dtype=np.float32).reshape(1, 1, 6, 8)
PAIR = np.float32([[[[1, 7]], [[2, 6]]]])
CROP = one("Crop", "", "wide x")


def assert_computes(files, x, expected, **options):
    """Both the converter and the reference interpreter."""
    for actual in (converted(files, {"x": x}, **options), interpreted(files, {"x": x}, "y", **options)):
        assert_close(actual["y"], np.float32(expected))


def assert_asks(files, x, *choices):
    for attempt in (lambda: modelport.load(files), lambda: interpreted(files, {"x": x}, "y")):
        with pytest.raises(modelport.ModelportError) as refusal:
            attempt()
        assert refusal.value.exit_code == 2
        assert all(f"--assume {choice}" in str(refusal.value) for choice in choices)


def convolution(settings, bottom="x", top="wide", kind="Convolution"):
    return one(kind, f"num_output: 1 bias_term: false {settings}", bottom, top)


def padded(folder, rest=CROP, pads="pad_h: 2 pad_w: 1"):
    """`wide` is the image with a border of zeros."""
    text = inputs(x=IMAGE.shape) + convolution(f"kernel_size: 1 {pads}") + rest
    return write_net(folder, text, {"wide/0": np.ones((1, 1, 1, 1))})


AT_ORIGIN = np.pad(IMAGE, [(0, 0), (0, 0), (2, 0), (1, 0)])[..., :6, :8]


def test_a_crop_without_offsets_needs_a_choice(tmp_path):
    files = padded(tmp_path)
    assert_asks(files, IMAGE, "crop=aligned", "crop=origin")
    assert_computes(files, IMAGE, IMAGE, assume="crop=aligned")
    assert_computes(files, IMAGE, AT_ORIGIN, assume="crop=origin")


def test_aligning_follows_strides_deconvolutions_and_earlier_crops(tmp_path):
    """The pooling and the deconvolution fill 2x2 blocks with their maximum, and shift them by 1."""
    text = inputs(x=IMAGE.shape) + convolution("kernel_size: 1 pad: 4") + layer("ReLU", "wide", "wide", name="relu")
    text += convolution("kernel_size: 1 pad: 2", top="narrow") + one("Crop", "", "wide narrow", "cut")
    text += one("Pooling", "kernel_size: 2 stride: 2", "cut", "half")
    text += convolution("kernel_size: 4 stride: 2", "half", "up", "Deconvolution") + one("Crop", "", "up x")
    unit, block = np.ones((1, 1, 1, 1)), np.pad(np.ones((2, 2)), 1)[None, None]
    files = write_net(tmp_path, text, {"wide/0": unit, "narrow/0": unit, "up/0": block})
    assert_computes(files, IMAGE, IMAGE[..., 1::2, 1::2].repeat(2, 2).repeat(2, 3), assume="crop=aligned")


@pytest.mark.parametrize(
    "rest",
    [
        one("Crop", "axis: 2", "wide x"),
        CROP + one("Crop", "offset: 1", "wide x", "other"),
        CROP + one("Crop", "", "wide half", "other"),
    ],
    ids=["its_own_param", "another_crops_param", "another_crop_cannot_align"],
)
def test_a_net_that_hed_could_not_load_crops_at_the_origin(tmp_path, rest):
    half = one("Pooling", "kernel_size: 2 stride: 2", tops="half")
    assert_computes(padded(tmp_path, half + rest), IMAGE, AT_ORIGIN)


def test_an_aligning_offset_of_zero_needs_no_choice(tmp_path):
    assert_computes(padded(tmp_path, pads=""), IMAGE, IMAGE)


def test_bottoms_that_are_half_a_cell_apart_cannot_be_aligned(tmp_path):
    text = inputs(x=IMAGE.shape) + convolution("kernel_size: 2 pad: 1") + CROP
    files = write_net(tmp_path, text, {"wide/0": [[[[0, 0], [0, 1]]]]})
    assert_computes(files, IMAGE, IMAGE)
    with pytest.raises(modelport.UnsupportedError, match="no offsets align"):
        modelport.load(files, assume="crop=aligned")


def test_every_command_honours_the_choice(tmp_path):
    files, assume = padded(tmp_path), {"assume": "crop=aligned"}
    assert "--assume crop=aligned" in str(modelport.inspect(files))
    assert "--assume" not in str(modelport.inspect(files, **assume))
    assert modelport.convert(files, tmp_path / "a.onnx", **assume).parity.passed
    assert modelport.verify(files, tmp_path / "a.onnx", **assume).parity.passed
    assert not modelport.verify(files, tmp_path / "a.onnx", assume="crop=origin").parity.passed
    modelport.record(files, tmp_path / "record.npz", **assume)
    assert modelport.verify(tmp_path / "a.onnx", expect=tmp_path / "record.npz").parity.passed
    for command, path in ((modelport.verify, "a.onnx"), (modelport.record, "other.npz")):
        with pytest.raises(modelport.ModelportError, match="--assume crop=origin"):
            command(files, tmp_path / path)


def test_a_written_net_needs_no_choice(tmp_path):
    modelport.convert(padded(tmp_path), tmp_path / "new.caffemodel", assume="crop=aligned")
    assert_computes([tmp_path / "new.prototxt", tmp_path / "new.caffemodel"], IMAGE, IMAGE)


@pytest.mark.parametrize(("choice", "message"), [("crop=centre", "aligned"), ("corp=origin", "Did you mean 'crop'")])
def test_a_bad_choice_is_refused(tmp_path, choice, message):
    with pytest.raises(modelport.InputError, match=message):
        modelport.load(padded(tmp_path), assume=choice)


def test_stock_caffe_is_no_reference_for_an_aligned_crop(tmp_path, caffe_python):
    files, real = padded(tmp_path), {"reference_python": caffe_python}
    assert modelport.convert(files, tmp_path / "origin.onnx", assume="crop=origin", **real).parity.passed
    with pytest.raises(modelport.UnverifiedError, match="another fork"):  # no blame for the right file
        modelport.convert(files, tmp_path / "aligned.onnx", assume="crop=aligned", **real)
    with pytest.raises(modelport.UnverifiedError, match="another fork"):  # no pass for the wrong one
        modelport.verify(files, tmp_path / "origin.onnx", assume="crop=aligned", **real)


def four_blobs(folder, shape):
    blobs = ([2, 3], [1, -1], [1, 2], [0.25, 4])  # slope, bias, mean, and the one in doubt
    text = inputs(x=PAIR.shape) + one("BN", "eps: 0")
    return write_net(folder, text, {f"y/{index}": np.reshape(blob, shape) for index, blob in enumerate(blobs)})


BY_VARIANCE = [[[[1, 25]], [[-1, 5]]]]


@pytest.mark.parametrize("shape", [(1, 2), (1, 1, 1, 2)])
def test_the_last_blob_of_bn_needs_a_choice(tmp_path, shape):
    files = four_blobs(tmp_path, shape)
    assert_asks(files, PAIR, "bn=variance", "bn=inverse-std")
    assert_computes(files, PAIR, BY_VARIANCE, assume="bn=variance")
    assert_computes(files, PAIR, [[[[1, 4]], [[-1, 47]]]], assume="bn=inverse-std")


def test_pspnets_blobs_hold_the_variance(tmp_path):
    files = four_blobs(tmp_path, (1, 2, 1, 1))
    assert_computes(files, PAIR, BY_VARIANCE)
    with pytest.raises(modelport.UnsupportedError, match="PSPNet"):
        modelport.load(files, assume="bn=inverse-std")


def test_a_transplant_takes_no_inverse_std_for_a_variance(tmp_path):
    files = four_blobs(tmp_path, (1, 2))
    arguments = {"into": files[0], "output": tmp_path / "new.onnx", "verify": False}
    for options in ({}, {"assume": "bn=inverse-std"}):
        with pytest.raises(modelport.InputError, match="y/3"):
            modelport.transplant(files, **arguments, **options)
    modelport.transplant(files, **arguments, assume="bn=variance")
    assert_close(converted(tmp_path / "new.onnx", {"x": PAIR})["y"], np.float32(BY_VARIANCE))


def batch_norm(folder, settings, variance, factor, is_raw=True, header=""):
    blobs = [np.float32(blob) for blob in ([1, 2], [variance] * 2, [factor])]
    text = header + inputs(x=PAIR.shape) + one("BatchNorm", settings)
    files = write_net(folder, text, {f"y/{index}": blob for index, blob in enumerate(blobs)})
    if is_raw:
        raw = [{"shape": {"dim": blob.shape}, "raw_data_type": 1, "raw_data": blob.tobytes()} for blob in blobs]
        files[1].write_bytes(MESSAGES["NetParameter"](layer=[{"name": "y", "blobs": raw}]).SerializeToString())
    return files


CENTRED = np.float32([[[[0, 6]], [[0, 4]]]])


@pytest.mark.parametrize("sign", [{}, {"is_raw": False, "header": "default_forward_type: FLOAT\n"}])
@pytest.mark.parametrize(
    ("settings", "variance", "factor"),
    [("use_global_stats: false", 4, 1), ("eps: 1e-8", 3e-5, 1), ("", 4, 0)],
    ids=["stored_statistics", "least_eps", "third_blob_of_zero"],
)
def test_nvcaffe_has_its_own_batch_norm(tmp_path, settings, variance, factor, sign):
    files = batch_norm(tmp_path, settings, variance, factor, **sign)
    assert_computes(files, PAIR, CENTRED / np.sqrt(variance + 1e-5))


def test_nvcaffe_divides_only_statistics_that_it_did_not_save(tmp_path):
    assert_computes(batch_norm(tmp_path, "", 4, 8), PAIR, CENTRED / np.sqrt(4 + 1e-5))
    files = batch_norm(tmp_path, "", 8, 2, is_raw=False, header="default_forward_type: FLOAT\n")
    assert_computes(files, PAIR, (PAIR - [[[0.5]], [[1]]]) / np.sqrt(4 + 1e-5))


def test_a_transplant_does_not_divide_by_nvcaffes_third_blob(tmp_path):
    files = batch_norm(tmp_path, "", 4, 0)
    arguments = {"into": files[0], "output": tmp_path / "new.onnx", "verify": False}
    with pytest.raises(modelport.InputError, match="y/2"):
        modelport.transplant(files, **arguments)
    modelport.transplant(files, **arguments, map={"skip": ["y/2"]})
    assert_close(converted(tmp_path / "new.onnx", {"x": PAIR})["y"], CENTRED / np.sqrt(np.float32(4 + 1e-5)))


def test_nvcaffes_sum_in_place_is_refused(tmp_path):
    text = "default_forward_type: FLOAT\n" + inputs(x=(1, 2), b=(1, 2)) + layer("Eltwise", "x b", "x", name="sum")
    with pytest.raises(modelport.UnsupportedError, match="NVCaffe"):
        modelport.load(write_net(tmp_path, text))


_V1 = 'input: "x" input_dim: [1, 2, 1, 2] layers { name: "y" type: ARGMAX bottom: "x" top: "y" }'
_ZOOMED = inputs(x=PAIR.shape) + one("Interp", "zoom_factor: 1", tops="up")


@pytest.mark.parametrize("text", [_V1, _ZOOMED + one("ArgMax", "", "up")], ids=["v1", "interp"])
def test_an_argmax_that_may_be_deeplabs_needs_a_choice(tmp_path, text):
    files = write_net(tmp_path, text, {})
    assert_asks(files, PAIR, "argmax=per-pixel", "argmax=per-image")
    assert_computes(files, PAIR, [[[[1, 0]]]], assume="argmax=per-pixel")
    assert_computes(files, PAIR, [[[[1]]]], assume="argmax=per-image")


def test_deeplab_puts_the_values_after_the_indices(tmp_path):
    files = write_net(tmp_path, inputs(x=PAIR.shape) + one("ArgMax", "top_k: 2 out_max_val: true"))
    assert_computes(files, PAIR, [[[[1, 0]], [[0, 1]], [[2, 7]], [[1, 6]]]], assume="argmax=per-pixel")


def test_an_argmax_over_one_pixel_or_beside_one_with_an_axis_needs_no_choice(tmp_path):
    x = noise(1, 2, 1, 1)
    assert_computes(write_net(tmp_path, _V1.replace("1, 2]", "1, 1]")), x, [[[[x.argmax()]]]])
    files = write_net(tmp_path, _ZOOMED + one("ArgMax", "", "up") + one("ArgMax", "axis: 1", "up", "other"))
    assert_computes(files, PAIR, [[[[1]]]])


@pytest.mark.parametrize(("header", "engine"), [('engine: "MKLDNN"\n', ""), ("", "engine: MKL2017")])
@pytest.mark.parametrize("method", ["MAX", "AVE"])
def test_intel_drops_a_last_window_of_one_cell_that_lies_outside(tmp_path, method, header, engine):
    text = header + inputs(x=IMAGE.shape) + one("Pooling", f"pool: {method} kernel_size: 1 stride: 2 {engine}")
    files = write_net(tmp_path, text)
    assert_computes(files, IMAGE, IMAGE[..., ::2, ::2])
    assert_computes(files, IMAGE[..., 1:], IMAGE[..., ::2, 1::2], inputs="x[1,1,-1,-1]")


def test_an_upsample_by_one_is_refused(tmp_path):
    with pytest.raises(modelport.UnsupportedError, match="Ascend"):
        modelport.load(write_net(tmp_path, inputs(x=PAIR.shape) + one("Upsample", "scale: 1")))


def test_a_scale_that_is_spelled_as_a_float_is_read(tmp_path):
    files = write_net(tmp_path, inputs(x=PAIR.shape) + one("Upsample", "scale: 2.0"))
    assert_computes(files, PAIR, PAIR.repeat(2, 2).repeat(2, 3))


def test_a_transplant_takes_the_choice_for_its_architecture(tmp_path):
    prototxt = next(file for file in padded(tmp_path) if file.suffix == ".prototxt")
    np.savez(weights := tmp_path / "weights.npz", **{"wide.weight": np.ones((1, 1, 1, 1), np.float32)})
    options = {"map": {"framework": "pytorch"}, "verify": False}
    modelport.transplant(weights, prototxt, tmp_path / "out.onnx", assume="crop=aligned", **options)
    assert_close(run_onnx(tmp_path / "out.onnx", {"x": IMAGE})["y"], IMAGE)
    with pytest.raises(modelport.InputError, match="Bad value"):
        modelport.transplant(weights, prototxt, tmp_path / "out.onnx", assume="crop=orign", **options)


@pytest.mark.parametrize("choice", ["bn=variance", "argmax=per-pixel", "priors=ssd", "bilinear=centred"])
def test_a_choice_about_a_layer_that_the_net_lacks_is_refused(tmp_path, choice):
    with pytest.raises(modelport.InputError, match=f"--assume {choice.partition('=')[0]} does not apply: .* has no"):
        modelport.load(padded(tmp_path), assume=["crop=aligned", choice])


def test_inspect_lists_the_choices_on_one_line(tmp_path, cli):
    shown = cli("inspect", *padded(tmp_path)).out
    assert "Choose one: --assume crop=aligned" in shown and "\\n" not in shown
