"""Compares a written file with its source."""

import numpy as np

from ..arrays import Array
from ..interface import Interface, Source, Written
from ..options import Options
from ..progress import step
from ..report import OutputError, Verdict
from ..weights.layouts import permutation
from .runners import open_runner


def judge(source: Source, interface: Interface, written: Written, options: Options) -> Verdict:
    def as_written(name: str, tensor: Array) -> Array:
        return tensor.transpose(permutation("NHWC", "NCHW")) if name in written.channels_first else tensor

    with step("Checking parity"):
        reference, target = open_runner(source, options), open_runner(written.files, options)
        random = np.random.default_rng(0)
        inputs = {
            port: random.normal(0, 2, [2 if isinstance(size, str) else size for size in port.dims or ()]).astype(
                port.dtype
            )
            for port in interface.inputs
        }
        feeds = {port.tensor: value for port, value in inputs.items()} | interface.pins
        wanted = reference.run(feeds, [port.tensor for port in interface.outputs])
        feeds = {port.name: as_written(port.name, value) for port, value in inputs.items()}
        got = target.run(feeds, [port.name for port in interface.outputs])
    errors = [
        OutputError(port.name, _error(got[port.name], as_written(port.name, wanted[port.tensor])))
        for port in interface.outputs
    ]
    passed = all(output.error <= options.tolerance for output in errors)
    return Verdict(passed, reference.description, target.description, options.tolerance, ["seeded noise"], errors)


def _error(got: Array, wanted: Array) -> float:
    if got.shape != wanted.shape:
        return np.inf
    return float(np.abs(got.astype(float) - wanted).max() / max(float(np.abs(wanted).max()), 1e-30))
