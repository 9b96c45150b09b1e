"""A tensor's id is its name in both models: `in/<name>`, `out/<name>` or `inner/<the source's tensor>`."""

from ..core.arrays import Array, Tensors

IN, OUT, INNER = "in/", "out/", "inner/"


def by_id(prefix: str, tensors: Tensors) -> dict[str, Array]:
    """Returns the tensors by id instead of by name."""
    return {prefix + name: value for name, value in tensors.items()}


def by_name(prefix: str, tensors: Tensors) -> dict[str, Array]:
    """Returns the tensors whose ids start with `prefix`, by name."""
    return {
        tensor_id.removeprefix(prefix): value for tensor_id, value in tensors.items() if tensor_id.startswith(prefix)
    }


def name_of(tensor_id: str) -> str:
    """Returns a tensor id without its prefix."""
    return tensor_id.partition("/")[2]
