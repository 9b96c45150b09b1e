"""The keys of `--assume` for a Caffe net: text that two forks read differently."""

from ...core.assumptions import Ambiguity

CROP = Ambiguity(
    "crop",
    {
        "aligned": "as in the forks of HED, CRF-RNN and the first FCNs, which derive the offsets from pads and strides",
        "origin": "as in BVLC Caffe, which crops at offset 0",
    },
)
BN = Ambiguity(
    "bn",
    {
        "variance": "as in yjxiong/caffe (TSN) since April 2016",
        "inverse-std": "1 / sqrt(variance + eps), as in happynear/caffe-windows, and yjxiong/caffe before April 2016",
    },
)
ARGMAX = Ambiguity(
    "argmax",
    {
        "per-pixel": "the best channel of each pixel, as in the fork of the first DeepLab",
        "per-image": "one index into the whole image, as in BVLC Caffe, DeepLab v2 and PSPNet",
    },
)

AMBIGUITIES = (CROP, BN, ARGMAX)
