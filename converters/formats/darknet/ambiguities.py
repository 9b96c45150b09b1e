"""The keys of `--assume` for a Darknet net: text that pjreddie's and AlexeyAB's Darknet read differently."""

from ...core.assumptions import Ambiguity

CLASSES = Ambiguity(
    "classes",
    {
        "logistic": "each class's score goes through a sigmoid, as in pjreddie's Darknet",
        "linear": "the scores stay as they are, as in AlexeyAB's",
    },
    layers=("region",),
)

AMBIGUITIES = (CLASSES,)
