"""Runs the many conversions and comparisons of a modelport.toml."""

from .command import check

__all__ = ["check"]
