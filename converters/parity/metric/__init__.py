"""Measures the error of a tensor, and how much of it rounding can explain."""
