import subprocess
from pathlib import Path

import numpy as np
import pytest

from modelport.core.options import WriteOptions
from modelport.formats.caffe.format import Caffe
from tests.formats.caffe.writer.nets import feeds_for
from tests.support.graphs import assert_close, run_onnx


class RealCaffe:
    """One process runs many nets. Caffe aborts on a net that it dislikes, and is then started again."""

    def __init__(self, python, folders):
        self._command, self._folders = [python, Path(__file__).with_name("caffe_server.py")], folders
        self._process = None

    def run(self, model, feeds, **options):
        """Writes the model, and gives all its blobs."""
        folder = self._folders.mktemp("net")
        Caffe().legalize(model, WriteOptions(**options))
        Caffe().write(model, folder / "net.caffemodel", WriteOptions(**options))
        np.savez(folder / "inputs.npz", **feeds)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = self._process or subprocess.Popen(self._command, text=True, **pipes)
        print(folder, file=self._process.stdin, flush=True)
        if not self._process.stdout.readline():
            pytest.fail(f"{self.close()}\n{(folder / 'net.prototxt').read_text()}")
        return dict(np.load(folder / "blobs.npz"))

    def assert_agrees(self, model, feeds=None, tolerance=1e-5, **options):
        """With ONNX Runtime, which runs the model as it is before legalization."""
        feeds = feeds or feeds_for(model)
        wanted = run_onnx(model, feeds)
        blobs = self.run(model, feeds, **options)
        assert_close({name: blobs[name] for name in wanted}, wanted, tolerance)

    def close(self):
        process, self._process = self._process, None
        return process and process.communicate()[1]


@pytest.fixture(scope="session")
def real_caffe(caffe_python, tmp_path_factory):
    caffe = RealCaffe(caffe_python, tmp_path_factory)
    yield caffe
    caffe.close()
