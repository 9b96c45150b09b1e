"""Runs any model that can be read, at full speed."""

from .predictor import Predictor

__all__ = ["Predictor"]
