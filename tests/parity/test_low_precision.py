"""Quantized and mixed-precision sources, whose outputs differ between correct runtimes."""

import numpy as np
import pytest

from modelport import verify
from tests.support.graphs import noise

IMAGE = "(float[1,8,24,24] x) => (float[1,8,24,24] y)"
LAYERS = 4


def quantized(model, nudge=0.0, scale=1.0, zero_point=0, weight=1.0):
    """`nudge` stands for a kernel that rounds in its own way. The other arguments spoil the second layer."""
    body, numbers = "d0 = Tanh(x) ", {"nudge": nudge}
    for n in range(1, LAYERS + 1):
        body += f"""c{n} = Conv<pads=[1,1,1,1]>(d{n - 1}, w{n}) n{n} = Add(c{n}, nudge)
            q{n} = QuantizeLinear(n{n}, s{n}, z{n}) d{n} = DequantizeLinear(q{n}, s{n}, z{n}) """
        numbers |= {f"w{n}": noise(8, 8, 3, 3, seed=n) / 8, f"s{n}": 0.04, f"z{n}": np.int8(3)}
    numbers |= {"s2": 0.04 * scale, "z2": np.int8(3 + zero_point), "w2": numbers["w2"] * weight}
    return model(IMAGE, f"{body} y = Neg(d{LAYERS})", **numbers)


def test_values_that_round_the_other_way_are_no_alarm(model):
    verdict = verify(quantized(model), quantized(model, nudge=2e-6)).parity
    assert verdict.passed and verdict.outputs[0].error > 1e-3 and verdict.outputs[0].beyond_rounding < 1e-4
    assert "a step of its quantization" in verdict.notes[0]


@pytest.mark.parametrize(
    "fault", [{"scale": 1.002}, {"scale": 1.02}, {"scale": 0.5}, {"zero_point": 1}, {"weight": 1.002}], ids=str
)
def test_a_wrong_scale_or_zero_point_fails(model, fault):
    verdict = verify(quantized(model), quantized(model, nudge=2e-6, **fault)).parity
    assert not verdict.passed and verdict.fault.source.name in ("c2", "q2", "d2")


def mixed(model, is_half, gain=1.0):
    dtype, body = np.float16 if is_half else np.float32, f"t0 = Cast<to={10 if is_half else 1}>(x) "
    body += "".join(f"m{n} = MatMul(t{n}, w{n}) t{n + 1} = Relu(m{n}) " for n in range(LAYERS))
    weights = {f"w{n}": (noise(32, 32, seed=n) / 4).astype(np.float16).astype(dtype) for n in range(LAYERS)}
    weights["w2"] *= dtype(gain)
    return model("(float[N,32] x) => (float[N,32] y)", f"{body} y = Cast<to=1>(t{LAYERS})", **weights)


def test_a_mixed_precision_source_is_held_to_half_precision(model):
    source = mixed(model, is_half=True)
    verdict = verify(source, mixed(model, is_half=False)).parity
    assert verdict.passed and verdict.outputs[0].error > 1e-4 and "half precision" in verdict.notes[0]
    assert verify(source, mixed(model, is_half=False, gain=1.03)).parity.fault.source.name == "m2"


def test_a_float32_source_does_not_excuse_a_half_precision_target(model):
    assert not verify(mixed(model, is_half=False), mixed(model, is_half=True)).ok


def halves(model, nudge=0.0, zero_point=0):
    """Every value lies halfway between two steps."""
    body = "f = Cast<to=1>(x) h = Add(f, offset) y = QuantizeLinear(h, one, zero)"
    return model("(uint8[4,512] x) => (int8[4,512] y)", body, offset=nudge - 127.5, one=1.0, zero=np.int8(zero_point))


def test_a_tie_may_fall_either_way_but_no_further(model):
    assert verify(halves(model, nudge=3e-5), halves(model)).ok
    assert not any(verify(halves(model), halves(model, zero_point=wrong)).ok for wrong in (-1, 1))


def test_only_the_source_can_earn_the_margin_of_a_16_bit_tanh(model):
    signature, numbers = "(float[4,64] x) => (int16[4,64] y)", {"scale": 0.1, "zero": np.int16(0)}
    right = model(signature, "y = QuantizeLinear(x, scale, zero)", opset=21, **numbers)
    wrong = model(signature, "t = Tanh(x) s = Add(x, t) y = QuantizeLinear(s, scale, zero)", opset=21, **numbers)
    assert not verify(right, wrong).ok
