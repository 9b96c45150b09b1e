"""The error function, which the exact GELU needs and no Caffe layer computes."""

from .....graph import Builder, Value
from .....graph.rewriting import Rules

rewrites = Rules()

# A minimax fit of tanh(x * p(x * x)) to erf(x), lowest power first. It is off by at most 6e-8, which is the spacing of
# float32 below 1. The last coefficient is positive, so that large inputs saturate without a clip.
COEFFICIENTS = (
    1.12837971,
    0.102765482,
    -1.84385014e-4,
    -6.25718165e-4,
    8.97119298e-5,
    -5.98555625e-6,
    1.58950477e-7,
)


@rewrites("Erf")
def erf_as_tanh(op: Builder, x: Value) -> Value:
    """Erf(x)  ->  Tanh(x * p(x * x)), to within the rounding of float32."""
    square = op.Mul(x, x)
    polynomial = op.Add(op.Mul(square, COEFFICIENTS[-1]), COEFFICIENTS[-2])
    for coefficient in reversed(COEFFICIENTS[:-2]):
        polynomial = op.Add(op.Mul(polynomial, square), coefficient)
    return op.Tanh(op.Mul(polynomial, x))
