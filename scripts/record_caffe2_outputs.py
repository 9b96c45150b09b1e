"""Records what real Caffe2 computes for each case of tests/formats/caffe2/cases.py. Run it after changing one.

From the repository's root: python -m scripts.record_caffe2_outputs PYTHON_WITH_CAFFE2
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.formats.caffe2.cases import RECORDING, all_together
from tests.formats.caffe2.nets import runner

if __name__ == "__main__":
    net, feeds = all_together()
    with tempfile.TemporaryDirectory() as folder:
        caffe2 = runner(net.save(Path(folder)), reference_python=Path(sys.argv[1]))
        np.savez_compressed(RECORDING, **caffe2.run(feeds, net.outputs))
