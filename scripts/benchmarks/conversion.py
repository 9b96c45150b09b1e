"""Frozen Keras applications to ONNX, beside tf2onnx and OpenVINO: converting them, and running the result."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from .measuring import MODELPORT, Row, Setup, best_seconds, forward_pass, not_run, process_cost

MODELS = ("MobileNetV2", "EfficientNetB0", "DenseNet121", "ResNet50", "ConvNeXtTiny", "InceptionResNetV2", "VGG16")
QUICK_IN_TF2ONNX = MODELS[:4]
FIT_FOR_TF2ONNX = MODELS[:-1]  # VGG16 takes it more than 24 GB

OPENVINO = """
import sys
from openvino import save_model
from openvino.frontend import FrontEndManager
frontend = FrontEndManager().load_by_framework("tf")
save_model(frontend.convert(frontend.load(sys.argv[1])), "openvino.xml", compress_to_fp16=False)
"""


def measure(setup: Setup) -> Iterator[Row]:
    ratios: dict[str, list[float]] = {"unverified": [], "verified": []}
    for name in MODELS:
        graph = setup.models / "keras" / name / "frozen/frozen.pb"
        if not graph.exists():
            yield not_run(name, graph)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            yield from _one_model(name, graph, Path(scratch), setup, ratios)
    for kind, found in ratios.items():
        if found:
            yield Row(f"Geometric mean of {len(found)}, {kind}", "", "tf2onnx", geometric_mean(found))


def _one_model(name: str, graph: Path, scratch: Path, setup: Setup, ratios: dict[str, list[float]]) -> Iterator[Row]:
    convert = [MODELPORT, "convert", graph, "-o", "ours.onnx"]
    costs = {
        "unverified": process_cost([*convert, "--no-verify"], 3, scratch),
        "verified": process_cost(convert, 1, scratch),
    }
    title = f"{name} ({graph.stat().st_size / 1e6:.0f} MB)"
    if "release" in setup.peers and name == "ResNet50":
        peer = process_cost([setup.peers["release"], "convert", graph, "-o", "release.onnx", "--no-verify"], 3, scratch)
        cost = costs["unverified"]
        yield Row(f"{title}, unverified", str(cost), f"the release {peer}", peer.seconds / cost.seconds)
    if "openvino" in setup.peers:
        peer = process_cost([setup.peers["openvino"], "-c", OPENVINO, graph], 3 if setup.is_full else 2, scratch)
        yield Row(
            f"{title}, unverified",
            str(costs["unverified"]),
            f"OpenVINO {peer}",
            peer.seconds / costs["unverified"].seconds,
        )
    if name not in (FIT_FOR_TF2ONNX if setup.is_full else QUICK_IN_TF2ONNX):
        yield Row(f"{title}, verified", str(costs["verified"]))
        return
    tf2onnx = [sys.executable, "-m", "tf2onnx.convert", "--input", graph, "--output", "peer.onnx"]
    peer = process_cost([*tf2onnx, "--inputs", "x:0", "--outputs", "Identity:0", "--opset", "18"], 1, scratch)
    for kind, cost in costs.items():
        ratios[kind].append(peer.seconds / cost.seconds)
        yield Row(f"{title}, {kind}", str(cost), f"tf2onnx {peer}", ratios[kind][-1])
    yield _running(f"{name}, one run of the result", scratch)


def _running(what: str, scratch: Path) -> Row:
    """The two files take turns, so that both meet the same moods of the machine."""
    ours = forward_pass(scratch / "ours.onnx")
    try:
        peer = forward_pass(scratch / "peer.onnx")
    except Exception:  # the runtime's errors share no base class
        return Row(what, f"{best_seconds(ours) * 1e3:.1f} ms", "tf2onnx's file does not load")
    mine, theirs = np.min([[best_seconds(run, 5) for run in (ours, peer)] for _ in range(8)], axis=0)
    return Row(what, f"{mine * 1e3:.1f} ms", f"tf2onnx's file {theirs * 1e3:.1f} ms", theirs / mine)
