"""The protocol of whatever can run a model, and the traits by which parity knows its ops."""

from collections.abc import Mapping, Sequence
from enum import Flag, auto
from functools import cache
from typing import NamedTuple, Protocol, runtime_checkable

from ..core.arrays import Array, Tensors
from ..core.signature import Signature
from ..core.tables import table


class Trait(Flag):
    """What parity must know of an op. Each format lists its ops by trait, under `[traits]` in its mappings file."""

    PLAIN = 0
    """None of the traits below. An op that no table names counts as plain."""

    WEIGHTED = auto()
    """Multiplies by a matrix or a kernel: a convolution, a dense or a recurrent layer."""
    ARITHMETIC = auto()
    """Simple arithmetic, which takes integers of any sign and size: Add, Div, Clip."""
    SUMS = auto()
    """May add up many values, so that the order of the additions shows: a mean, a layer normalization."""
    APPROXIMATED = auto()
    """Runtimes compute it to within a fixed amount, however small the result: Sigmoid, Erf."""
    SATURATES = auto()
    """Large inputs all give nearly the same result: Softmax, Tanh."""
    GATED = auto()
    """Is or contains a sigmoid, which can shut and make later results vanish."""

    EXACT = auto()
    """A step function on which all correct implementations agree, ties included: ArgMax, Floor, Greater."""
    SELECTS = auto()
    """Keeps the best candidates, and may break ties in its own way: TopK, non-maximum suppression."""
    DETECTS = auto()
    """Gives SSD's rows of image, label, score and corners, whose order and padding carry no meaning."""
    QUANTIZES = auto()
    """Rounds values or coordinates to a grid, or works on rounded ones."""
    CASTS = auto()
    """Changes the element type."""
    UNPOOLS = auto()
    """Puts values where a second input, if it has one, says that the maxima were."""

    RESHAPES = auto()
    """Gives the same values, at most in another shape or order: Identity, Reshape, Transpose."""
    COPIES = auto()
    """Gives parts or repeats of its first input: Slice, Split, Tile."""
    CONCATENATES = auto()
    """Joins its inputs along an axis."""
    ADAPTS = auto()
    """Only pads or routes a tensor for another op."""
    IGNORES_VALUES = auto()
    """Reads only the shapes of its inputs: Shape, prior boxes."""

    GATHERS = auto()
    """Takes indices as integers."""
    EMBEDS = auto()
    """Takes indices of any type, floats included."""
    RECURRENT = auto()
    """Its second input, if that is a matrix, has a flag for each time step: 0 starts a new sequence."""
    POOLS_REGIONS = auto()
    """Its second input holds boxes."""
    PROPOSES = auto()
    """Its third input holds the height, the width and the scale of each image."""

    # Unions, which no table lists.
    MOVES = RESHAPES | COPIES | CONCATENATES
    """Computes no new value."""
    AUXILIARY = RESHAPES | CASTS | ADAPTS
    """Converters add or drop it as they please."""
    DISCONTINUOUS = EXACT | SELECTS | QUANTIZES | CASTS
    """The least change of an input may change the result by any amount."""
    HIDES_ERRORS = EXACT | SELECTS | SATURATES
    """Its result may be right though its input is wrong."""


@cache
def load_traits(name: str) -> Mapping[str, Trait]:
    """Returns the traits of each op in the `[traits]` table of `mappings/<name>.toml`."""
    traits: dict[str, Trait] = {}
    for trait, op_types in table(name)["traits"].items():
        for op_type in op_types:
            traits[op_type] = traits.get(op_type, Trait.PLAIN) | Trait[trait.upper()]
    return traits


class Step(NamedTuple):
    """One node or layer of a model, as its runner sees it."""

    name: str
    op: str
    inputs: tuple[str, ...]
    """Without weights and other constants."""
    outputs: tuple[str, ...]
    traits: Trait = Trait.PLAIN
    """A runner leaves these out. Parity fills them in from `Format.op_traits`."""

    def has(self, traits: Trait) -> bool:
        """True if the op has any of these traits."""
        return bool(self.traits & traits)

    def has_same_op(self, other: "Step") -> bool:
        """True if two steps, perhaps of different frameworks, call their op the same."""
        return self.op.lower() == other.op.lower()


class Runner(Protocol):
    """Runs a model, under its framework's own tensor names: `TensorSpec.tensor` and `Origin.tensor`.

    It raises UnverifiedError if its framework is missing or cannot run the model, and RejectedInputs if it is these
    particular inputs that the model does not take.
    """

    description: str
    """Such as "TensorFlow 2.20.0"."""

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        """Computes the tensors `fetch` from `feeds`. Any tensor that `steps` names may be fed or fetched.

        Only what lies between them is run. Feeds that are not needed are ignored, and no feed is changed.
        """

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Step]:
        """Returns the nodes that such a run passes through, in order, as far as their results can be fetched."""


@runtime_checkable
class DeclaringRunner(Protocol):
    """The runner of a format that modelport writes."""

    def declared(self) -> Signature:
        """Returns the inputs and outputs as the file itself states them."""


@runtime_checkable
class OptimizingRunner(DeclaringRunner, Protocol):
    """A runner whose `run` does not use the runtime's default settings."""

    def run_optimized(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        """Runs the file as its users will. Only its own inputs and outputs may be named."""


@runtime_checkable
class NestingRunner(Protocol):
    """A runner that can tell what its loops and branches hold."""

    def ops_inside(self) -> dict[str, set[str]]:
        """Returns, for each result of a loop or a branch, the ops in its bodies."""
