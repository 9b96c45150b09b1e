"""The keys of `--assume` for a Caffe net: text that two forks read differently."""

from ...core.assumptions import Ambiguity

CROP = Ambiguity(
    "crop",
    {
        "aligned": "as in the forks of HED, CRF-RNN and the first FCNs, which derive the offsets from pads and strides",
        "origin": "as in BVLC Caffe, which crops at offset 0",
    },
    layers=("Crop",),
)
BN = Ambiguity(
    "bn",
    {
        "variance": "as in yjxiong/caffe (TSN) since April 2016",
        "inverse-std": "1 / sqrt(variance + eps), as in happynear/caffe-windows, and yjxiong/caffe before April 2016",
    },
    layers=("BN",),
)
ARGMAX = Ambiguity(
    "argmax",
    {
        "per-pixel": "the best channel of each pixel, as in the fork of the first DeepLab",
        "per-image": "one index into the whole image, as in BVLC Caffe, DeepLab v2 and PSPNet",
    },
    layers=("ArgMax",),
)
PRIORS = Ambiguity(
    "priors",
    {
        "ssd": "one box of each size in a cell",
        "textboxes": "each box again, half a cell lower, as in TextBoxes",
        "faceboxes": "16 boxes of size 32 and 4 of size 64 in a cell, as in FaceBoxes",
    },
    layers=("PriorBox",),
)
BILINEAR = Ambiguity(
    "bilinear",
    {
        "off-centre": "the peak of the kernel lies beside its centre, as in BVLC Caffe 1.0 and older forks",
        "centred": "the kernel is symmetric, as in BVLC Caffe after 1.0",
    },
    layers=("bilinear filler",),
)

AMBIGUITIES = (CROP, BN, ARGMAX, PRIORS, BILINEAR)
