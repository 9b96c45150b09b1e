"""Whatever can run a model, behind one protocol."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from ..core.arrays import Array, Tensors
from ..core.signature import Signature


class Step(NamedTuple):
    name: str
    op: str
    inputs: tuple[str, ...]
    """Without weights and other constants."""
    outputs: tuple[str, ...]


class Runner(Protocol):
    """Runs a model, under its framework's own tensor names: `TensorSpec.tensor` and `Origin.tensor`.

    It raises UnverifiedError if its framework is missing or cannot run the model, and RejectedInputs if it is these
    particular inputs that the model does not take.
    """

    description: str
    """Such as "TensorFlow 2.20.0"."""

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        """Runs only what lies between the two. Any tensor that `steps` names may be fed or fetched.

        Feeds that the fetches do not need are ignored, and no feed is changed.
        """

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        """The nodes that such a run passes through, in order, as far as their results can be fetched."""


@runtime_checkable
class DeclaringRunner(Protocol):
    """The runner of a format that modelport writes."""

    def declared(self) -> Signature:
        """The inputs and outputs as the file itself states them."""


@runtime_checkable
class OptimizingRunner(DeclaringRunner, Protocol):
    """A runner whose `run` does not use the runtime's default settings."""

    def run_optimized(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        """Runs the file as its users will. Only its own inputs and outputs may be named."""


@runtime_checkable
class NestingRunner(Protocol):
    """A runner that can tell what its loops and branches hold."""

    def ops_inside(self) -> dict[str, set[str]]:
        """For each result of a loop or a branch, the operators in its bodies."""
