"""Runs a Caffe net in NumPy, layer by layer, and is as strict as Caffe itself.

It shares only the parsing of files with the converter. Phases, wiring, weights and arithmetic are worked out again
here, on purpose: a mistake in either then shows as a difference.
"""

from . import detectors, forks, layers, windows
from .call import LAYERS, Call
from .dialect import Undecided
from .net import ConnectedLayer, NetError, ReferenceNet

__all__ = [
    "LAYERS",
    "Call",
    "ConnectedLayer",
    "NetError",
    "ReferenceNet",
    "Undecided",
    "detectors",
    "forks",
    "layers",
    "windows",
]
