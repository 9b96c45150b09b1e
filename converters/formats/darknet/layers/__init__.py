"""Lowers Darknet's sections. Importing a module registers its lowerings."""

from . import arrays, heads, weighted, windows  # noqa: F401
from .registry import REFUSAL, lowers

__all__ = ["REFUSAL", "lowers"]
