"""The transplant command: matches layers, fills slots, and keeps the result only if it gives the right numbers."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Unpack

from ...core.errors import InputError, UnverifiedError
from ...core.options import Options, PathLike, Paths, ReadOptions, takes_options
from ...core.options.keywords import TransplantKeywords
from ...core.profiles import DEFAULT_RUNTIME
from ...core.signature import Source, WrittenModel
from ...formats.access import read_graph, read_weights, source_context, write_graph
from ...formats.base import DefinitionTarget, GraphTarget
from ...formats.registry import identify, target_of
from ...pipeline.applicability import IgnoredOption, Task, check_options
from ...pipeline.paths import is_same_file
from ...pipeline.preparation import signature_of, transform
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
    source: Paths,
    into: PathLike,
    output: PathLike | None = None,
    *,
    map: PathLike | Mapping[str, Any] | None = None,
    expect: PathLike | None = None,
    dry_run: bool = False,
    **keywords: Unpack[TransplantKeywords],
) -> Report:
    """Puts the weights of `source` into the architecture `into`, a .prototxt or an ONNX file, and writes `output`.

    `map` is a TOML file, or the dict that it would hold. The result is checked against the record `expect`, or else
    against the source's own graph. On any error, `output` is left as it was.

    With `dry_run`, nothing is written, and the report is false if it lists problems.
    """
    options = Options.parse(keywords, "transplant")
    mapping = read_map(map if map is None or isinstance(map, Mapping) else Path(map))
    files = identify(source)
    input_paths = [*files.paths, *(Path(name) for name in (into, expect, map) if isinstance(name, str | os.PathLike))]
    if expect is not None and (not options.parity.verify or options.examples.data is not None):
        message = "--expect checks the result on the record's own inputs. Leave out --no-verify and --data."
        raise IgnoredOption(message, "data" if options.parity.verify else "")
    path = None if dry_run else _checked_output(output, Path(into), input_paths, options)
    task = Task(
        files, target_of(path) if path else None, into=(definition := identify(into)), runs_source=expect is None
    )
    is_graph = task.reads_graph
    architecture_options = _architecture_options(options.reading, is_graph)
    check_options(options, task)
    weights = read_weights(files, options.reading)
    architecture = Architecture(definition, architecture_options)

    framework = mapping.framework or weights.framework
    fitter = Fitter(
        architecture, framework, cache(lambda: Layers(read_graph(files, options.reading)) if is_graph else None)
    )
    matching = Matching(weights, architecture, mapping)
    plan = Accountant(weights, architecture, mapping, matching, fitter).account()

    report = new_report("transplant", files)
    report.facts |= {"into": str(into), "conventions": framework or "unknown"}
    report.notes += weights.notes
    describe_plan(report, plan)
    if path is None:
        describe_matches(report, plan, matching, mapping, weights, architecture.slots)
        report.exit_code = InputError.exit_code if plan.problems else 0
        return report
    if plan.problems:
        raise InputError(f"{files} does not fit {into}. --dry-run prints a map to start from.\n{describe_faults(plan)}")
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
            if is_same_file(path.with_name(copy.name), Path(into)):  # the user's own file stays as it is
                copy.unlink()
    return report


def _architecture_options(options: ReadOptions, source_has_graph: bool) -> ReadOptions:
    """Returns the options for reading the architecture. --inputs sizes it only where the source has no graph."""
    if not source_has_graph and (options.outputs or options.set):
        raise IgnoredOption(
            "--outputs and --set cut the source's graph, and these weights come with none. Leave them out.",
            "outputs" if options.outputs else "set",
        )
    return ReadOptions(plugin=options.plugin, inputs={} if source_has_graph else options.inputs, assume=options.assume)


def _checked_output(output: PathLike | None, into: Path, inputs: list[Path], options: Options) -> Path:
    if output is None or not isinstance(target_of(path := Path(output)), GraphTarget):
        raise InputError("Name a .onnx or .caffemodel file to write with -o, or pass --dry-run.")
    check_destination(path, inputs, options, into)
    return path


def _write(architecture: Architecture, weights: Weights, path: Path, options: Options, report: Report) -> WrittenModel:
    target = target_of(path)
    assert isinstance(target, GraphTarget)
    with source_context(architecture.source):
        if (
            isinstance(target, DefinitionTarget)
            and target is architecture.format
            and options.writing.runtime == DEFAULT_RUNTIME
        ):
            return target.write_with(architecture.source, weights, path)
        model = architecture.lower(weights)
        transform(model, options, target)
        written = write_graph(model, path, options.writing)
    describe_model(report, model, written, target)
    return written


def _judge(source: Source, written: WrittenModel, expect: PathLike | None, options: Options) -> Verdict:
    from ...parity.judge import judge_other
    from ...parity.records.judging import judge_record

    if expect is not None:
        return judge_record(Path(expect), written, options)
    return judge_other(source, signature_of(source, options), written.files, None, options)
