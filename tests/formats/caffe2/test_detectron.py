"""Detectron's operators, in whole detectors like its exports, against real Caffe2."""

import numpy as np
import pytest

import modelport
from tests.formats.caffe2.nets import Net, converted, noise, operator, runner
from tests.support.graphs import assert_close

KINDS = {"BBoxTransform", "BatchPermutation", "BoxWithNMSLimit", "CollectAndDistributeFpnRpnProposals", "If", "IsEmpty"}
KINDS |= {"CollectRpnProposals", "DistributeFpnProposals", "GenerateProposals", "GenerateProposalsCPP", "Size"}
ANCHORS = np.float32([[-8, -8, 23, 23], [-40, -16, 55, 31], [2, 0, 13, 15]])
INFO = np.float32([[90, 125.5, 1.5], [96, 100, 0.8]])


def detector(name, images=1, classes=4, sets=4, fused=False, plus_one=1, proposing=(), moving=(), limiting=()):
    """A Mask R-CNN with two levels. Its blobs start with `name`, so that several fit into one net."""
    net, legacy = Net(), {"legacy_plus_one": plus_one}

    def add(kind, inputs, outputs, **arguments):
        return operator(kind, *(" ".join(f"{name}/{b}" for b in s.split()) for s in (inputs, outputs)), **arguments)

    shapes = {"ws": (3, 4, 1, 1), "wd": (12, 4, 1, 1), "wc": (classes, 16), "wb": (4 * sets, 16), "wm": (4, 2, 2, 2)}
    weights = {key: noise(*shape) / 6 for key, shape in shapes.items()} | {"anchors": ANCHORS}
    weights |= {f"b{key[1]}": noise(shape[key == "wm"]) / 6 for key, shape in shapes.items()}
    operators = [add("AveragePool", "x2", "x3", kernel=2, stride=2)]
    for level, kind in ((2, "GenerateProposals"), (3, "GenerateProposalsCPP")):
        settings = {"spatial_scale": 0.25 / 2**level, "pre_nms_topN": 90, "post_nms_topN": 25, **dict(proposing)}
        operators += [
            add("Conv", f"x{level} ws bs", f"s{level}", kernel=1),
            add("Conv", f"x{level} wd bd", f"d{level}", kernel=1),
            add(kind, f"s{level} d{level} info anchors", f"r{level} p{level}", **legacy, **settings),
        ]
    collecting = {"rpn_max_level": 3, "rpn_post_nms_topN": 30}
    levels = {"roi_max_level": 3, "roi_canonical_scale": 40, "roi_canonical_level": 3, **legacy}
    if fused:
        kind = "CollectAndDistributeFpnRpnProposals"
        operators.append(add(kind, "r2 r3 p2 p3", "rois l2 l3 restore", **collecting, **levels))
    else:
        operators.append(add("CollectRpnProposals", "r2 r3 p2 p3", "rois", **collecting))
        operators.append(add("DistributeFpnProposals", "rois", "l2 l3 restore", **levels))
    align = {"pooled_h": 2, "pooled_w": 2, "sampling_ratio": 2}
    if images == 1:
        operators += [add("RoIAlign", f"x{n} l{n}", f"a{n}", spatial_scale=0.25 / 2**n, **align) for n in (2, 3)]
        operators += [add("Concat", "a2 a3", "a sizes", axis=0), add("BatchPermutation", "a restore", "features")]
    else:  # BBoxTransform needs the regions image by image
        operators.append(add("RoIAlign", "x2 r2", "features", spatial_scale=1 / 16, **align))
    operators += [
        add("FC", "features wc bc", "logits"),
        add("Softmax", "logits", "odds"),
        add("FC", "features wb bb", "moves"),
        add("BBoxTransform", f"{'r2' if images > 1 else 'rois'} moves info", "moved splits", **legacy, **dict(moving)),
        add(
            "BoxWithNMSLimit", "odds moved splits", "scores boxes classes n keeps by_class", **legacy, **dict(limiting)
        ),
    ]
    operators.append(add("Size", "boxes", "size"))
    outputs = "size rois l2 l3 restore moved splits scores boxes classes n keeps by_class"
    if images == 1:
        operators += [add("IsEmpty", "scores", "none"), add("Not", "none", "some"), branch := add("If", "some", "")]
        head = [
            add("RoIAlign", "x2 boxes", "crops", spatial_scale=1 / 16, **align),
            add("ConvTranspose", "crops wm bm", "masks", kernel=2, stride=2),
            add("Sigmoid", "masks", "masks"),
        ]
        branch.arg.add(name="then_net", n={"name": f"{name}/masks", "op": head})
        outputs += " masks"
    net.operators, net.outputs = operators, [f"{name}/{blob}" for blob in outputs.split()]
    net.given(**{f"{name}/{key}": value for key, value in weights.items()})
    return net, {f"{name}/x2": noise(images, 4, 6, 8), f"{name}/info": INFO[:images]}


DETECTORS = {
    "detectron": {"fused": True, "moving": {"weights": [10.0, 10.0, 5.0, 5.0], "apply_scale": 0}},
    "detectron2": {
        "sets": 3,
        "plus_one": 0,
        "proposing": {"min_size": 0.0, "nms_thresh": 0.5},
        "limiting": {"input_boxes_include_bg_cls": 0, "output_classes_include_bg_cls": 0, "detections_per_im": 9},
    },
    "agnostic": {"sets": 1, "limiting": {"cls_agnostic_bbox_reg": 1, "score_thresh": 0.3, "detections_per_im": 0}},
    "batch": {"images": 2, "proposing": {"pre_nms_topN": 0, "min_size": 9.0}, "limiting": {"detections_per_im": 12}},
}


@pytest.fixture(scope="module")
def real(caffe2_python, tmp_path_factory):
    whole, feeds = Net(), {}
    for name, settings in DETECTORS.items():
        net, own = detector(name, **settings)
        whole.given(**net.weights).operators += net.operators
        whole.outputs += net.outputs
        feeds |= own
    paths = whole.save(tmp_path_factory.mktemp("detectors"))
    return runner(paths, reference_python=caffe2_python).run(feeds, whole.outputs)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector(name, real, tmp_path):
    net, feeds = detector(name, **DETECTORS[name])
    paths, expected = net.save(tmp_path), {blob: real[blob] for blob in net.outputs}
    assert len(expected[f"{name}/scores"]) > 5
    assert_close(runner(paths).run(feeds, net.outputs), expected)
    assert_close(converted(paths, feeds), expected)
    if len(feeds[f"{name}/info"]) == 1:
        assert_close(converted(paths, feeds, inputs={}), expected)


def test_without_detections_the_masks_are_empty(tmp_path):
    net, feeds = detector("n", limiting={"score_thresh": 2.0})
    paths = net.save(tmp_path)
    for results in (converted(paths, feeds), runner(paths).run(feeds, net.outputs)):
        assert (results["n/boxes"].shape, results["n/masks"].shape) == ((0, 4), (0, 2, 4, 4))


@pytest.mark.parametrize("argument", ["soft_nms_enabled", "rotated"])
def test_what_onnx_cannot_suppress_is_refused(argument, tmp_path):
    with pytest.raises(modelport.UnsupportedError, match=argument.partition("_")[0]):
        modelport.load(detector("n", limiting={argument: 1})[0].save(tmp_path))
