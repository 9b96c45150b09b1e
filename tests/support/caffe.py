"""Writing small Caffe nets, and running them in every way that there is."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import modelport
from modelport.core.options import Options, ReadOptions
from modelport.formats.access import open_runner
from modelport.formats.caffe.reader import slots
from modelport.formats.caffe.schema import MESSAGES
from modelport.formats.registry import identify

from .graphs import run_onnx


def inputs(**shapes):
    """An Input layer for each keyword."""
    return "".join(
        layer("Input", "", name, f"input_param {{ shape {{ dim: {list(s)} }} }}") for name, s in shapes.items()
    )


def layer(kind, bottoms="x", tops="y", text="", name=None):
    """It is named after its first top, unless `name` is given."""
    wiring = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in tops.split()]
    return f'layer {{ name: "{name or tops.split()[0]}" type: "{kind}" {" ".join(wiring)} {text} }}\n'


def write_net(folder, text, blobs=None):
    """Writes net.prototxt and net.caffemodel. `blobs` is `{"<layer>/<index>": array}`; without it they are random."""
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / "net.prototxt", folder / "net.caffemodel"]
    files[0].write_text(text, encoding="utf-8")
    net, layers = MESSAGES["NetParameter"](layer=[{"name": "no blobs"}]), {}
    for key, array in (random_blobs(files[0]) if blobs is None else blobs).items():
        name = key.rpartition("/")[0]
        if name not in layers:
            layers[name] = net.layer.add(name=name)
        layers[name].blobs.add(shape={"dim": np.shape(array)}, data=np.ravel(array))
    files[1].write_bytes(net.SerializeToString())
    return files


def random_blobs(prototxt):
    random, blobs = np.random.default_rng(0), {}
    for name, slot in slots(identify(prototxt), ReadOptions()).items():
        positive = slot.role in ("variance", "factor")
        blobs[name] = np.float32(random.uniform(0.5 if positive else -1, 1, slot.shape))
        if slot.role == "unused":  # NVCaffe's third blob, by which OpenCV divides
            blobs[name][...] = 1
    return blobs


def converted(files, feeds, **options):
    """What the net's conversion computes in ONNX Runtime."""
    return run_onnx(modelport.load(files, **options), feeds)


def interpreted(files, feeds, fetch, **options):
    parsed = Options.parse(options, "verify")
    return open_runner(identify(files), parsed.reading, parsed.parity.reference_python).run(feeds, list(fetch))


@contextmanager
def real_framework(python, name="caffe"):
    """Gives `run(files, feeds, fetch)`, which is None for a net that the framework does not take."""
    # -I keeps this folder off the path: its caffe.py would hide the real one.
    command = [python, "-I", Path(__file__).with_name("caffe_worker.py"), name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as worker:

        def run(files, feeds, fetch):
            folder = files[0].parent
            np.savez(folder / "feeds.npz", **feeds)
            (folder / "outputs.txt").write_text(" ".join(fetch))
            print(folder, file=worker.stdin, flush=True)
            answer = worker.stdout.readline().strip()
            assert answer in ("done", "failed"), f"{python} does not have {name}"
            return dict(np.load(folder / "results.npz")) if answer == "done" else None

        yield run
