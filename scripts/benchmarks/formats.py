"""One conversion for each of Darknet, TFLite, loops and PyTorch, with parity and without."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .measuring import MODELPORT, Row, Setup, not_run, process_cost

# Each folder has a case.json, which names the model's files and the options that it needs.
IN_CORPUS = {
    "Darknet YOLO-Fastest to ONNX": ("darknet/real/yolo_fastest_1_1", ".onnx"),
    "TFLite pose landmarks to ONNX": ("wild/tflite/tflite_mediapipe_pose_landmark", ".onnx"),
    "TensorFlow SSD MobileNet, with its loops, to ONNX": (
        "wild/tensorflow/od_api_ssd_mobilenet_v1_coco_seeded",
        ".onnx",
    ),
}
IN_MODELS = {
    "A small exported PyTorch ResNet to ONNX": ("pytorch/resnet/exported", ".onnx"),
    "Caffe ResNet-50 to PyTorch source": ("caffe/resnet50", ".py"),
}


def measure(setup: Setup) -> Iterator[Row]:
    for root, cases in ((setup.corpus, IN_CORPUS), (setup.models, IN_MODELS)):
        for what, (folder, suffix) in cases.items():
            yield _convert(what, root / folder, suffix) if root and (root / folder).exists() else not_run(what, folder)


def _convert(what: str, folder: Path, suffix: str) -> Row:
    case = json.loads((folder / "case.json").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        command = [MODELPORT, "convert", *case["source"], "-o", Path(scratch, f"out{suffix}"), *case.get("args", [])]
        verified, unverified = (process_cost([*command, *more], 1, folder) for more in ([], ["--no-verify"]))
    return Row(what, str(verified), f"with --no-verify {unverified}")
