"""Writes small Darknet nets. In a description, blanks separate the lines of the cfg."""

import struct

import numpy as np

from modelport.core.signature import File, Source
from modelport.formats.darknet.schema import load_net

HEADER = struct.pack("<iiiq", 0, 2, 5, 64)


def save_cfg(folder, layers, size=(3, 8, 12)):
    channels, height, width = size
    text = f"[net] batch=64 subdivisions=16 channels={channels} height={height} width={width} {layers}"
    (folder / "net.cfg").write_text("\n".join(text.split()) + "\n")
    return folder / "net.cfg"


def save_net(folder, layers, weights=None, size=(3, 8, 12), header=HEADER):
    """Returns the two files. `weights` are the numbers in the file's order; without them, they are seeded."""
    cfg = save_cfg(folder, layers, size)
    numbers = seeded_weights(cfg) if weights is None else np.asarray(weights)
    (folder / "net.weights").write_bytes(header + numbers.astype("<f4").tobytes())
    return [cfg, folder / "net.weights"]


def seeded_weights(cfg):
    random, arrays = np.random.RandomState(0), [np.zeros(0)]
    for layer in load_net(Source("darknet", (File(cfg, "cfg"),))).layers:
        for name, shape in layer.stored.items() if layer.owner == layer.name else ():
            if name in ("scales", "rolling_variance"):
                arrays.append(random.uniform(0.5, 1.2, shape))
            else:
                arrays.append(random.normal(0, np.prod(shape[1:]) ** -0.5 if name == "weights" else 0.3, shape))
    return np.concatenate([array.ravel() for array in arrays])
