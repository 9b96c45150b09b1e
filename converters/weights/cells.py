"""What a recurrent cell computes with its weights, where its source tells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..core.tables import table

_FACTS = table("parameters")["cells"]


@dataclass(frozen=True)
class Cell:
    """The settings of an LSTM or a GRU. In ONNX's terms. None stands for a setting that the source does not tell."""

    activations: frozenset[str] | None = None
    """One for each direction that differs, such as `HardSigmoid(0.2, 0.5), Tanh`."""
    linear_before_reset: int | None = None
    input_forget: int | None = 0
    clip: float | None = 0

    @staticmethod
    def of_onnx(cell_type: str, attributes: Mapping[str, Any]) -> "Cell":
        """Returns the cell of an ONNX node. `cell_type` is `lstm` or `gru`."""
        usual = _FACTS["activations"][cell_type]
        numbers = [iter(attributes.get(name, ())) for name in ("activation_alpha", "activation_beta")]
        spelled = []
        for name in map(str.lower, attributes.get("activations", usual)):
            title, *defaults = _FACTS["onnx"].get(name, [name])
            spelled.append(spell(title, *(next(values, default) for values, default in zip(numbers, defaults))))  # noqa: B905
        directions = (", ".join(spelled[start : start + len(usual)]) for start in range(0, len(spelled), len(usual)))
        resets = attributes.get("linear_before_reset", 0) if cell_type == "gru" else None
        return Cell(frozenset(directions), resets, attributes.get("input_forget", 0), attributes.get("clip", 0))

    @staticmethod
    def of_framework(cell_type: str, framework: str | None) -> "Cell":
        """Returns what holds for every such cell of a framework."""
        if framework in _FACTS["fixed"]:
            return Cell.of_onnx(cell_type, {"linear_before_reset": 1})
        return Cell(input_forget=None, clip=None) if framework in (None, "onnx") else Cell()

    def differences(self, expected: "Cell") -> list[str]:
        """Returns a phrase for each setting that both tell, and on which they disagree."""
        return [
            f"{name} is {_shown(own)} in the source, but {_shown(other)} in the architecture"
            for name, own in vars(self).items()
            if (other := getattr(expected, name)) is not None and own is not None and own != other
        ]


def spell(activation: str, *numbers: float) -> str:
    """Returns an activation with its alpha and beta, rounded so that float32 and float64 agree."""
    return f"{activation}({', '.join(f'{number:.4g}' for number in numbers)})" if numbers else activation


def _shown(value: object) -> str:
    return " and ".join(f"[{each}]" for each in sorted(value)) if isinstance(value, frozenset) else str(value)
