"""How far approximate results are from exact ones, summed up a batch at a time."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Tensors
from ..core.errors import InputError

_CONFIDENT, _MOST_SCORE_SHIFT = 0.5, 0.15
_LEAST_OVERLAP = 0.5  # of two boxes that tie, suppression may keep either


@dataclass
class Deviation:
    """The RMS error as a share of the RMS. Of whole numbers, such as classes, it is the share that differ."""

    _error: float = 0.0
    _signal: float = 0.0
    _counts: bool = False

    def add(self, actual: Array, expected: Array) -> None:
        """Adds one batch."""
        if actual.shape != expected.shape:
            self._error = math.inf
        elif expected.dtype.kind in "biuOSU":
            self._counts = True
            self._error += np.count_nonzero(actual != expected)
            self._signal += expected.size
        else:
            finite = np.isfinite(expected)
            exact = expected[finite].astype(float)
            error = float(np.square(actual[finite] - exact).sum())
            agree = np.array_equal(actual[~finite], expected[~finite], equal_nan=True)
            self._error += error if agree and not math.isnan(error) else math.inf
            self._signal += float(np.square(exact).sum())

    @property
    def share(self) -> float:
        if not self._error or not self._signal:
            return self._error and math.inf
        return self._error / self._signal if self._counts else math.sqrt(self._error / self._signal)


@dataclass
class Similarity:
    """The mean cosine between each example's result and the exact one."""

    _sum: float = 0.0
    _examples: int = 0

    def add(self, actual: Array, expected: Array) -> None:
        """Adds one batch. Examples of one number, of zeros or with an infinity have no direction, and are left out."""
        if expected.dtype.kind != "f" or actual.shape != expected.shape or expected.ndim < 2 or not expected.size:
            return
        ours, exact = (values.reshape(len(values), -1).astype(float) for values in (actual, expected))
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(exact, axis=1)
            cosines = np.nan_to_num((ours * exact).sum(axis=1) / (np.linalg.norm(ours, axis=1) * lengths))
        counts = np.isfinite(lengths) & (lengths > 0) & (exact.shape[1] > 1)
        self._sum += float(cosines[counts].sum())
        self._examples += int(counts.sum())

    @property
    def cosine(self) -> float | None:
        return self._sum / self._examples if self._examples else None


def matched_detections(rows: Array, others: Array) -> Array:
    """Returns for each confident one of SSD's rows (image, label, score, box) whether `others` has one like it."""

    def is_matched(row: Array) -> bool:
        alike = others[(others[:, :2] == row[:2]).all(axis=1) & (np.abs(others[:, 2] - row[2]) <= _MOST_SCORE_SHIFT)]
        return bool((overlaps(row[3:], alike[:, 3:]) >= _LEAST_OVERLAP).any())

    return np.array([is_matched(row) for row in rows[rows[:, 2] > _CONFIDENT]], bool)


def overlaps(box: Array, others: Array) -> Array:
    """Returns the intersection over union of a box with each of `others`. Each is given by two corners."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    is_same = (others == box).all(axis=1).astype(shared.dtype)
    ratios: Array = np.divide(shared, union, out=is_same, where=union > 0)
    return ratios


def top_classes(result: Array, rows: int) -> Array | None:
    """Returns each example's class, from a row of scores, a class number or one probability. Otherwise None."""
    if result.dtype.kind in "OSU" or result.shape[:1] != (rows,) or not result.size:
        return None
    table = result.reshape(rows, -1)
    if table.shape[1] == 1:
        classes = np.rint(table[:, 0])
        is_logit = (classes != table[:, 0]) & (np.abs(table[:, 0] - 0.5) > 0.5)
        return None if is_logit.any() else classes
    is_scores = result.dtype.kind == "f" and table.shape[1] in result.shape[1:]
    return table.argmax(axis=1) if is_scores else None


class Accuracy:
    """Counts the right answers of each output that gives one class for each example."""

    def __init__(self, labels: Array) -> None:
        self._labels, self._done = labels, 0
        self._right: Counter[str] = Counter()
        self._classless: set[str] = set()

    def add(self, results: Tensors, rows: int, real_rows: int) -> None:
        """Adds the results of the next batch, which has `rows` rows with its padding."""
        labels = self._labels[self._done : self._done + real_rows]
        self._done += real_rows
        widths = []
        for name, result in results.items():
            if (classes := top_classes(result, rows)) is None:
                self._classless.add(name)
            else:
                widths.append(result.size // rows)
                self._right[name] += int(np.count_nonzero(classes[:real_rows] == labels))
        if not self.shares:
            raise InputError(
                "--labels needs an output with a class, a row of scores or one probability for each example. "
                "A single logit is none of these."
            )
        if widths and min(widths) > 1 and (highest := self._labels.max()) >= max(widths):
            raise InputError(
                f"--labels has the class {highest}, but the model scores only {max(widths):,}. Count from 0."
            )

    @property
    def shares(self) -> dict[str, float]:
        return {name: right / self._done for name, right in self._right.items() if name not in self._classless}
