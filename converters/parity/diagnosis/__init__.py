"""Explains a difference: which layer is wrong and why, or that it is only rounding."""
