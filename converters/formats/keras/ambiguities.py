"""What a Keras file cannot tell, because releases of TensorFlow that compute it differently state one version."""

from ...core.assumptions import Ambiguity

AMBIGUITIES = (
    Ambiguity(
        "upsampling",
        {
            "nearest": "it was built with the default interpolation. TensorFlow 1.13 and 1.14 did not save the choice",
            "bilinear": 'it was built with interpolation="bilinear"',
        },
    ),
    Ambiguity(
        "time-distributed-mask",
        {
            "used": "masks reach the wrapped layer, as since TensorFlow 1.10, or with a fixed batch size since 1.14",
            "ignored": "they do not, as in the releases before those",
        },
    ),
    Ambiguity(
        "softmax-mask",
        {
            "used": "masked steps get no weight, as in TensorFlow 2.4",
            "ignored": "they count like the others, as in TensorFlow 2.3",
        },
    ),
)
