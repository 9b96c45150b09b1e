"""What a lossy file costs, measured against the source framework."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from onnxruntime import InferenceSession

from ..core.arrays import Array, Tensors
from ..core.errors import InputError, RejectedInputs
from ..formats.onnx.session import run_session
from ..parity.matching.pairs import detection_ids
from ..parity.metric.detections import detected_rows
from ..parity.models.model import ModelUnderTest
from ..parity.tensor_ids import name_of
from ..reporting import Table
from .examples import Examples
from .measures import Accuracy, Deviation, Similarity, matched_detections, top_classes
from .results import selected_outputs

Run: TypeAlias = Callable[[Tensors], dict[str, Array]]


@dataclass
class Cost:
    """The error, cosine similarity, top-1 agreement and accuracy of each output, summed up a batch at a time."""

    labels: Array | None
    selections: Collection[str] = ()
    """The outputs that select, such as the best boxes. Their inputs are judged instead."""
    detections: Collection[str] = ()
    """The outputs that hold SSD's rows."""
    deviations: dict[str, Deviation] = field(default_factory=lambda: defaultdict(Deviation))
    similarities: dict[str, Similarity] = field(default_factory=lambda: defaultdict(Similarity))
    agreeing: Counter[str] = field(default_factory=Counter)
    examples: int = 0

    def __post_init__(self) -> None:
        self.accuracies = [] if self.labels is None else [Accuracy(self.labels), Accuracy(self.labels)]

    def add(self, actual: Tensors, expected: Tensors, rows: int, real_rows: int) -> None:
        """Adds one batch, which has `rows` rows with its padding of repeated examples."""
        self.examples += real_rows
        for name, exact in expected.items():
            if name in self.detections:
                boxes = detected_rows(exact), detected_rows(actual[name])
                matched = np.concatenate([matched_detections(*boxes), matched_detections(*boxes[::-1])])
                self.deviations[name].add(matched, np.ones_like(matched))
                continue
            if name in self.selections:
                continue
            real = slice(real_rows) if exact.shape[:1] == actual[name].shape[:1] == (rows,) else ...
            self.deviations[name].add(actual[name][real], exact[real])
            self.similarities[name].add(actual[name][real], exact[real])
            ours, theirs = top_classes(actual[name], rows), top_classes(exact, rows)
            if ours is not None and theirs is not None and exact.size > rows:
                self.agreeing[name] += int(np.count_nonzero((ours == theirs)[:real_rows]))
        for accuracy, results in zip(self.accuracies, (expected, actual), strict=False):
            accuracy.add(results, rows, real_rows)

    def table(self, title: str, budget: float) -> Table:
        """Returns the figures as a table, with a row for each output."""
        agreement = {name: count / self.examples for name, count in self.agreeing.items()}
        shares = [agreement, *(accuracy.shares for accuracy in self.accuracies)]
        columns = dict(zip(["top-1 agreement", "source's accuracy", "accuracy"], shares, strict=False))
        columns["cosine similarity"] = {
            name: cosine for name, found in self.similarities.items() if (cosine := found.cosine) is not None
        }
        columns = {heading: column for heading, column in columns.items() if column}
        rows = [
            [name, deviation.share, budget, *(column.get(name) for column in columns.values())]
            for name, deviation in self.deviations.items()
        ]
        return Table(title, ["output", "error", "budget", *columns], rows)


def as_function(session: InferenceSession) -> Run:
    """Returns a function from a session's inputs to its outputs by name."""
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, run_session(session, feeds), strict=True))


def measure_costs(
    source: ModelUnderTest, selection_inputs: Run, runs: Mapping[str, Run], examples: Examples, labels: Array | None
) -> dict[str, Cost]:
    """Returns the cost of each of `runs` against the source.

    The exact graph gives the values of the `selection_inputs`, which the source need not have.
    """
    selections = [str(output.name) for output in selected_outputs(examples.model)]
    detections = set(map(name_of, detection_ids(source)))
    costs = {name: Cost(labels, selections, detections) for name in runs}
    for batch, real_rows in examples.batches("Measuring the cost"):
        feeds = examples.as_written(batch)
        try:
            expected = selection_inputs(feeds) | examples.as_written(source.run(batch))
        except RejectedInputs as error:
            raise InputError(f"{examples.name}: the source does not run on these inputs: {error}") from error
        for name, run in runs.items():
            costs[name].add(run(feeds), expected, examples.dataset.fixed_batch or real_rows, real_rows)
    return costs
