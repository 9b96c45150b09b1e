"""Stores a source's results in a file, and judges a target by them."""
