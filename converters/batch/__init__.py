"""Runs the many conversions and comparisons of a modelport.toml."""

from .run import check

__all__ = ["check"]
