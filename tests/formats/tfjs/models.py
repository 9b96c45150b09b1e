"""Writes models as the converter of TensorFlow.js does."""

import base64
import json

import numpy as np

from tests.support.graphs import noise

FLOAT = {"type": "DT_FLOAT"}


def save(folder, topology, weights, quantize=None, **more):
    """Returns the model.json, and the weights as they are after quantization. Shards are cut inside a weight."""
    entries, data, restored = [], b"", {}
    for name, array in weights.items():
        entry, stored = {"name": name, "shape": array.shape, "dtype": "float32"}, array.astype(quantize or "float32")
        restored[name] = stored.astype("float32")
        if quantize:
            entry["quantization"] = {"dtype": quantize}
        if quantize in ("uint8", "uint16"):
            low, scale = float(array.min()), float(np.ptp(array)) / np.iinfo(quantize).max
            stored = np.round((array - low) / scale).astype(quantize)
            entry["quantization"].update(min=low, scale=scale)
            restored[name] = np.float32(stored * scale + low)
        entries.append(entry)
        data += stored.tobytes()
    (folder / "a.bin").write_bytes(data[:7])
    (folder / "b.bin").write_bytes(data[7:])
    manifest = [{"paths": ["a.bin", "b.bin"], "weights": entries}]
    (folder / "model.json").write_text(json.dumps({"modelTopology": topology, "weightsManifest": manifest, **more}))
    return folder / "model.json", restored


def save_convolution(folder, fused, quantize=None):
    """A 1x1 `_FusedConv2D` from `image` to `scores`."""
    weights = {"w": noise(1, 1, 3, 4), "b": noise(4), **({"alpha": noise(1, 1, 4)} if "Prelu" in fused else {})}
    shape = {"shape": {"dim": [{"size": size} for size in ("-1", "5", "6", "3")]}}
    attributes = {
        "T": FLOAT,
        "strides": {"list": {"i": ["1"] * 4}},
        "padding": {"s": list(b"SAME")},
        "leakyrelu_alpha": {"f": 0.1},
        "fused_ops": {"list": {"s": [base64.b64encode(op.encode()).decode() for op in fused]}},
    }
    constant = {"op": "Const", "attr": {"dtype": FLOAT, "value": {"tensor": {"dtype": "DT_FLOAT"}}}}
    nodes = [
        {"name": "x", "op": "Placeholder", "attr": {"dtype": FLOAT, "shape": shape}},
        *({"name": name, **constant} for name in weights),
        {"name": "y", "op": "_FusedConv2D", "input": ["x", *weights], "attr": attributes},
    ]
    signature = {"inputs": {"image": {"name": "x:0"}}, "outputs": {"scores": {"name": "y:0"}}}
    return save(folder, {"node": nodes}, weights, quantize, signature=signature)
