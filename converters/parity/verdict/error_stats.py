"""Keeps what the comparisons so far have shown. Agreeing on a constant shows nothing."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...reporting import Difference
from ..case import Case
from ..metric.tensor_error import are_detections, detected_rows, error_of, is_uniform, largest
from ..tensor_ids import name_of

_LEAST_VARIATION = 1e-3  # a wide tolerance must not make every output look constant


@dataclass
class ErrorStats:
    """The worst error of each tensor, and which tensors were seen to depend on the inputs."""

    tolerance: float
    errors: dict[str, float] = field(default_factory=dict)
    """The worst for each tensor id."""
    labels: dict[str, None] = field(default_factory=dict)
    """Those of the cases so far, in order."""
    _varied: set[str] = field(default_factory=set)
    _seen_once: set[str] = field(default_factory=set)
    """One real result may be all that there is. It counts until another shows it to be a constant."""
    _samples: dict[tuple[str, Any], Array] = field(default_factory=dict)

    def add(self, case: Case, errors: Mapping[str, float]) -> None:
        """Takes in the errors of one case, and the source's results on it."""
        self.labels[case.label] = None
        self.keep_worst(errors)
        for tensor_id in errors.keys() - self._varied:
            self._observe(tensor_id, case)

    def keep_worst(self, errors: Mapping[str, float]) -> None:
        """Keeps each of these errors that is the worst so far."""
        for tensor_id, error in errors.items():
            self.errors[tensor_id] = max(error, self.errors.get(tensor_id, 0.0))

    def varies(self, tensor_id: str) -> bool:
        """True if the source's tensor was seen to depend on the inputs."""
        return tensor_id in self._varied or tensor_id in self._seen_once

    def unproven(self, inner_checks: Mapping[str, Sequence[str]], is_constant: Callable[[str], bool]) -> list[str]:
        """Returns the outputs that so far agree only as a wrong file's might.

        `inner_checks` has the inner tensors that are compared along with each output.
        """
        judged = [output for output in inner_checks if output in self.errors]
        proven = {output for output in judged if any(map(self.varies, [output, *inner_checks[output]]))}
        if proven:  # beside those, an output may be constant by design
            proven.update(filter(is_constant, judged))
        return [output for output in inner_checks if output not in proven]

    def differences(self, ids: Iterable[str]) -> list[Difference]:
        """Returns the worst errors of these tensors, for a report."""
        return [Difference(name_of(tensor_id), self.errors[tensor_id]) for tensor_id in ids if tensor_id in self.errors]

    @property
    def passing_tolerance(self) -> float | None:
        """The smallest tolerance that would pass: the worst error, rounded up to two digits."""
        worst = max(self.errors.values(), default=0.0)
        if not 0 < worst < math.inf:
            return None
        unit = 10.0 ** (math.floor(math.log10(worst)) - 1)
        return float(f"{(math.floor(worst / unit) + 1) * unit:.2g}")

    def _observe(self, tensor_id: str, case: Case) -> None:
        tensor, least = case.expected[tensor_id], min(self.tolerance, _LEAST_VARIATION)
        if _is_blank(tensor):
            return
        sample = tensor[0] if tensor.ndim > 1 else tensor  # one example, so that batches of any size compare
        is_batch = tensor.ndim > 1 and all(value.shape[:1] == tensor.shape[:1] for value in case.inputs.values())
        if case.is_real and is_batch and error_of(tensor, np.broadcast_to(sample, tensor.shape)) > least:
            self._varied.add(tensor_id)
        elif (earlier := self._samples.get((tensor_id, sample.shape))) is None:
            self._samples[tensor_id, sample.shape] = sample.copy()
            if (case.is_real or are_detections(tensor)) and _is_informative(tensor):
                self._seen_once.add(tensor_id)
        elif error_of(sample, earlier) > least:
            self._varied.add(tensor_id)
        else:
            self._seen_once.discard(tensor_id)


def _is_blank(tensor: Array) -> bool:
    """True if it is empty, has no detection, or has no number but zero among its NaNs and infinities."""
    if are_detections(tensor):
        return not len(detected_rows(tensor))
    return not tensor.size or (tensor.dtype.kind == "f" and not largest(tensor) and bool(tensor.any()))


def _is_informative(tensor: Array) -> bool:
    return bool(tensor.any()) if tensor.size == 1 else not is_uniform(tensor)
