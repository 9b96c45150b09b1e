"""Keeps what the comparisons so far have shown. Agreeing on a constant shows nothing."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...reporting import Difference
from ..case import Case
from ..metric.detections import detected_rows
from ..metric.parts import error_below_gaps
from ..metric.tensor_error import error_of, is_uniform, largest
from ..tensor_ids import name_of

_LEAST_VARIATION = 1e-3  # a wide tolerance must not make every output look constant
_WIDEST_ADVICE = 0.02  # a wrong file might pass a wider tolerance


@dataclass
class ErrorStats:
    """The worst error of each tensor, and which tensors were seen to depend on the inputs."""

    tolerance: float
    detections: Collection[str] = ()
    """The ids of the tensors that hold rows of detections."""
    errors: dict[str, float] = field(default_factory=dict)
    """The worst for each tensor id, less what rounding explains."""
    _measured: dict[str, tuple[float, str]] = field(default_factory=dict)
    """The worst before anything was excused, with the label of its case."""
    labels: dict[str, None] = field(default_factory=dict)
    """Those of the cases so far, in order."""
    _varied: set[str] = field(default_factory=set)
    _seen_once: set[str] = field(default_factory=set)
    """One real result may be all that there is. It counts until another shows it to be a constant."""
    _samples: dict[tuple[str, Any], Array] = field(default_factory=dict)

    def add(self, case: Case, errors: Mapping[str, float], measured: Mapping[str, float]) -> None:
        """Takes in one case. `errors` are what rounding leaves of the `measured` ones, and lack those not judged."""
        self.labels[case.label] = None
        for tensor_id, error in measured.items():
            if error > self._measured.get(tensor_id, (-1.0, ""))[0]:
                self._measured[tensor_id] = error, case.label
        for tensor_id, error in errors.items():
            self.errors[tensor_id] = max(error, self.errors.get(tensor_id, 0.0))
            if tensor_id not in self._varied:
                self._observe(tensor_id, case)

    def varies(self, tensor_id: str) -> bool:
        """True if the source's tensor was seen to depend on the inputs."""
        return tensor_id in self._varied or tensor_id in self._seen_once

    def has_numbers(self, tensor_id: str) -> bool:
        """True if the source's tensor was ever neither empty nor NaN."""
        return any(key == tensor_id for key, _ in self._samples)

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
        found = []
        for tensor_id in filter(self.errors.__contains__, ids):
            (measured, label), left = self._measured[tensor_id], self.errors[tensor_id]
            found.append(Difference(name_of(tensor_id), measured, left if left < measured else None, label))
        return found

    @property
    def passing_tolerance(self) -> float | None:
        """The smallest tolerance that would pass: the worst error, rounded up. None if it would prove nothing."""
        worst = max(self.errors.values(), default=0.0)
        if not 0 < worst < _WIDEST_ADVICE:
            return None
        unit = 10.0 ** (math.floor(math.log10(worst)) - 1)
        return float(f"{(math.floor(worst / unit) + 1) * unit:.2g}")

    def _observe(self, tensor_id: str, case: Case) -> None:
        tensor, least = case.expected[tensor_id], min(self.tolerance, _LEAST_VARIATION)
        are_detections = tensor_id in self.detections
        if not detected_rows(tensor).size if are_detections else _is_blank(tensor):
            return
        sample = tensor[0] if tensor.ndim > 1 else tensor  # one example, so that batches of any size compare
        if tensor.ndim > 1 and self._varies_beyond_first_row(tensor_id, case, least):
            self._varied.add(tensor_id)
        elif (earlier := self._samples.get((tensor_id, sample.shape))) is None:
            self._samples[tensor_id, sample.shape] = sample.copy()
            if (case.is_real or are_detections) and _is_informative(tensor):
                self._seen_once.add(tensor_id)
        elif _variation(sample, earlier) > least:
            self._varied.add(tensor_id)
        else:
            self._seen_once.discard(tensor_id)

    def _varies_beyond_first_row(self, tensor_id: str, case: Case, least: float) -> bool:
        """True if real examples of a batch differ, or if what is no batch does as a whole: a row may be padding."""
        tensor = case.expected[tensor_id]
        if all(value.shape[:1] == tensor.shape[:1] for value in case.inputs.values()):
            return case.is_real and _variation(tensor, np.broadcast_to(tensor[0], tensor.shape)) > least
        earlier = self._samples.setdefault((tensor_id, tensor.shape), tensor)
        return earlier is not tensor and _variation(tensor, earlier) > least


def _variation(tensor: Array, other: Array) -> float:
    """Returns how far two results are apart. A constant mask does not hide that the values beside it move."""
    return max(error_of(tensor, other), error_below_gaps(tensor, other))


def _is_blank(tensor: Array) -> bool:
    """True if it is empty, or has no number but zero among its NaNs and infinities."""
    return not tensor.size or (tensor.dtype.kind == "f" and not largest(tensor) and bool(tensor.any()))


def _is_informative(tensor: Array) -> bool:
    return bool(tensor.any()) if tensor.size == 1 else not is_uniform(tensor)
