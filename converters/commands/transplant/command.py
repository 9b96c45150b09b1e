"""The transplant command: matches layers, fills slots, and keeps the result only if it gives the right numbers."""

import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Unpack

from ...core.errors import InputError, UnsupportedError, UnverifiedError, listed
from ...core.options import ModelLike, Options, PathLike, ReadOptions, takes_options
from ...core.options.keywords import TransplantKeywords
from ...core.profiles import DEFAULT_RUNTIME
from ...core.signature import InMemory, Source, WrittenModel
from ...formats.access import read_graph, read_weights, source_context, write_graph
from ...formats.base import DefinitionTarget, GraphTarget, WeightsTarget
from ...formats.registry import target_of
from ...graph import Model
from ...pipeline.applicability import IgnoredOption, Task, check_options
from ...pipeline.paths import is_same_file
from ...pipeline.preparation import signature_of, transform
from ...pipeline.sources import identify_model, sized_like
from ...reporting import Report, Verdict
from ...weights import Weights
from ..describe import describe_model, new_report
from ..publishing import check_destination, published
from .accounting import Accountant
from .architecture import Architecture
from .features import Layers
from .fitting import Fitter
from .mapfile import read_map
from .matching import Matching
from .reporting import describe_faults, describe_matches, describe_plan


@takes_options("transplant")
def transplant(
    source: ModelLike,
    into: ModelLike,
    output: PathLike | None = None,
    *,
    map: PathLike | Mapping[str, Any] | None = None,
    expect: PathLike | None = None,
    dry_run: bool = False,
    **keywords: Unpack[TransplantKeywords],
) -> Report:
    """Puts the weights of `source` into the architecture `into`, and writes `output`.

    `into` is a .prototxt, an ONNX file or a PyTorch module. For a module, a .safetensors output is its state dict.

    `map` is a TOML file, or the dict that it would hold. The result is checked against the record `expect`, or else
    against the source's own graph. On any error, `output` is left as it was.

    With `dry_run`, nothing is written, and the report is false if it lists problems.
    """
    files, options = identify_model(source, Options.parse(keywords, "transplant"))
    definition = identify_model(into, Options())[0]
    mapping = read_map(map if map is None or isinstance(map, Mapping) else Path(map))
    input_paths = [*files.paths, *(Path(name) for name in (into, expect, map) if isinstance(name, str | os.PathLike))]
    if expect is not None and (not options.parity.verify or options.examples.data is not None):
        message = "--expect checks the result on the record's own inputs. Leave out --no-verify and --data."
        raise IgnoredOption(message, "data" if options.parity.verify else "")
    path = None if dry_run else _checked_output(output, definition, input_paths, options)
    task = Task(files, target_of(path) if path else None, into=definition, runs_source=expect is None)
    is_graph = task.reads_graph
    architecture_options = _architecture_options(options.reading, is_graph)
    check_options(options, task)
    weights = read_weights(files, options.reading)
    if definition.in_memory and is_graph:
        definition = sized_like(definition, files, options)
    architecture = Architecture(definition, architecture_options)

    framework = mapping.framework or weights.framework
    graph = cache(lambda: read_graph(files, options.reading))
    fitter = Fitter(architecture, framework, cache(lambda: Layers(graph()) if is_graph else None))
    may_guess = is_graph and options.parity.verify  # only parity can tell whether a pair by place is right
    matching = Matching(weights, architecture, mapping, lambda: _if_readable(graph) if may_guess else None)
    plan = Accountant(weights, architecture, mapping, matching, fitter).account()

    report = new_report("transplant", files)
    report.facts |= {"into": str(definition), "conventions": framework or "unknown"}
    report.notes += weights.notes
    describe_plan(report, plan)
    if matching.by_place:
        report.notes.append(f"Paired by their place in the two graphs, not by name: {listed(matching.by_place, 4)}.")
    if path is None:
        describe_matches(report, plan, matching, mapping, weights, architecture.slots)
        report.exit_code = InputError.exit_code if plan.problems else 0
        return report
    if plan.problems:
        raise InputError(
            f"{files} does not fit {definition}. --dry-run prints a map to start from.\n{describe_faults(plan)}"
        )
    if options.parity.verify and expect is None and not is_graph:
        raise UnverifiedError(
            f"{files}: the weights fit, but they come with no graph to check the result against. "
            "Pass --expect RECORD.npz, or --no-verify."
        )

    with published(report, path, options.parity) as scratch:
        written = _write(architecture, plan.weights(architecture.slots), scratch, options, report)
        if options.parity.verify:
            report.parity = _judge(files, written, expect, options)
        for copy in written.files.paths:
            if any(is_same_file(path.with_name(copy.name), own) for own in definition.paths):
                copy.unlink()  # the user's own file stays as it is
    return report


def _architecture_options(options: ReadOptions, source_has_graph: bool) -> ReadOptions:
    """Returns the options for reading the architecture. --inputs sizes it only where the source has no graph."""
    if not source_has_graph and (options.outputs or options.set):
        raise IgnoredOption(
            "--outputs and --set cut the source's graph, and these weights come with none. Leave them out.",
            "outputs" if options.outputs else "set",
        )
    return ReadOptions(plugin=options.plugin, inputs={} if source_has_graph else options.inputs, assume=options.assume)


def _if_readable(graph: Callable[[], Model]) -> Model | None:
    try:
        return graph()
    except (InputError, UnsupportedError):
        return None


def _checked_output(output: PathLike | None, into: Source, inputs: list[Path], options: Options) -> Path:
    if output is None or not (isinstance(target_of(Path(output)), GraphTarget) or into.in_memory):
        raise InputError("Name a .onnx or .caffemodel file to write with -o, or pass --dry-run.")
    path = Path(output)
    if options.writing.layout:
        raise IgnoredOption("--layout does not apply: the architecture sets the layouts. Leave it out.", "layout")
    check_destination(path, inputs, options, next(iter(into.paths), None))
    return path


def _write(architecture: Architecture, weights: Weights, path: Path, options: Options, report: Report) -> WrittenModel:
    target = target_of(path)
    if isinstance(target, WeightsTarget):
        module = architecture.with_weights(weights)
        without_example = Source(module.format, (), module.in_memory and InMemory(module.in_memory.model))
        target.write_weights(read_weights(without_example, ReadOptions()), path)  # its roles would take another export
        return WrittenModel(module)
    assert isinstance(target, GraphTarget)
    with source_context(architecture.source):
        if (
            isinstance(target, DefinitionTarget)
            and target is architecture.format
            and options.writing.runtime == DEFAULT_RUNTIME
        ):
            if options.reading.inputs:
                report.notes.append(_kept_shapes_note(architecture))
            return target.write_with(architecture.source, weights, path)
        model = architecture.lower(weights)
        transform(model, options, target)
        written = write_graph(model, path, options.writing)
    describe_model(report, model, written, target)
    return written


def _kept_shapes_note(architecture: Architecture) -> str:
    note = f"{architecture.source} is kept word for word, so --inputs does not change the shapes that it declares."
    if not architecture.options.inputs:
        return f"{note} It applies to the source only."
    return f"{note} To have it written anew with yours, name a --runtime other than {DEFAULT_RUNTIME}."


def _judge(source: Source, written: WrittenModel, expect: PathLike | None, options: Options) -> Verdict:
    from ...parity.judge import judge_other
    from ...parity.records.judging import judge_record

    if expect is not None:
        return judge_record(Path(expect), written, options)
    return judge_other(source, signature_of(source, options), written.files, None, options)
