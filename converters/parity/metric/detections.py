"""Compares the rows of SSD's detection layer, whose order and padding carry no meaning."""

import numpy as np

from ...core.arrays import Array

COLUMNS = 7
"""Image, label, score and four corners."""


def detected_rows(detections: Array) -> Array:
    """Returns the detections without their padding."""
    rows = detections.reshape(-1, COLUMNS)
    real: Array = rows[rows[:, 2] > 0]
    return real


def row_distance(actual: Array, expected: Array) -> float:
    """Pairs each expected row with the nearest of its image and label, and returns the largest difference."""
    if len(actual) != len(expected):
        return np.inf
    worst, free = 0.0, np.ones(len(actual), bool)
    for row in expected:
        alike = free & (actual[:, :2] == row[:2]).all(axis=1)
        with np.errstate(invalid="ignore"):
            apart = np.where(actual[:, 2:] == row[2:], 0, np.abs(actual[:, 2:] - row[2:])).max(axis=1)
        distances = np.where(alike & ~np.isnan(apart), apart, np.inf)
        free[distances.argmin()] = False
        worst = max(worst, float(distances.min()))
    return worst
