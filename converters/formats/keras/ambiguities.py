"""What a Keras file cannot tell: Keras did not save it, or releases that differ state one version."""

from ...core.assumptions import Ambiguity

BACKEND = Ambiguity(
    "backend",
    {
        "tensorflow": "it ran on TensorFlow, which applies a kernel as it is stored",
        "theano": "it ran on Theano, which flips each kernel and pads differently",
    },
)
DIM_ORDERING = Ambiguity(
    "dim-ordering",
    {
        "tf": "images have their channels last. Keras 1 did not save this for padding, cropping and upsampling",
        "th": "images have their channels first",
    },
)
KERAS3 = Ambiguity(
    "keras",
    {
        "3.3": "it was built with Keras 3.0 to 3.3. The JSON of Keras 3 states no version",
        "3.9": "with 3.4 to 3.9",
        "3.15": "with 3.10 to 3.15",
        "3.16": "with 3.16 or later",
    },
)
AMBIGUITIES = (
    KERAS3,
    BACKEND,
    DIM_ORDERING,
    Ambiguity(
        "upsampling",
        {
            "nearest": "it was built with the default interpolation. TensorFlow 1.13 and 1.14 did not save the choice",
            "bilinear": 'it was built with interpolation="bilinear"',
        },
        layers=("UpSampling2D",),
    ),
    Ambiguity(
        "output-padding",
        {
            "default": "it was built without output_padding, as most are. Keras 3 did not save that up to 3.14",
            "0": "it was built with output_padding=0",
            "1": "it was built with output_padding=1",
            "derived": "the next layer's saved shape shows it, as it does unless a layer was reused from another model",
        },
        layers=("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose"),
    ),
    Ambiguity(
        "time-distributed-mask",
        {
            "used": "masks reach the wrapped layer, as since TensorFlow 1.10, or with a fixed batch size since 1.14",
            "ignored": "they do not, as in the releases before those",
        },
        layers=("TimeDistributed",),
    ),
    Ambiguity(
        "softmax-mask",
        {
            "used": "masked steps get no weight, as in TensorFlow 2.4",
            "ignored": "they count like the others, as in TensorFlow 2.3",
        },
        layers=("Softmax",),
    ),
)
