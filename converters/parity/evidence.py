"""What the comparisons so far have shown. Agreeing on a constant shows nothing."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..reporting import Difference
from .inputs import Case
from .metric import are_detections, error_of, found, is_uniform, largest
from .sides import name_of

_LEAST_VARIATION = 1e-3  # a wide tolerance must not make every output look constant


@dataclass
class ErrorStats:
    tolerance: float
    errors: dict[str, float] = field(default_factory=dict)
    """The worst for each key."""
    labels: dict[str, None] = field(default_factory=dict)
    """Those of the cases so far, in order."""
    _varied: set[str] = field(default_factory=set)
    _seen_once: set[str] = field(default_factory=set)
    """One real result may be all that there is. It counts until another shows it to be a constant."""
    _samples: dict[tuple[str, Any], Array] = field(default_factory=dict)

    def add(self, case: Case, errors: Mapping[str, float]) -> None:
        self.labels[case.label] = None
        self.worsen(errors)
        for key in errors.keys() - self._varied:
            self._observe(key, case)

    def worsen(self, errors: Mapping[str, float]) -> None:
        for key, error in errors.items():
            self.errors[key] = max(error, self.errors.get(key, 0.0))

    def varies(self, key: str) -> bool:
        """Whether the source's tensor was seen to depend on the inputs."""
        return key in self._varied or key in self._seen_once

    def unproven(self, guards: Mapping[str, Sequence[str]], is_constant: Callable[[str], bool]) -> list[str]:
        """The outputs that so far agree only as those of a wrong file might. `guards` has each output's."""
        judged = [output for output in guards if output in self.errors]
        proven = {output for output in judged if any(map(self.varies, [output, *guards[output]]))}
        if proven:  # beside those, an output may be constant by design
            proven.update(filter(is_constant, judged))
        return [output for output in guards if output not in proven]

    def differences(self, keys: Iterable[str]) -> list[Difference]:
        return [Difference(name_of(key), self.errors[key]) for key in keys if key in self.errors]

    @property
    def passing_tolerance(self) -> float | None:
        """The worst error, rounded up to two digits."""
        worst = max(self.errors.values(), default=0.0)
        if not 0 < worst < math.inf:
            return None
        unit = 10.0 ** (math.floor(math.log10(worst)) - 1)
        return float(f"{(math.floor(worst / unit) + 1) * unit:.2g}")

    def _observe(self, key: str, case: Case) -> None:
        tensor, least = case.wanted[key], min(self.tolerance, _LEAST_VARIATION)
        if _is_void(tensor):
            return
        sample = tensor[0] if tensor.ndim > 1 else tensor  # one example, so that batches of any size compare
        is_batch = tensor.ndim > 1 and all(value.shape[:1] == tensor.shape[:1] for value in case.given.values())
        if case.is_real and is_batch and error_of(tensor, np.broadcast_to(sample, tensor.shape)) > least:
            self._varied.add(key)
        elif (earlier := self._samples.get((key, sample.shape))) is None:
            self._samples[key, sample.shape] = sample.copy()
            if (case.is_real or are_detections(tensor)) and _is_telling(tensor):
                self._seen_once.add(key)
        elif error_of(sample, earlier) > least:
            self._varied.add(key)
        else:
            self._seen_once.discard(key)


def _is_void(tensor: Array) -> bool:
    """Empty, without a detection, or with no number but zero among its NaNs and infinities."""
    if are_detections(tensor):
        return not len(found(tensor))
    return not tensor.size or (tensor.dtype.kind == "f" and not largest(tensor) and bool(tensor.any()))


def _is_telling(tensor: Array) -> bool:
    return bool(tensor.any()) if tensor.size == 1 else not is_uniform(tensor)
