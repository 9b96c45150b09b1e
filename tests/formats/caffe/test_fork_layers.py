"""Layers of forks that cannot be installed, against a twin of stock layers or values from their definitions."""

import numpy as np
import pytest

import modelport
from modelport import InputError, UnsupportedError
from tests.formats.caffe.cases import one
from tests.support.caffe import converted, inputs, interpreted, layer, random_blobs, write_net
from tests.support.graphs import assert_close, noise


def check(folder, text, feeds, expected, blobs=None, **options):
    """The conversion and the interpreter both give `expected`."""
    feeds = {name: np.float32(value) for name, value in feeds.items()}
    files = write_net(folder, inputs(**{name: x.shape for name, x in feeds.items()}) + text, blobs)
    expected = {name: np.float32(value) for name, value in expected.items()}
    assert_close(converted(files, feeds, outputs=list(expected), **options), expected)
    assert_close(interpreted(files, feeds, expected, **options), expected)


def stock(folder, text, x, blobs=None):
    """What a net of BVLC's layers gives. The interpreter is held to real Caffe for those."""
    return interpreted(write_net(folder / "twin", inputs(x=x.shape) + text, blobs), {"x": x}, "y")


IMAGE = noise(2, 2, 7, 8)
CONV = "num_output: 2 kernel_size: 3 "


@pytest.mark.parametrize(("hole", "dilation"), [("hole: 2", "2"), ("hole_w: 3 hole_h: 2", "[2, 3]")])
def test_a_hole_is_a_dilation(tmp_path, hole, dilation):
    twin = stock(tmp_path, one("Convolution", f"{CONV} dilation: {dilation}"), IMAGE)
    check(tmp_path, one("Convolution", CONV + hole), {"x": IMAGE}, twin)


@pytest.mark.parametrize(
    ("kind", "settings", "fill"),
    [
        ("Convolution", CONV + "stride: 2", 0),
        ("Pooling", "kernel_size: 3 stride: 2 pool: AVE", 0),
        ("Pooling", "kernel_size: 3 stride: 2", -99),
    ],
)
def test_a_pad_for_each_edge(tmp_path, kind, settings, fill):
    padded = np.pad(IMAGE, [(0, 0), (0, 0), (0, 1), (2, 1)], constant_values=fill)
    twin = stock(tmp_path, one(kind, settings), padded)
    check(tmp_path, one(kind, f"{settings} pad_b: 1 pad_l: 2 pad_r: 1"), {"x": IMAGE}, twin)


def test_a_deconvolution_cuts_each_edge(tmp_path):
    whole = stock(tmp_path, one("Deconvolution", CONV + "stride: 2"), IMAGE)["y"]
    check(
        tmp_path, one("Deconvolution", CONV + "stride: 2 pad_b: 1 pad_l: 2"), {"x": IMAGE}, {"y": whole[..., :-1, 2:]}
    )


@pytest.mark.parametrize("pool", ["MAX", "AVE"])
def test_pooling_over_three_axes_is_two_flat_ones(tmp_path, pool):
    x = noise(1, 2, 5, 6, 8)
    planes = stock(tmp_path, one("Pooling", f"pool: {pool} kernel_size: 3 stride: 2 pad: 1"), x[0])["y"]
    in_time = one("Pooling", f"pool: {pool} kernel_h: 2 kernel_w: 1 stride_h: 2 stride_w: 1")
    y = stock(tmp_path, in_time, planes.reshape(1, 2, 5, -1))["y"].reshape(1, 2, 3, *planes.shape[2:])
    text = one("Pooling", f"pool: {pool} kernel_size: [2, 3, 3] stride: 2 pad: [0, 1, 1]")
    check(tmp_path, text, {"x": x}, {"y": y})
    shapes = "kernel_shape { dim: [2, 3, 3] } stride_shape { dim: [2, 2, 2] } pad_shape { dim: [0, 1, 1] }"
    check(tmp_path, layer("NdPooling", text=f"pooling_param {{ pool: {pool} {shapes} }}"), {"x": x}, {"y": y})


MEAN, VARIANCE, GAIN, SHIFT = [1, 2], [3, 15], [2, 8], [10, 20]


@pytest.mark.parametrize(
    ("settings", "blobs"),
    [
        ("scale_bias: true use_global_stats: false", [MEAN, VARIANCE, [7], GAIN, SHIFT]),
        ("scale_filler { value: 1 }", [*np.reshape([GAIN, SHIFT, MEAN, VARIANCE], (4, 1, 2, 1, 1)), [[[[0]]]]]),
        ("", [GAIN, SHIFT, MEAN, VARIANCE, [1]]),
    ],
)
def test_five_blob_batch_norm(tmp_path, settings, blobs):
    stored = {f"y/{index}": blob for index, blob in enumerate(blobs)}
    check(tmp_path, one("BatchNorm", f"eps: 1 {settings}"), {"x": [[5, 4]]}, {"y": [[14, 24]]}, stored)
    weights = modelport.load_weights(sorted(tmp_path.glob("net.*")))
    assert [weight.numpy().ravel().tolist() for weight in weights.values() if weight.role == "gamma"] == [GAIN]


def test_five_blobs_of_no_known_fork_are_refused(tmp_path):
    stored = {f"y/{index}": blob for index, blob in enumerate([MEAN, VARIANCE, [7], GAIN, SHIFT])}
    with pytest.raises(UnsupportedError, match="scale_bias"):
        modelport.load(write_net(tmp_path, inputs(x=(1, 2)) + one("BatchNorm"), stored))


def test_five_blobs_of_digits_with_batch_statistics_are_refused(tmp_path):
    stored = {f"y/{index}": blob for index, blob in enumerate([GAIN, SHIFT, MEAN, VARIANCE, [1]])}
    with pytest.raises(UnsupportedError, match="cuDNN ignores its use_global_stats"):
        modelport.load(write_net(tmp_path, inputs(x=(1, 2)) + one("BatchNorm", "use_global_stats: false"), stored))


def test_the_lstm_of_ctpn_is_the_stock_one(tmp_path):
    x, (w_input, w_hidden, bias) = noise(4, 2, 5), (noise(12, 5), noise(12, 3), noise(12))
    cont = layer("ContinuationIndicator", "", "cont", "continuation_indicator_param { time_step: 4 batch_size: 2 }")
    text = cont + one("LSTM", "num_output: 3", "x cont")
    twin = stock(tmp_path, text, x[::-1], {"y/0": w_input, "y/1": bias, "y/2": w_hidden})
    text = one("Reverse", tops="back") + one("Lstm", "num_output: 3", "back")
    check(tmp_path, text, {"x": x}, twin, {"y/0": w_input, "y/1": w_hidden, "y/2": bias})


LOGITS = np.eye(3)[[[1, 2], [1, 0], [2, 0], [1, 1], [0, 1]]]
CONT = [[0, 0], [1, 1], [1, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("feeds", "settings", "expected"),
    [
        ({"x": LOGITS}, "", [[1, 2, 1, -1, -1], [2, 1, -1, -1, -1]]),
        ({"x": LOGITS, "cont": CONT}, "", [[1, 1, 0, -1, -1], [0, -1, -1, -1, -1]]),
        ({"x": LOGITS}, "blank_index: 2 ctc_merge_repeated: false", [[1, 1, 1, 0, -1], [0, 0, 1, 1, -1]]),
    ],
)
def test_ctc_decoding(tmp_path, feeds, settings, expected):
    text = layer("CTCGreedyDecoder", " ".join(feeds), "y", f"ctc_decoder_param {{ {settings} }}")
    check(tmp_path, text, feeds, {"y": np.reshape(expected, (2, 5, 1, 1))})


def resize(settings):
    return layer("DeephiResize", text=f"deephi_resize_param {{ {settings} }}")


@pytest.mark.parametrize(
    ("text", "x", "y"),
    [
        (one("Transpose", "dim: [1, 0]"), [[1, 2]], [[1], [2]]),
        (one("Reverse", "axis: 1"), [[1, 2, 3]], [[3, 2, 1]]),
        (one("Reorg", "stride: 2 reverse: true"), [[[[1]], [[2]], [[3]], [[4]]]], [[[[1, 2], [3, 4]]]]),
        (resize("scale_h: 1 scale_w: 2 resize_type: BILINEAR"), [[[[0, 4]]]], [[[[0, 1, 3, 4]]]]),
        (resize("new_height: 1 new_width: 5 resize_type: NEAREST"), [[[[1, 2]]]], [[[[1, 1, 1, 2, 2]]]]),
        (
            one("Tile", "axis: 3 tiles: 2", tops="like")
            + one("Interp", "use_blob_size: true zoom_factor: 9", "x like"),
            [[[[0, 3]]]],
            [[[[0, 1, 2, 3]]]],
        ),
    ],
)
def test_moving_numbers(tmp_path, text, x, y):
    check(tmp_path, text, {"x": x}, {"y": y})


def test_auto_crop_aligns_its_bottoms(tmp_path):
    wide = one("Convolution", "num_output: 1 kernel_size: 3 pad_h: 3 pad_w: 4", tops="wide")
    twin = stock(tmp_path, wide + one("Crop", "offset: [2, 3]", "wide x"), IMAGE)
    check(tmp_path, wide + one("AutoCrop", "", "wide x"), {"x": IMAGE}, twin)
    old = (wide + one("CROP", "", "wide x")).replace("layer {", "layers {").replace('"CROP"', "CROP")
    files = write_net(tmp_path, 'input: "x" input_dim: [2, 2, 7, 8] ' + old)
    assert_close(converted(files, {"x": IMAGE}), twin)


def python_layer(module, settings, tops="y p"):
    code = f'python_param {{ module: "{module}" layer: "ProposalLayer" param_str: "{settings}" }}'
    return layer("Python", "scores deltas info", tops, code)


# Two cells, each with a square anchor of 16 pixels and one of 32. The two large ones overlap by 0.81.
CELLS = {
    "scores": np.reshape([0, 0, 0, 0, 0.9, 0.2, 0.8, 0.7], (1, 4, 1, 2)),
    "deltas": np.zeros((1, 8, 1, 2)),
    "info": [[20, 30, 1.5]],
}
SMALL, NEXT_SMALL, LARGE, NEXT_LARGE = [0, 0, 0, 16, 16], [0, 6, 0, 22, 16], [0, 0, 0, 24, 19], [0, 0, 0, 29, 19]
SQUARES = "'feat_stride': 6 \\n'ratios': [1] \\n'scales': !!python/tuple [1, 2]"
PVANET = "ratio: 1 scale: [1, 2] feat_stride: 6 min_size: 12 post_nms_topn: 2"


@pytest.mark.parametrize(
    ("text", "regions", "scores"),
    [
        (python_layer("rpn.proposal_layer", SQUARES + "\\nmin_size: 1"), [SMALL, LARGE, NEXT_SMALL], [0.9, 0.8, 0.2]),
        (python_layer("lib.rpn.proposal_layer", SQUARES + "\\nmin_size: 12"), [LARGE], [0.8]),
        (python_layer("rpn.proposal_layer", SQUARES), np.zeros((0, 5)), []),
        (
            python_layer("SSH.layers.proposal_layer", "{'feat_stride': 6,'scales': [1,2], 'ratios':[1,]}"),
            [SMALL, LARGE, NEXT_LARGE, NEXT_SMALL],
            [0.9, 0.8, 0.7, 0.2],
        ),
        (one("Proposal", PVANET, "scores deltas info", "y p"), [LARGE, SMALL], [0.8, 0]),
    ],
)
def test_proposals(tmp_path, text, regions, scores):
    expected = {"y": regions, "p": np.reshape(scores, (-1, 1))}
    check(tmp_path, text, CELLS, expected)
    sizes = {"scores": (1, 4, -1, -1), "deltas": (1, 8, -1, -1), "info": (1, 3)}
    feeds = {name: np.float32(value) for name, value in CELLS.items()}
    assert_close(converted(sorted(tmp_path.glob("net.*")), feeds, inputs=sizes), expected)


def test_text_proposals(tmp_path):
    feeds = {"scores": noise(1, 20, 1, 1), "deltas": np.zeros((1, 20, 1, 1)), "info": [[100, 99, 1]]}
    feeds["deltas"][0, :2, 0, 0] = 1, np.log(2)  # the first anchor spans the rows from 2 to 12
    spans = [(7, 29), *((0, bottom) for bottom in (15.5, 18.5, 23.5, 31.5, 41.5, 55.5, 76.5, 99, 99))]
    expected = {"y": [[0, top, 15, bottom] for top, bottom in spans], "p": feeds["scores"][0, 10:, 0]}
    check(tmp_path, python_layer("layers.text_proposal_layer", "'feat_stride': 16"), feeds, expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (python_layer("rpn.proposal_layer", "'feat_stride': 16"), "9 anchors"),
        (python_layer("rpn.proposal_layer", SQUARES + "\\nangles: [0]"), "'angles'"),
        (python_layer("rpn.proposal_layer", "feat_stride: open('x')"), "a number or a list"),
        (
            one("ReLU", "", "scores", "scores") + python_layer("mine", ""),
            "mine.ProposalLayer.*--plugin.*--outputs scores$",
        ),
    ],
)
def test_a_python_layer_that_is_not_the_known_one(tmp_path, text, words):
    files = write_net(tmp_path, inputs(**{name: np.shape(x) for name, x in CELLS.items()}) + text, {})
    with pytest.raises(UnsupportedError, match=f"(?s){words}"):
        modelport.load(files)


def test_position_sensitive_pooling_of_a_batch(tmp_path):
    text = layer("PSROIPooling", "x rois", "y", "psroi_pooling_param { output_dim: 1 group_size: 2 spatial_scale: 1 }")
    feeds = {"x": np.arange(64).reshape(2, 4, 2, 4), "rois": [[1, 0, 0, 3, 1], [0, 2.5, 0, 9, 1]]}
    check(tmp_path, text, feeds, {"y": [[[[32.5, 42.5], [52.5, 62.5]]], [[[3, 0], [23, 0]]]]})


def with_heads(count, settings):
    """An SSD whose one cell predicts `count` boxes."""
    return (
        one("Convolution", f"num_output: {4 * count} kernel_size: 1", tops="loc")
        + one("Convolution", f"num_output: {2 * count} kernel_size: 1", tops="conf")
        + one("Flatten", "", "loc", "flat")
        + layer("PriorBox", "x x", "y", f"prior_box_param {{ img_size: 100 step: 100 variance: 1 {settings} }}")
        + layer("DetectionOutput", "flat conf y", "found", "detection_output_param { num_classes: 2 }")
    )


@pytest.mark.parametrize(
    ("settings", "boxes"),
    [
        ("min_size: 20", [[40, 40, 60, 60]]),
        ("min_size: 20", [[40, 40, 60, 60], [40, 90, 60, 100]]),
        (
            "min_size: [64, 11]",
            [[x, y, x + 63, y + 63] for y in (2.5, 18.5) for x in (2.5, 18.5)] + [[45, 45, 55, 55]],
        ),
        ("min_size: 32", [[x, y, x + 31, y + 31] for y in 18.5 + np.r_[:32:8] for x in 18.5 + np.r_[:32:8]]),
    ],
    ids=["ssd", "textboxes", "faceboxes_64", "faceboxes_32"],
)
def test_the_heads_tell_whose_priors_a_net_has(tmp_path, settings, boxes):
    corners = np.ravel(boxes) / 100
    check(tmp_path, with_heads(len(boxes), settings), {"x": [[[[1]]]]}, {"y": [[corners, np.ones_like(corners)]]})


def test_priors_of_no_known_fork(tmp_path):
    files = write_net(tmp_path, inputs(x=(1, 1, 1, 1)) + with_heads(3, "min_size: 20"), {})
    with pytest.raises(InputError, match=r"1 priors, and offsets for 3.*fork"):
        modelport.load(files)


def test_clustered_priors_are_not_clipped(tmp_path):
    text = layer("PriorBoxClustered", "x x", "y", "prior_box_param { width: 3 height: 0.5 }")
    check(tmp_path, text, {"x": [[[[1]]]]}, {"y": [[[-1, 0.25, 2, 0.75], [0.1] * 4]]})


THREE = np.log(3)
V3 = "num_classes: 2 num_box: 1 biases: [8, 8, 16, 8] mask: [1, 0] anchors_scale: [32, 16] confidence_threshold: "


@pytest.mark.parametrize(
    ("threshold", "rows"),
    [(0.3, [[0, 2, 9 / 16, 0.25, 0.375, 0.75, 0.625], [0, 1, 0.375, 0.75, 0, 1, 1]]), (0.9, [[0] + [-1] * 6])],
)
def test_yolov3_detections(tmp_path, threshold, rows):
    coarse = np.reshape([0, 0, 0, 0, THREE, 0, THREE], (1, 7, 1, 1))
    # The first cell's box nearly covers the coarse one, and is suppressed although its class is another.
    cells = [[20, 0, np.log(2), np.log(0.5), 0, THREE, 0], [THREE, 0, 0, np.log(2), 0, THREE, 0]]
    text = layer("Yolov3DetectionOutput", "a b", "y", f"yolov3_detection_output_param {{ {V3} {threshold} }}")
    check(tmp_path, text, {"a": coarse, "b": np.transpose(cells).reshape(1, 7, 1, 2)}, {"y": [[rows]]})


def test_yolov2_detections(tmp_path):
    text = layer("YoloDetectionOutput", text="yolo_detection_output_param { num_classes: 2 num_box: 1 biases: [1, 2] }")
    x = np.reshape([THREE, 0, 0, 0, 0, 0, THREE], (1, 7, 1, 1))
    check(tmp_path, text, {"x": x}, {"y": [[[[0, 2, 0.375, 0.25, -0.5, 1.25, 1.5]]]]})


def upsampling(size):
    return one("Deconvolution", f'num_output: 1 kernel_size: {size} weight_filler {{ type: "bilinear" }}')


@pytest.mark.parametrize(
    ("size", "assume", "slope"),
    [(4, {}, [1, 3, 3, 1]), (3, {"bilinear": "centred"}, [2, 4, 2]), (3, {"bilinear": "off-centre"}, [1, 3, 3])],
)
def test_a_bilinear_filler_needs_no_stored_weights(tmp_path, size, assume, slope):
    check(tmp_path, upsampling(size), {"x": [[[[16]]]]}, {"y": [[np.outer(slope, slope)]]}, {}, assume=assume)


GAIN_OF_TWO = one("Scale", "filler { value: 2 } bias_term: true bias_filler { value: 1 }")


def test_a_constant_filler_needs_no_stored_weights(tmp_path):
    check(tmp_path, GAIN_OF_TWO, {"x": [[1, 2]]}, {"y": [[3, 5]]}, {"other/0": [1, 2, 3]})


@pytest.mark.parametrize(
    ("text", "blobs", "words"),
    [
        (upsampling(3), {}, "bilinear=centred"),
        (GAIN_OF_TWO, {"renamed/0": [5]}, "no weights are stored"),
        (one("Scale"), {}, "--blob y/0=FILE.npy"),
        (one("InnerProduct", 'num_output: 1 weight_filler { type: "constant" }'), {}, "no weights are stored"),
        (one("InnerProduct", 'num_output: 1 weight_filler { type: "xavier" }'), {}, "no weights are stored"),
    ],
)
def test_a_filler_does_not_stand_in_for_lost_weights(tmp_path, text, blobs, words):
    with pytest.raises(modelport.ModelportError, match=words):
        modelport.load(write_net(tmp_path, inputs(x=(1, 1, 1, 1)) + text, blobs))


def test_blobs_that_the_user_gives(cli, tmp_path):
    text = one("Scale", tops="s") + one("Convolution", "num_output: 2 kernel_size: 1", "s")
    x, centres = np.reshape([1, 2, 3], (1, 3, 1, 1)), np.array([[1, 0, 0], [1, 1, 1]])
    check(tmp_path, text, {"x": x}, {"y": [[[[2]], [[12]]]]}, {"s/0": [9] * 3}, blob={"s": 2, "y/0": centres})

    def convert(name, array):
        np.save(tmp_path / "a.npy", array)
        blobs = ["--blob", f"{name}={tmp_path / 'a.npy'}", "--blob", "s/0=2.5"]
        return cli("convert", *tmp_path.glob("net.*"), *blobs, "-o", tmp_path / "model.onnx")

    assert convert("y/0", centres).code == 0
    assert "[2, 3, 1, 1]" in convert("y/0", centres.T).err
    assert "no layer is named 'z'" in convert("z/0", centres).err
    into = ["--into", tmp_path / "net.prototxt", "-o", tmp_path / "new.caffemodel"]
    assert "--blob" in cli("transplant", tmp_path / "net.caffemodel", *into, "--blob", "s=2").err


@pytest.mark.parametrize("name", ["s", "y"])
def test_a_given_blob_replaces_every_copy_of_a_shared_param(tmp_path, name):
    text = layer("Scale", "x", "s", 'param { name: "gain" }') + layer("Scale", "s", "y", 'param { name: "gain" }')
    check(tmp_path, text, {"x": [[1]]}, {"y": [[4]]}, {"s/0": [9], "y/0": [9]}, blob={name: 2})


NET = inputs(x=(1, 2)) + one("InnerProduct", "num_output: 2")


@pytest.mark.parametrize(
    "text",
    [
        b'input: "x"\n' + NET.encode(),
        (NET.replace('top: "y"', 'top: ""') + 'layer { name: "s" type: "Split" bottom: "" top: "y" }').encode(),
        "# Größe\n".encode("latin-1") + 'name: "网络" # 卷积層\n'.encode("gbk") + NET.encode(),
        ("# a comment\n" + NET).replace("\n", "\r").encode(),
        b'name: "net"\n' + b"# layer { a long licence }\n" * 9000 + NET.encode(),
    ],
    ids=["input_twice", "unnamed_blob", "other_encodings", "cr", "long_comment"],
)
def test_text_that_caffe_loads(tmp_path, text):
    files, feeds = write_net(tmp_path, NET), {"x": noise(1, 2)}
    blobs = random_blobs(files[0])
    files[0].write_bytes(text)
    expected = {"y": feeds["x"] @ blobs["y/0"].T + blobs["y/1"]}
    assert_close(converted(files, feeds), expected)
    assert_close(interpreted(files, feeds, "y"), expected)


def test_inspect_needs_no_caffemodel_for_a_net_without_weights(tmp_path):
    assert modelport.inspect(write_net(tmp_path, inputs(x=(1, 2)) + one("ReLU"))[0]).facts["unsupported"] == 0
