"""The neutral weight dict, and what moves its tensors between layouts."""

from .collection import Weight, Weights

__all__ = ["Weight", "Weights"]
