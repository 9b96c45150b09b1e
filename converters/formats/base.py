"""What a format is to the rest of modelport.

Each format's folder has a `format.py` with one subclass of `Format`. That module is imported for every command, so its
methods import what they need when they are called.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ..core.arrays import Array
from ..core.assumptions import Ambiguity
from ..core.errors import InputError
from ..core.options import ReadOptions, WriteOptions
from ..core.signature import File, Source, WrittenModel
from ..weights import Weights
from .probe import Probe
from .runner import Runner, Trait, load_traits

if TYPE_CHECKING:
    from ..graph import Model

CUTS = frozenset({"inputs", "outputs", "set"})
"""The options that choose a part of a graph."""


class Format(ABC):
    """Recognises, reads and runs the models of one framework."""

    name: ClassVar[str]
    """The name of its folder, and of its table in `mappings/`."""
    title: ClassVar[str]
    image_layout: ClassVar[str] = "NCHW"
    """What a rank-4 input or output usually is."""
    has_element_types: ClassVar[bool] = True
    """False if it keeps indices and flags in floats too, so that a tensor's type says nothing."""

    file_types: ClassVar[tuple[str, ...]]
    """A model is of this format if one of its files has one of these types."""
    companion_types: ClassVar[tuple[str, ...]] = ()
    """The types of another format that may be named beside those."""
    repeatable_types: ClassVar[tuple[str, ...]] = ()
    max_files: ClassVar[int] = 1
    text_blocks: ClassVar[Mapping[str, str]] = {}
    """The type of a file in protobuf's text format, by the name of a block that only such a file has."""

    ambiguities: ClassVar[Sequence[Ambiguity]] = ()
    """The keys of `--assume`."""
    takes_reference_python: ClassVar[bool] = False
    """True if `open_runner` can run the framework in another interpreter."""

    def detect(self, probe: Probe) -> str | None:
        """Returns the type of a file or folder that is certainly this format's, as by a magic number."""
        return None

    def guess(self, probe: Probe) -> str | None:
        """Returns the type of a file that looks like this format's. It is asked only if no format is certain."""
        return None

    def adopt(self, model: object, data: Any) -> tuple[Source, Any] | None:
        """Returns the source for a model object of this framework, and the user's `data` as plain arrays."""
        return None

    def accepts(self, files: Sequence[File]) -> bool:
        """True if these files make one model of this format."""
        counts = Counter(file.type for file in files)
        return (
            not counts.keys().isdisjoint(self.file_types)
            and counts.keys() <= {*self.file_types, *self.companion_types}
            and len(files) <= self.max_files
            and all(count == 1 or file_type in self.repeatable_types for file_type, count in counts.items())
        )

    def describe(self, source: Source) -> str:
        """Returns the format as a report names it."""
        return self.title

    def implied_files(self, file: File) -> Sequence[Path]:
        """Returns the files that are read along with one that the user names, so that none is overwritten."""
        return ()

    def has_graph(self, source: Source) -> bool:
        """False if the files hold only weights."""
        return True

    def has_weights(self, source: Source) -> bool:
        """False if the files are only the definition of a net."""
        return True

    def graph_options(self, source: Source) -> frozenset[str]:
        """Returns the `ReadOptions` that act on reading or running the graph."""
        return CUTS

    def weights_options(self, source: Source) -> frozenset[str]:
        """Returns the `ReadOptions` that act on reading the weights alone."""
        return frozenset()

    def layer_types(self, source: Source) -> set[str] | None:
        """Returns what `Ambiguity.layers` is looked up in, or None if the files do not tell."""
        return None

    def read(self, source: Source, options: ReadOptions) -> "Model":
        """Lowers a model to the neutral graph."""
        raise InputError(
            "this file holds weights but no graph. Export them to .npz or .safetensors, "
            "or give them an architecture with `modelport transplant`."
        )

    @abstractmethod
    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        """Returns every weight, under its source name and in its source layout."""

    def read_array(self, path: Path) -> Array | None:
        """Reads a file that holds a single array, such as a mean image. None if it is not this format's."""
        return None

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        """Opens the model in its framework, for parity: in the interpreter `python`, if one is given."""
        raise InputError(f"{source}: this file holds weights but no graph, so there is nothing to run.")

    def op_traits(self) -> Mapping[str, Trait]:
        """Returns the traits of the ops that its runner's steps name."""
        return load_traits(self.name)

    def preloading_framework(self) -> AbstractContextManager[None]:
        """Returns a context in which a slow import that `open_runner` needs goes on in the background."""
        return nullcontext()


class Target(Format):
    """A format that can be written."""

    suffixes: ClassVar[tuple[str, ...]]
    """The endings of an output's name that choose it."""
    write_options: ClassVar[frozenset[str]]
    """The `WriteOptions` and `CompressionOptions` that act on it."""

    def files_written(self, output: Path) -> list[Path]:
        """Returns every file that writing `output` may make. The one that describes the others is first."""
        return [output]

    def check_replaceable(self, path: Path) -> None:
        """Refuses to replace one of `files_written` that may be the user's own work. `--force` skips this."""


class WeightsTarget(Target):
    """A target that holds weights and no graph."""

    @abstractmethod
    def write_weights(self, weights: Weights, path: Path) -> None:
        """Writes the weights to `path`, which is in a scratch folder."""


class GraphTarget(Target):
    """A target that holds a whole model. Its runner is a `DeclaringRunner`."""

    needs_channels_first: ClassVar[bool] = False
    """True if NHWC inputs and outputs always become NCHW."""
    is_for_training: ClassVar[bool] = False
    """True if layers keep their own weights, and no batch norm is folded or made up."""

    def legalize(self, model: "Model", options: WriteOptions) -> None:
        """Rewrites the model, in place, into what the target can hold. It is the last step before `write`."""

    def cost(self, model: "Model") -> dict[str, object]:
        """Returns the facts that `write` would report of a legalized model, or refuses it as `write` would."""
        return {}

    @abstractmethod
    def write(self, model: "Model", path: Path, options: WriteOptions) -> WrittenModel:
        """Writes a legalized model to `path`, which is in a scratch folder. The model stays as it is."""

    def is_installed_in(self, python: Path) -> bool:
        """True if that interpreter has the framework, so that `--reference-python` can run the written model."""
        return False


class Slots(NamedTuple):
    """The weights that an architecture needs."""

    weights: Weights
    """A placeholder for each."""
    optional: frozenset[str] = frozenset()
    """Those that keep their values unless the source has others."""
    exporter: str = ""
    """The framework that wrote the architecture, if that is known."""


class ArchitectureFormat(Format):
    """A format into whose graphs weights can be transplanted."""

    has_stored_values: ClassVar[bool] = True
    """False if an architecture is a definition alone, with no values to keep."""
    input_layout_is_known: ClassVar[bool] = False
    """True if an input has its channels first even where no convolution shows it."""
    missing_bias_advice: ClassVar[str] = ""
    """How to take the bias off a layer."""

    @abstractmethod
    def slots(self, source: Source, options: ReadOptions) -> Slots:
        """Returns the weights that an architecture needs."""

    @abstractmethod
    def read_with(self, source: Source, weights: Weights, options: ReadOptions) -> "Model":
        """Lowers the architecture with `weights` in its slots."""

    def with_weights(self, source: Source, weights: Weights, options: ReadOptions) -> Source:
        """Returns a copy of an architecture that is a model object, with `weights` in its slots."""
        raise NotImplementedError


class DefinitionTarget(GraphTarget, ArchitectureFormat):
    """A target whose definition is a file of its own, which a transplant keeps word for word."""

    @abstractmethod
    def write_with(self, architecture: Source, weights: Weights, path: Path) -> WrittenModel:
        """Writes `weights` to `path`, and a copy of the definition beside it."""
