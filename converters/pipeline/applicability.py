"""Refuses an option that would have no effect on a command's source and target, before any work is done."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..core.assumptions import Ambiguity
from ..core.errors import InputError, UnverifiedError, listed, suggestion
from ..core.options import Options, ReadOptions, flag, names_in
from ..core.signature import Source
from ..formats.access import has_graph, source_context
from ..formats.base import CUTS, DefinitionTarget, Format, GraphTarget, Target
from ..formats.registry import FORMATS, format_of

# These only permit something, and every reader but tf2onnx is native. So none can be ignored.
_ALWAYS_HONOURED = {("force", True), ("trust_source", True), ("engine", "native")}
_CHECKING = ("tolerance", "timeout", "reference_python")
_NEEDING_A_GRAPH = (*names_in("preprocessing"), "data", "report", *_CHECKING)


class IgnoredOption(InputError):
    """An option that would have no effect. `check` drops it where it is only a shared default."""

    def __init__(self, message: str, option: str = "", key: str = "") -> None:
        super().__init__(message)
        self.option = option
        self.key = key
        """The one key of `--assume` that has no effect; its others may."""


class MissingFramework(IgnoredOption, UnverifiedError):
    """The interpreter of `--reference-python` can run neither model."""

    exit_code = UnverifiedError.exit_code


@dataclass(frozen=True)
class Task:
    """The models that a command works on."""

    source: Source
    target: Target | None = None
    """What is written."""
    against: Source | None = None
    """The model that `verify` compares the source with."""
    into: Source | None = None
    """The architecture of a transplant."""
    weights_only: bool = False
    """True if the source's weights are read without its graph."""
    runs_source: bool = True
    """False where a record takes the place of the source."""

    @property
    def models(self) -> list[Source]:
        """The models that are read."""
        return [model for model in (self.source, self.against, self.into) if model]

    @property
    def formats(self) -> list[Format]:
        """The formats that are read."""
        return list(dict.fromkeys(map(format_of, self.models)))

    @property
    def reads_graph(self) -> bool:
        return not self.weights_only and has_graph(self.source)


def check_options(options: Options, task: Task) -> None:
    """Raises IgnoredOption for the first option that differs from its default and would have no effect."""
    changed = options.changed()
    for name, reason in _ignored(set(changed), options, task):
        if name in changed and not any((name, changed[name]) == pair for pair in _ALWAYS_HONOURED):
            raise IgnoredOption(f"{flag(name)} {reason}. Leave it out.", name)
    _check_assumptions(options.reading, task)
    python, target = options.parity.reference_python, task.target
    if (
        python
        and isinstance(target, GraphTarget)
        and not _runs_a_source_there(task)
        and not target.is_installed_in(python)
    ):
        raise MissingFramework(
            f"--reference-python {python} is to run the written net, but it is no Python with {target.title}. "
            "Name one that is, or leave the option out.",
            "reference_python",
        )


def _check_assumptions(options: ReadOptions, task: Task) -> None:
    """Refuses a key or a value of `--assume` that these formats do not have, or that is about no layer of theirs."""
    ambiguities = {ambiguity.key: ambiguity for known in task.formats for ambiguity in known.ambiguities}
    has_code = options.plugin or options.custom_objects or options.trust_source  # which may make any layer
    for key, value in options.assume.items():
        if key not in ambiguities:
            titles = " or ".join(known.title for known in task.formats)
            message = f"--assume {key} does not apply to a {titles} source.{suggestion(key, ambiguities)}"
            is_misspelt = not any(key == ambiguity.key for known in FORMATS for ambiguity in known.ambiguities)
            raise InputError(message) if is_misspelt else IgnoredOption(message, "assume", key)
        ambiguity = ambiguities[key]
        if value not in ambiguity.readings:
            raise InputError(f"Bad value for --assume {key}: choose one of {listed(ambiguity.readings)}.")
        if ambiguity.layers and not has_code and not any(_may_have(model, ambiguity) for model in task.models):
            message = f"--assume {key} does not apply: the model has no {' or '.join(ambiguity.layers)}. Leave it out."
            raise IgnoredOption(message, "assume", key)


def _may_have(model: Source, ambiguity: Ambiguity) -> bool:
    if ambiguity not in format_of(model).ambiguities:
        return False
    with source_context(model):
        types = format_of(model).layer_types(model)
    return types is None or not types.isdisjoint(ambiguity.layers)


def _ignored(changed: set[str], options: Options, task: Task) -> Iterator[tuple[str, str]]:
    """Yields the options that cannot act on this task, each with the reason."""
    if task.target:
        for name in sorted(changed & names_in("writing", "compression") - task.target.write_options):
            targets = [known.title for known in FORMATS if isinstance(known, Target) and name in known.write_options]
            yield name, f"applies only when writing {' or '.join(targets)} files"
    if reading := changed & names_in("reading"):
        for name in sorted(reading - _reading_options(task)):
            what = "graph" if task.reads_graph else "weights"
            yield name, f"does not apply to the {what} of this {format_of(task.source).describe(task.source)} source"
    is_definition = task.into and task.target is format_of(task.into) and isinstance(task.target, DefinitionTarget)
    if is_definition and "runtime" not in changed:
        yield "caffe_layers", "does not apply to a definition that is kept as it is"
    if task.weights_only:
        for name in _NEEDING_A_GRAPH:
            yield name, "does not apply to the weights alone, which are compared bit for bit"
    if not options.parity.verify:
        for name in _CHECKING:
            if name != "timeout" or options.compression.precision not in ("fp16", "int8"):  # it bounds their search
                yield name, "is for checking parity, which --no-verify skips"
        if options.compression.precision != "fp16" or options.compression.calibration is not None:
            yield "data", "is for checking the result, which --no-verify skips"
    if pixels := changed & names_in("examples", without={"data", "labels"}):
        from ..data.datasets import holds_images

        if not any(map(holds_images, (options.examples.data, options.compression.calibration))):
            yield min(pixels), "can only act on image files, and none are given: arrays reach the model as they are"
    if "reference_python" in changed and not _may_run_anything_there(task):
        titles = [known.title for known in FORMATS if known.takes_reference_python]
        yield "reference_python", f"applies only where a model of {' or '.join(titles)} is run"


def _reading_options(task: Task) -> frozenset[str]:
    source, known = task.source, format_of(task.source)
    with source_context(source):
        acting = known.graph_options(source) if task.reads_graph else known.weights_options(source)
    if task.against:
        acting |= format_of(task.against).graph_options(task.against) & {"assume", "explicit_state", "signature"}
    if task.into:
        acting |= format_of(task.into).graph_options(task.into) - CUTS - {"blob"} | {"inputs"}
    return acting


def _runs_a_source_there(task: Task) -> bool:
    return task.runs_source and task.reads_graph and format_of(task.source).takes_reference_python


def _may_run_anything_there(task: Task) -> bool:
    others = [task.target, task.against and format_of(task.against)]
    is_dry_run = task.into is not None and task.target is None
    return (
        is_dry_run
        or _runs_a_source_there(task)
        or any(isinstance(known, Format) and known.takes_reference_python for known in others)
    )
