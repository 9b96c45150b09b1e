"""What an exported file records of each weight besides its numbers, as JSON."""

import json
from collections.abc import Mapping
from typing import Any

from ...arrays import LazyArray
from ..collection import Weight, Weights

KEY = "modelport"
_FIELDS = ("role", "layout", "layer", "gates")


def label_of(weight: Weight) -> dict[str, str]:
    return {field: value for field in _FIELDS if (value := getattr(weight, field)) is not None}


def encode(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def labelled(tensors: Mapping[str, LazyArray], labels: Mapping[str, Any], framework: Any) -> Weights:
    """Fields that a later version may add are passed over."""
    weights = []
    for name, tensor in tensors.items():
        label = labels.get(name, {})
        weights.append((name, Weight(tensor, **{field: str(label[field]) for field in _FIELDS if field in label})))
    return Weights(weights, framework and str(framework))
