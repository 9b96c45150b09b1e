"""The other sources and targets, on full-size models. Memory is held to 150 MiB plus the size of the source."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .measuring import MODELPORT, Row, Setup, not_run, process_cost

FACENET = ["--inputs", "input[1,160,160,3]", "--outputs", "embeddings", "--set", "phase_train=false"]
FROZEN_RESNET = "keras/ResNet50/frozen/frozen.pb"
SOURCES = {
    "Caffe ResNet-50": (["caffe/resnet50/ResNet-50-deploy.prototxt", "caffe/resnet50/resnet50.caffemodel"], []),
    "Caffe2 ResNet-50": (
        ["caffe2/resnet50/predict_net.pb", "caffe2/resnet50/init_net.pb"],
        ["--inputs", "gpu_0/data[1,3,224,224]"],
    ),
    "Frozen ResNet50": ([FROZEN_RESNET], []),
    "Frozen VGG16": (["keras/VGG16/frozen/frozen.pb"], []),
    "SavedModel ResNet50": (["keras/ResNet50/saved_model/model"], []),
    "Frozen FaceNet": (["facenet/frozen/facenet.pb"], FACENET),
    "FaceNet checkpoint": (["facenet/checkpoint/facenet.ckpt.meta"], FACENET),
}
VERIFIED = ("Caffe ResNet-50", "Caffe2 ResNet-50")

CAFFE_FORWARD = """
import sys, time, caffe
nets = [caffe.Net(prototxt, caffe.TEST, weights=weights) for prototxt, weights in (sys.argv[1:3], sys.argv[3:5])]
def seconds(net):
    started = time.perf_counter(); net.forward(); return time.perf_counter() - started
print(*map(min, zip(*[[seconds(net) for net in nets] for _ in range(12)])))
"""


def measure(setup: Setup) -> Iterator[Row]:
    models, peers = setup.models, setup.peers
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name, (files, arguments) in SOURCES.items():
            paths = [models / file for file in files]
            if all(path.exists() for path in paths):
                yield from _conversions(name, paths, arguments, scratch)
            else:
                yield not_run(name, paths[0])
        if (models / FROZEN_RESNET).exists():
            process_cost([MODELPORT, "convert", models / FROZEN_RESNET, "-o", "source.onnx", "--no-verify"], 1, scratch)
            yield from _conversions("ONNX ResNet50", [scratch / "source.onnx"], [], scratch)
            yield _in_real_caffe(models, peers, scratch)


def _conversions(name: str, paths: list[Path], arguments: list[str], scratch: Path) -> Iterator[Row]:
    stored = [
        file for path in paths for file in (path.rglob("*") if path.is_dir() else path.parent.glob(f"{path.stem}.*"))
    ]
    bound = 150 + sum(file.stat().st_size for file in set(stored)) / 2**20
    for target, suffix in {"ONNX": ".onnx", "Caffe": ".caffemodel", "safetensors": ".safetensors"}.items():
        command = [MODELPORT, "convert", *paths, "-o", f"out{suffix}", *([] if target == "safetensors" else arguments)]
        cost = process_cost([*command, "--no-verify"], 3, scratch)
        yield Row(f"{name} to {target}, unverified", str(cost), f"at most {bound:,.0f} MiB")
        if name in VERIFIED and target == "ONNX":
            yield Row(f"{name} to {target}, verified", str(process_cost(command, 2, scratch)))


def _in_real_caffe(models: Path, peers: dict[str, Path], scratch: Path) -> Row:
    what, original = (
        "Converted ResNet50, one run in BVLC Caffe",
        [models / file for file in SOURCES["Caffe ResNet-50"][0]],
    )
    if "caffe" not in peers or not original[0].exists():
        return not_run(what, "the peer caffe and the Caffe ResNet-50")
    ours = [scratch / "resnet.prototxt", scratch / "resnet.caffemodel"]
    process_cost(
        [MODELPORT, "convert", models / FROZEN_RESNET, "-o", ours[1], "--inputs", "x[1,224,224,3]", "--no-verify"]
    )
    done = subprocess.run([peers["caffe"], "-c", CAFFE_FORWARD, *ours, *original], capture_output=True, check=True)
    mine, theirs = map(float, done.stdout.split())
    return Row(what, f"{mine * 1e3:.0f} ms", f"the authors' own Caffe net {theirs * 1e3:.0f} ms", theirs / mine)
