"""Kinds of ONNX operator, by what they do to axes. `mappings/operators.toml` explains each."""

from ...core.tables import table


def _listed(*kinds: str) -> frozenset[str]:
    return frozenset(op_type for kind in kinds for op_type in table("operators")[kind])


ELEMENTWISE = _listed("elementwise")
REDUCTIONS = _listed("reductions")
RESIZING = _listed("resizing")

ELEMENTS_IN_PLACE = _listed("elementwise", "normalizations")
AXES_IN_PLACE = _listed(
    "elementwise", "normalizations", "resizing", "windows", "channel_ops", "samplers", "other_axes_in_place"
)

CHANNELS_FIRST = _listed("windows", "channel_ops", "samplers")
PER_IMAGE = _listed("windows", "channel_ops")
SPATIAL = _listed("windows", "samplers")
