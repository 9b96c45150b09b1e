"""The default, verified command where checking costs most. The peer `release` is an earlier `modelport` program."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from . import caffe_nets
from .measuring import MODELPORT, Row, Setup, best_seconds, forward_pass, not_run, or_failure, process_cost

FCN = ["caffe/fcn8s/deploy.prototxt", "caffe/fcn8s/fcn8s.caffemodel"]
NETS = {
    "SegNet at 360x480": caffe_nets.segnet,
    "OpenPose at 368x368": caffe_nets.openpose,
    "ICNet at 1025x2049": caffe_nets.icnet,
}
PICTURES = 3000


def measure(setup: Setup) -> Iterator[Row]:
    for what, names, rows in (
        ("FCN-8s at 500x500", FCN, _costly),
        ("EfficientNetB0 to int8 with --budget 0.05", ["keras/EfficientNetB0/frozen/frozen.pb"], _int8),
        (f"MobileNetV2 with --data of {PICTURES:,} pictures", ["keras/MobileNetV2/frozen/frozen.pb"], _folder),
    ):
        files = [setup.models / name for name in names]
        if not files[0].exists():
            yield not_run(what, names[0])
            continue
        with tempfile.TemporaryDirectory() as scratch:
            yield from or_failure(what, rows(what, files, Path(scratch), setup))
    for what, make in NETS.items():
        with tempfile.TemporaryDirectory() as scratch:
            yield from or_failure(what, _costly(what, make().save(Path(scratch)), Path(scratch), setup))


def _costly(what: str, files: list[Path], scratch: Path, setup: Setup) -> Iterator[Row]:
    cost = process_cost([MODELPORT, "convert", *files, "-o", "ours.onnx"], 1, scratch)
    seconds = best_seconds(forward_pass(scratch / "ours.onnx"), 2)
    yield Row(what, str(cost), f"{cost.seconds / seconds:.1f} forward passes of {seconds:.2f} s")
    if "release" in setup.peers:
        peer = process_cost([setup.peers["release"], "convert", *files, "-o", "peer.onnx"], 1, scratch)
        yield Row(what, str(cost), f"the release {peer}", peer.seconds / cost.seconds)


def _int8(what: str, files: list[Path], scratch: Path, setup: Setup) -> Iterator[Row]:
    np.save(scratch / "images.npy", np.random.default_rng(0).random((8, 224, 224, 3), np.float32) * 255)
    options = ["--precision", "int8", "--calibration", "images.npy", "--budget", "0.05"]
    yield Row(what, str(process_cost([MODELPORT, "convert", *files, "-o", "ours.onnx", *options], 1, scratch)))


def _folder(what: str, files: list[Path], scratch: Path, setup: Setup) -> Iterator[Row]:
    costs = []
    for count in (10, PICTURES):
        (folder := scratch / str(count)).mkdir()
        for index in range(count):
            pixels = np.random.default_rng(index).integers(0, 256, (7, 7, 3), np.uint8)
            Image.fromarray(pixels).resize((224, 224)).save(folder / f"{index}.jpg")
        costs.append(process_cost([MODELPORT, "convert", *files, "-o", "ours.onnx", "--data", folder], 1, scratch))
    yield Row(what, str(costs[1]), f"of 10 pictures {costs[0]}", costs[0].seconds / costs[1].seconds)
