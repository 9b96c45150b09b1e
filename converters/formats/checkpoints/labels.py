"""What an exported file records of each weight besides its numbers, as JSON."""

import json
from collections.abc import Mapping
from typing import Any

from ...core.arrays import LazyArray
from ...weights.collection import Weight, Weights

KEY = "modelport"
_FIELDS = {"role": str, "layout": str, "layer": str, "gates": str, "channels": int}


def label_of(weight: Weight) -> dict[str, str | int]:
    """Returns the fields of a weight that are set, besides its tensor."""
    return {field: value for field in _FIELDS if (value := getattr(weight, field)) is not None}


def encode(value: object) -> str:
    """Returns compact JSON."""
    return json.dumps(value, separators=(",", ":"))


def labelled(tensors: Mapping[str, LazyArray], labels: Mapping[str, Any], framework: Any) -> Weights:
    """Returns the tensors with their labels. Fields that a later version may add are passed over."""
    weights = []
    for name, tensor in tensors.items():
        label = labels.get(name, {})
        fields = {field: convert(label[field]) for field, convert in _FIELDS.items() if field in label}
        weights.append((name, Weight(tensor, **fields)))
    return Weights(weights, framework and str(framework))
