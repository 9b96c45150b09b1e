"""The inner tensors to compare along with the outputs: a saturated softmax or an empty list would hide their errors."""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Tensors
from ..core.errors import RejectedInputs, listed
from .evidence import ErrorStats
from .guessing import pair_by_value
from .inputs import Case
from .sides import INNER, OUT, ModelUnderTest, name_of
from .values import NOISE


class Guards:
    def __init__(self, source: ModelUnderTest, target: ModelUnderTest, *, are_guessed: bool) -> None:
        self._source, self._target, self._are_guessed = source, target, are_guessed
        self.by_output = {output: _guards_of(source, target, output) for output in source.keys(OUT)}
        inner = dict.fromkeys(key for keys in self.by_output.values() for key in keys)
        self.compared = [*self.by_output, *inner]
        """The keys of all outputs and guards."""

    def check_guesses(self, given: Tensors) -> None:
        """Drops the guards that differ only because the guess was wrong, or the other tool arranges them otherwise."""
        if not self._are_guessed:
            return
        self._are_guessed = False
        places = self._target.places
        guessed = {key: places[key].tensor for key in self.compared}
        pair_by_value(self._source, self._target, given)
        kept = {key for key, tensor in guessed.items() if key in places and places[key].tensor == tensor}
        for keys in (self.compared, *self.by_output.values()):
            keys[:] = [key for key in keys if key in kept]  # in place, so that cases still to be made leave them out

    def probes(self, base: Case, evidence: ErrorStats) -> Iterator[Case]:
        """Cases with noise in place of the guards of an output that never moved, to try the layers behind them."""
        random = np.random.default_rng(0)
        for output in self.by_output:
            if evidence.varies(output) or not (earliest := self._earliest(output)):
                continue
            noise = {
                key: NOISE.draw(random, value.shape).astype(value.dtype)
                for key, value in self._target.compute(base.given, earliest).items()
                if value.dtype.kind == "f" and value.shape == base.wanted[key].shape and evidence.varies(key)
            }
            if not noise:
                continue
            try:
                wanted = self._source.compute(base.given | noise, [output])
            except RejectedInputs:
                continue
            yield Case(f"noise in place of {listed(map(name_of, noise), 3)}", base.given | noise, wanted)

    def _earliest(self, output: str) -> list[str]:
        """Those of its guards that are not computed from another."""
        keys = self._source.keys_by_tensor(self.by_output[output])
        return [key for tensor, key in keys.items() if not self._source.flow.nearest(tensor, keys)]


def hidden_keys(side: ModelUnderTest, output: str) -> list[str]:
    """The inner tensors whose errors this output may hide."""
    keys = side.keys_by_tensor(side.keys(INNER))
    return [keys[name] for name in side.flow.hidden_by(side.places[output].tensor, keys)]


def _guards_of(source: ModelUnderTest, target: ModelUnderTest, output: str) -> list[str]:
    ours, theirs = set(hidden_keys(source, output)), set(hidden_keys(target, output))
    certain = (ours | theirs) - target.unsettled
    # A guessed pair must be put to the same use on both sides.
    likely = ours & theirs & (_read_directly(source, output) | _read_directly(target, output))
    return [key for key in target.keys(INNER) if key in certain or key in likely]


def _read_directly(side: ModelUnderTest, output: str) -> set[str]:
    """The keys that a softmax or the like reads with no step between."""
    read = {name for step in side.flow.hiding(side.places[output].tensor) for name in step.inputs}
    return {key for key in side.keys(INNER) if side.places[key].tensor in read}
