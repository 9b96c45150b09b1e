"""Finds which tensors of the target are which of the source's, and in what layout."""
