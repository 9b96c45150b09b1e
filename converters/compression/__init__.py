"""Trades a measured loss of accuracy for size and speed: float16, int8 and pruning."""
