"""How fast converted models run, and what int8, float16 and sparse storage cost."""

import gzip
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime

import modelport
from modelport.compression.measures import overlaps

from .measuring import Row, Setup, best_seconds, not_run

BATCH = 8
CAFFE2_RESNET = ["caffe2/resnet50/predict_net.pb", "caffe2/resnet50/init_net.pb"]
CAFFE_RESNET = ["caffe/resnet50/ResNet-50-deploy.prototxt", "caffe/resnet50/resnet50.caffemodel"]
ALEXNET = ["caffe/bvlc_alexnet/deploy.prototxt", "caffe/bvlc_alexnet/bvlc_alexnet.caffemodel"]
LENET = ["real/caffe/lenet_mnist/lenet.prototxt", "real/caffe/lenet_mnist/lenet_iter_10000.caffemodel"]
MNIST = ["data/mnist/t10k-images-idx3-ubyte.gz", "data/mnist/t10k-labels-idx1-ubyte.gz"]
YOLOX = ["real/onnx/yolox_nano/yolox_nano.onnx"]
ULTRAFACE = ["real/caffe/ultraface_rfb320/RFB-320.prototxt", "real/caffe/ultraface_rfb320/RFB-320.caffemodel"]

# Each of these runs in a peer's interpreter, is given the images and the model's files, and defines `forward`.
IN_CAFFE = """
import caffe
net = caffe.Net(files[0], caffe.TEST, weights=files[1])
net.blobs["data"].reshape(*x.shape)
forward = lambda: net.forward(data=x)
"""
IN_OPENCV = """
import cv2
net = cv2.dnn.readNetFromCaffe(*files)
forward = lambda: (net.setInput(x), net.forward())
"""
IN_CAFFE2 = """
from caffe2.proto.caffe2_pb2 import NetDef
from caffe2.python import workspace
from caffe2.python.onnx.frontend import caffe2_net_to_onnx_model
whole, stored = (NetDef.FromString(open(file, "rb").read()) for file in files)
ops = whole.op[: 1 + [op.output[0] for op in whole.op].index("gpu_0/pool5")]
read = {name for op in ops for name in op.input}
init = NetDef(name="init", op=[op for op in stored.op if op.output[0] in read])
given = ["gpu_0/data"] + [op.output[0] for op in init.op]
net = NetDef(name="features", op=ops, external_input=given, external_output=["gpu_0/pool5"])
workspace.RunNetOnce(init)
workspace.FeedBlob("gpu_0/data", x)
workspace.CreateNet(net)
forward = lambda: workspace.RunNet("features")
exported = caffe2_net_to_onnx_model(net, init, {"gpu_0/data": (1, x.shape)})
open("exported.onnx", "wb").write(exported.SerializeToString())
"""
TIMED = """
import sys, timeit, numpy
x, files = numpy.load("images.npy"), sys.argv[1:]
{}
print(min(timeit.repeat(forward, number=1, repeat=4)))
"""


def measure(setup: Setup) -> Iterator[Row]:
    models, corpus, peers = setup.models, setup.corpus, setup.peers
    measurements = [
        ("Caffe2 ResNet-50", models, CAFFE2_RESNET, lambda files, scratch: _features(files, scratch, peers)),
        ("Caffe ResNet-50", models, CAFFE_RESNET, lambda files, scratch: _classifier(files, scratch, peers)),
        ("Sparse AlexNet", models, ALEXNET, _sparse),
        ("Predictor's overhead", corpus, LENET, _overhead),
        ("LeNet on MNIST", corpus, LENET + MNIST, _mnist),
        ("YOLOX-Nano in int8", corpus, YOLOX, _yolox),
        ("UltraFace in int8", corpus, ULTRAFACE, _ultraface),
    ]
    for what, folder, names, rows in measurements:
        if folder is None or not all((folder / name).exists() for name in names):
            yield not_run(what, names[0])
            continue
        with tempfile.TemporaryDirectory() as scratch:
            yield from rows([(folder / name).resolve() for name in names], Path(scratch))


def _features(files: list[Path], scratch: Path, peers: dict[str, Path]) -> Iterator[Row]:
    what, x = f"Caffe2 ResNet-50 to pool5, batch {BATCH}", _images(files[0], scratch)
    cut = {"inputs": "gpu_0/data[-1,3,224,224]", "outputs": "gpu_0/pool5"}
    ours = _predictor_rate(modelport.Predictor(files, **cut), x)
    if "caffe2" in peers:
        yield _rates(what, ours, "Caffe2", _peer_rate(peers["caffe2"], IN_CAFFE2, files, scratch))
        yield _rates(what, ours, "its exporter's file", _file_rate(scratch / "exported.onnx", x))
    else:
        yield not_run(what, "the peer caffe2")
    modelport.convert(files, scratch / "int8.onnx", precision="int8", calibration=x, **cut)
    yield _rates(f"{what}, int8", _file_rate(scratch / "int8.onnx", x), "our float32", ours)


def _classifier(files: list[Path], scratch: Path, peers: dict[str, Path]) -> Iterator[Row]:
    what, x = f"Caffe ResNet-50, batch {BATCH}", _images(files[0], scratch)
    ours = _predictor_rate(modelport.Predictor(files), x)
    for peer, title, script in (("opencv4", "OpenCV 4", IN_OPENCV), ("caffe", "BVLC Caffe", IN_CAFFE)):
        if peer in peers:
            yield _rates(what, ours, title, _peer_rate(peers[peer], script, files, scratch))
        else:
            yield not_run(what, f"the peer {peer}")


def _sparse(files: list[Path], scratch: Path) -> Iterator[Row]:
    """The weights are seeded, so pruning them is not judged. Storing them sparsely is, as any exact conversion is."""
    dense = [
        weight.tensor.numpy().ravel() for weight in modelport.load_weights(files).values() if weight.layout == "OI"
    ]
    threshold = float(np.quantile(np.abs(np.concatenate([weight[::97] for weight in dense])), 0.9))
    pruned = modelport.convert(files, scratch / "pruned.onnx", prune=threshold, verify=False).facts["pruned"]
    modelport.convert(scratch / "pruned.onnx", scratch / "sparse.onnx", sparse=True)
    size, whole = (scratch / "sparse.onnx").stat().st_size, files[1].stat().st_size
    ours = f"{size / 1e6:.1f} MB, {size / whole:.1%}"
    yield Row(f"AlexNet with --sparse: {pruned}", ours, f"the caffemodel {whole / 1e6:.1f} MB", whole / size)


def _overhead(files: list[Path], scratch: Path) -> Iterator[Row]:
    predictor, x = modelport.Predictor(files), np.random.default_rng(0).random((8192, 1, 28, 28), np.float32)
    example, feeds, size = x[0], {"data": x[:1]}, predictor.batch_size_for(x[0].size)
    ours, bare = _in_turns(lambda: predictor.predict(example), lambda: predictor.session.run(None, feeds), 2000)
    peer = f"the bare session {bare * 1e6:.0f} µs"
    yield Row("LeNet, a warm predict of one example", f"{ours * 1e6:.0f} µs ({(ours - bare) * 1e6:+.0f})", peer)

    def by_hand() -> np.ndarray:
        return np.concatenate(
            [predictor.session.run(None, {"data": x[i : i + size]})[0] for i in range(0, len(x), size)]
        )

    ours, loop = _in_turns(lambda: predictor.predict(x), by_hand, 9)
    yield _rates(f"LeNet, {len(x):,} examples in one predict", len(x) / ours, "a batch loop", len(x) / loop)


def _mnist(files: list[Path], scratch: Path) -> Iterator[Row]:
    pixels, labels = (np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8) for file in files[2:])
    x, labels = pixels[16:].reshape(-1, 1, 28, 28) / np.float32(256), labels[8:]
    for precision, calibration in {"int8": x[:500], "fp16": None}.items():
        options = {"precision": precision, "calibration": calibration, "data": x, "labels": labels}
        table = modelport.convert(files[:2], scratch / "lenet.onnx", **options).tables[-1]
        before, after = (table.rows[0][table.columns.index(name)] for name in ("source's accuracy", "accuracy"))
        yield Row(f"LeNet's accuracy on the MNIST test set, {precision}", f"{after:.2%}", f"the source {before:.2%}")


def _yolox(files: list[Path], scratch: Path) -> Iterator[Row]:
    def decode(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _corners(rows[0, :, :2], np.exp(rows[0, :, 2:4])), rows[0, :, 4:5] * rows[0, :, 5:]

    yield _detections(
        "YOLOX-Nano", files, scratch, lambda actual: decode(actual["output"]), inputs="images[1,3,192,224]"
    )


def _ultraface(files: list[Path], scratch: Path) -> Iterator[Row]:
    def decode(actual: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        offsets = actual["boxes"][0]
        return _corners(0.1 * offsets[:, :2], np.exp(0.2 * offsets[:, 2:])), actual["scores"][0, :, 1:]

    yield _detections("UltraFace RFB-320", files, scratch, decode)


def _detections(name: str, files: list[Path], scratch: Path, decode: Callable, **options: str) -> Row:
    """Each box is compared with that of the same anchor, in the anchor's own units: the IoU does not depend on them.

    Calibration sees only mirrored and shifted copies of the picture.
    """
    record = np.load(files[0].with_name("golden.npz"))
    x = _recorded_input(files[0])
    mirrored = x[..., ::-1]
    views = [mirrored, np.roll(x, (9, 13), (2, 3)), np.roll(x, (-7, -21), (2, 3)), np.roll(mirrored, (5, -11), (2, 3))]
    report = modelport.convert(files, scratch / "int8.onnx", precision="int8", calibration=views, **options)
    session = onnxruntime.InferenceSession(scratch / "int8.onnx")
    names = [output.name for output in session.get_outputs()]
    boxes, scores = decode(dict(zip(names, session.run(names, {session.get_inputs()[0].name: x}), strict=True)))
    true_boxes, true_scores = decode({name: record[f"out/{name}"] for name in names})
    anchors, classes = np.nonzero(true_scores > 0.5)
    overlap = min(overlaps(true_boxes[anchor], boxes[[anchor]])[0] for anchor in anchors)
    shift = np.abs(scores - true_scores)[anchors, classes].max()
    return Row(
        f"{name}: {report.facts['precision']}; its {len(anchors)} boxes scored over 0.5",
        f"IoU at least {overlap:.2f}, scores within {shift:.3f}",
        "at least 0.8, within 0.15",
    )


def _corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _recorded_input(model: Path) -> np.ndarray:
    record = np.load(model.with_name("golden.npz"))
    return next(record[key] for key in record if key.startswith("in/"))


def _images(model: Path, scratch: Path) -> np.ndarray:
    x = _recorded_input(model)
    x = np.resize(x, (BATCH, *x.shape[1:]))
    np.save(scratch / "images.npy", x)
    return x


def _predictor_rate(predictor: modelport.Predictor, x: np.ndarray) -> float:
    return len(x) / best_seconds(lambda: predictor.predict(x))


def _file_rate(path: Path, x: np.ndarray) -> float:
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, settings)
    return len(x) / best_seconds(lambda: session.run(None, {session.get_inputs()[0].name: x}))


def _peer_rate(python: Path, script: str, files: list[Path], scratch: Path) -> float:
    done = subprocess.run([python, "-c", TIMED.format(script), *files], cwd=scratch, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{python} failed:\n{done.stderr[-2000:]}")
    return BATCH / float(done.stdout.split()[-1])


def _in_turns(first: Callable[[], object], second: Callable[[], object], repeats: int) -> list[float]:
    """The quickest call of each. Taking turns, they meet the same load."""
    times = [[timeit.timeit(function, number=1) for function in (first, second)] for _ in range(repeats)]
    return np.min(times, axis=0).tolist()


def _rates(what: str, ours: float, peer: str, theirs: float) -> Row:
    return Row(what, f"{ours:,.1f} images/s", f"{peer} {theirs:,.1f} images/s", ours / theirs)
