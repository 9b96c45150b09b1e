"""What a Keras file cannot tell: Keras did not save it, or releases that differ state one version."""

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
        "output-padding",
        {
            "default": "it was built without output_padding. Keras 3 did not save the choice up to 3.14",
            "1": "it was built with output_padding=1",
            "derived": "the next layer's saved shape shows it, as it does unless a layer was reused from another model",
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
