"""Image files: which are found, how they are decoded, and what their pixels become."""

import json
import struct

import numpy as np
import onnx
import pytest
from PIL import Image

import modelport
from modelport import InputError
from modelport.core.signature import TensorSpec
from modelport.data.datasets import open_dataset
from tests.support.graphs import run_onnx

GREY = [TensorSpec("x", "x", np.dtype(np.float32), ("n", 1, 2, 2))]
LEVELS = np.uint8([[0, 60], [200, 255]])
COLOUR = np.float32([10, 120, 250])
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def decoded(path, dims=GREY[0].dims):
    specs = [TensorSpec("x", "x", np.dtype(np.float32), dims)]
    return np.concatenate([batch["x"] for batch in open_dataset(path, specs).batches(8)])[:, 0]


def save_grey(path, level):
    path.parent.mkdir(exist_ok=True)
    Image.new("L", (2, 2), level).save(path)


@pytest.mark.parametrize("suffix", ["png", "tif", "jp2"])
def test_16_bits_are_scaled(suffix, tmp_path):
    Image.fromarray(LEVELS.astype(np.uint16) * 257).save(path := tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(decoded(path), [LEVELS])


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(orientation, suffix, tmp_path):
    upright = np.uint8([[0, 40, 80], [120, 160, 200]])
    stored = upright[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored.T if orientation > 4 else stored).save(path := tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_array_equal(decoded(path, ("n", 1, "h", "w")), [upright])


def test_another_exif_tag_may_have_the_wrong_type(tmp_path):
    tags = struct.pack("<HHII", 274, 3, 1, 3) + struct.pack("<HHI4s", 282, 2, 3, b"72")  # the resolution, as text
    Image.fromarray(LEVELS).save(path := tmp_path / "a.png", exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4))
    np.testing.assert_array_equal(decoded(path), [LEVELS[::-1, ::-1]])


@pytest.mark.filterwarnings("error")
def test_the_alpha_of_a_palette_is_dropped_quietly(tmp_path):
    Image.fromarray(LEVELS).convert("P").save(path := tmp_path / "a.png", transparency=bytes(range(256)))
    np.testing.assert_array_equal(decoded(path), [LEVELS])


@pytest.mark.parametrize("white", [1023, 65535])
def test_a_pgm_states_its_white(white, tmp_path):
    values = np.rint(LEVELS / 255 * white).astype(">u2")
    (path := tmp_path / "a.pgm").write_bytes(b"P5 2 2 %d\n" % white + values.tobytes())
    np.testing.assert_array_equal(decoded(path), [LEVELS])


def test_a_tiff_may_count_from_white(tmp_path):
    Image.fromarray(LEVELS.astype(np.uint16) * 257).save(path := tmp_path / "a.tif", tiffinfo={262: 0})
    np.testing.assert_array_equal(decoded(path), [255 - LEVELS])


@pytest.mark.parametrize("values", [np.float32(LEVELS / 255), LEVELS.astype(np.int32) << 23], ids=["float", "int32"])
def test_pixels_with_no_white_are_refused(values, tmp_path):
    Image.fromarray(values).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="which value is white"):
        decoded(tmp_path)


def test_every_suffix_that_pillow_opens_is_taken(tmp_path):
    for index, suffix in enumerate(["jfif", "JPE", "jp2", "tga"]):
        save_grey(tmp_path / f"{index}.{suffix}", 16 * index)
    assert decoded(tmp_path)[:, 0, 0].tolist() == [0, 16, 32, 48]


def test_links_are_followed_once_and_the_rest_is_reported(tmp_path):
    folder = tmp_path / "photos"
    for path, level in [(folder / "b.png", 2), (folder / "z" / "c.png", 3), (tmp_path / "elsewhere" / "a.png", 1)]:
        save_grey(path, level)
    links = {"a": "../elsewhere", "again": "z", "z/loop": "..", "up": "..", "gone.png": "absent", "self": "self"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (folder / "labels.txt").write_text("0")
    (folder / "drawing.eps").write_text("%!PS")
    assert decoded(folder)[:, 0, 0].tolist() == [1, 2, 3]
    notes = " ".join(open_dataset(folder, GREY).notes)
    assert all(name in notes for name in [*links.keys() - {"a"}, "labels.txt", "drawing.eps"])


def save_model(path, kind="float"):
    """A convolution that gives its input back."""
    text = f"""<ir_version: 8, opset_import: ["": 18]> same ({kind}[n,3,2,2] x) => (float[n,3,2,2] y)
        <float[3,3,1,1] w = {{1,0,0,0,1,0,0,0,1}}> {{ f = Cast<to=1>(x) y = Conv(f, w) }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model.onnx")


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    Image.new("RGB", (2, 2), tuple(COLOUR.astype(int))).save(folder / "a.png")
    (folder / "notes.txt").write_text("")
    return folder


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--pixel-range 0..255", COLOUR),
        ("--pixel-range -1..1", COLOUR / 127.5 - 1),
        ("--mean -1,-2,-3", COLOUR + np.float32([1, 2, 3])),
        ("--pixel-range 0..255 --bgr --pixel-mean 104,117,123", COLOUR[::-1] - [104, 117, 123]),
        (
            "--pixel-range 0..1 --pixel-mean 0.485,0.456,0.406 --pixel-std 0.229,0.224,0.225",
            (COLOUR / 255 - MEAN) / STD,
        ),
        ("--scale 0.5", COLOUR / 2),
    ],
)
def test_run_feeds_the_stated_pixels(options, expected, model, photos, cli, tmp_path):
    outcome = cli("run", model, "--data", photos, "-o", tmp_path / "y.npy", "--json", *options.split())
    assert "notes.txt" in json.loads(outcome.out)["notes"][-1]
    np.testing.assert_allclose(np.load(tmp_path / "y.npy")[0, :, 0, 0], expected, atol=1e-5)


def test_bytes_and_parity_need_no_range(model, photos, tmp_path):
    modelport.run(save_model(tmp_path / "bytes.onnx", "uint8"), tmp_path / "y.npy", data=photos)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy")[0, :, 0, 0], COLOUR)
    assert modelport.convert(model, tmp_path / "out.onnx", data=photos).parity.passed


@pytest.mark.parametrize(
    "command",
    [
        "run -o y.npy --data photos",
        "run -o y.npy --data photos --swap-rb",
        "run -o y.npy --data photos/a.png --bgr",
        "convert -o y.onnx --precision int8 --calibration photos",
        "convert -o y.onnx --precision int8 --calibration photos --no-verify",
        "convert -o y.onnx --precision fp16 --data photos",
    ],
)
def test_the_range_is_never_assumed(command, model, photos, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli(command.split()[0], model, *command.split()[1:])
    assert outcome.code == 2 and "--pixel-range 0..1" in outcome.err and not list(tmp_path.glob("y.*"))


def test_the_cost_of_pruning_needs_the_range(photos, tmp_path):
    text = """<ir_version: 8, opset_import: ["": 18]> dense (float[n,3,1,1] x) => (float[n,2] y)
        <float[3,2] w = {1,2,3,4,5,0.001}> { flat = Flatten(x) y = MatMul(flat, w) }"""
    onnx.save(onnx.parser.parse_model(text), model := tmp_path / "dense.onnx")
    with pytest.raises(InputError, match="which pixel values"):
        modelport.convert(model, tmp_path / "out.onnx", prune=0.01, data=photos)
    assert modelport.convert(model, tmp_path / "out.onnx", prune=0.01, data=photos, pixel_range="0..1")


def test_calibration_takes_the_recipe_and_the_model_does_not(model, photos, tmp_path):
    recipe = {"pixel_range": "0..1", "pixel_mean": MEAN, "pixel_std": STD}
    report = modelport.convert(model, tmp_path / "int8.onnx", precision="int8", calibration=photos, **recipe)
    assert sum("notes.txt" in note for note in report.notes + report.parity.notes) == 1
    x = np.float32(np.broadcast_to(((COLOUR / 255 - MEAN) / STD)[:, None, None], (1, 3, 2, 2)))
    np.testing.assert_allclose(run_onnx(tmp_path / "int8.onnx", {"x": x})["y"], x, atol=0.03)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"pixel_mean": 0.5}, "need --pixel-range"),
        ({"pixel_range": "0..1", "pixel_std": "1,2"}, "has 2 values"),
        ({"pixel_range": "0..1", "pixel_std": 0}, "more than zero"),
        ({"pixel_range": "0..1", "data": np.zeros((1, 3, 2, 2))}, "act on image files"),
    ],
)
def test_a_recipe_that_cannot_act_is_refused(options, cause, model, photos, tmp_path):
    with pytest.raises(InputError, match=cause):
        modelport.run(model, tmp_path / "y.npy", **{"data": photos} | options)


def test_parity_and_records_take_the_recipe_and_list_what_is_left_out(model, photos, tmp_path):
    options, out = {"data": photos, "pixel_range": "0..1"}, tmp_path / "out.onnx"
    for report in (modelport.convert(model, out, **options), modelport.verify(model, against=out, **options)):
        assert any("notes.txt" in note for note in report.parity.notes)
    assert "notes.txt" in modelport.record(model, tmp_path / "record.npz", **options).notes[-1]
    recorded = next(open_dataset(tmp_path / "record.npz", modelport.Predictor(model).inputs).batches(1))
    np.testing.assert_allclose(recorded["x"][0, :, 0, 0], COLOUR / 255, atol=1e-6)
    with pytest.raises(InputError, match="act on image files"):
        modelport.verify(model, against=out, pixel_range="0..1")
