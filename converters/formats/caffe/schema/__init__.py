"""Caffe's two kinds of file, parsed and brought up to the newest generation.

This is all that the converter and the reference interpreter share. It knows how things are spelled, not what they mean.
"""

from .caffemodel import StoredBlob, StoredLayer, read_caffemodel, with_given_blobs
from .messages import MESSAGES
from .prototxt import Layer, Prototxt, read_prototxt
from .spelling import python_settings

__all__ = [
    "MESSAGES",
    "Layer",
    "Prototxt",
    "StoredBlob",
    "StoredLayer",
    "python_settings",
    "read_caffemodel",
    "read_prototxt",
    "with_given_blobs",
]
