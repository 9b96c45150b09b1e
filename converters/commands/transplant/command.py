"""The command: match, account, write, and keep the result only if it computes the right numbers."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ...core.assumptions import check_assumptions
from ...core.errors import InputError, UnverifiedError
from ...core.options import Options, PathLike, Paths
from ...core.signature import Source, WrittenModel
from ...formats.caffe.ambiguities import AMBIGUITIES, BN
from ...formats.caffe.writer.beside_prototxt import write_beside_prototxt
from ...formats.registry import identify, read_graph, read_weights, source_context, target_of, write_graph
from ...reporting.report import Report, Verdict
from ...weights import Weights
from ..applicability import IgnoredOption, Task, refuse_for_target
from ..describe import describe_model, new_report
from ..load import transform
from ..paths import is_prototxt_of
from ..publishing import check_destination, published
from ..usage import check_options, task_of
from ..verify import signature_of
from .accounting import Accountant
from .architecture import Architecture
from .features import Layers
from .fitting import Fitter
from .mapfile import read_map
from .matching import Matching
from .reporting import describe_faults, describe_matches, describe_plan


def transplant(
    source: Paths,
    into: PathLike,
    output: PathLike | None = None,
    *,
    map: PathLike | Mapping[str, Any] | None = None,
    expect: PathLike | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Report:
    """Puts the weights of `source` into the architecture `into`, a .prototxt or an ONNX file, and writes `output`.

    `map` is a TOML file, or the dict that it would hold. The result is checked against the record `expect`, or else
    against the source's own graph. On any error, `output` is left as it was.

    With `dry_run`, nothing is written, and the report is false if it lists problems.
    """
    settings = Options.parse(options, "transplant")
    mapping = read_map(map if map is None or isinstance(map, Mapping) else Path(map))
    files = identify(source)
    given = [*files.paths, *(Path(name) for name in (into, expect, map) if isinstance(name, str | os.PathLike))]
    if expect is not None and (not settings.verify or settings.data is not None):
        message = "--expect checks the result on the record's own inputs. Leave out --no-verify and --data."
        raise IgnoredOption(message, "data" if settings.verify else "")
    path = None if dry_run else _checked_output(output, Path(into), given, settings)
    task = task_of(files, target_of(path) if path else None, into=identify(into).format, runs_source=expect is None)
    is_graph = task.has_graph
    architecture_options = _architecture_options(settings, task)
    check_options(settings, task)
    weights = read_weights(files, settings)
    architecture = Architecture(Path(into), architecture_options)

    framework = mapping.framework or weights.framework
    fitter = Fitter(architecture, framework, cache(lambda: Layers(read_graph(files, settings)) if is_graph else None))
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
    if settings.verify and expect is None and not is_graph:
        raise UnverifiedError(
            f"{files}: the weights fit, but they come with no graph to check the result against. "
            "Pass --expect RECORD.npz, or --no-verify."
        )

    with published(report, path, settings) as scratch:
        written = _write(architecture, plan.weights(architecture.slots), scratch, settings, report)
        if settings.verify:
            report.parity = _judge(files, written, expect, settings)
        if architecture.is_caffe and is_prototxt_of(path, architecture.path):
            scratch.with_suffix(".prototxt").unlink()
    return report


def _architecture_options(options: Options, task: Task) -> Options:
    """--inputs, --outputs and --set are about the source. Where that has no graph, --inputs can size the other."""
    if not task.has_graph and (options.outputs or options.set):
        raise IgnoredOption(
            "--outputs and --set cut the source's graph, and these weights come with none. Leave them out.",
            "outputs" if options.outputs else "set",
        )
    assume = {key: value for key, value in options.assume.items() if key != BN.key}  # that one is about stored blobs
    forks = {ambiguity.key for ambiguity in AMBIGUITIES}  # any other key is the source's to check
    check_assumptions({key: value for key, value in assume.items() if key in forks}, AMBIGUITIES, "Caffe")
    return Options(plugin=options.plugin, inputs={} if task.has_graph else options.inputs, assume=assume)


def _checked_output(output: PathLike | None, into: Path, given: list[Path], options: Options) -> Path:
    if output is None or target_of(path := Path(output)) == "weights":
        raise InputError("Name a .onnx or .caffemodel file to write with -o, or pass --dry-run.")
    refuse_for_target(options, target_of(path))
    check_destination(path, given, options, into)
    return path


def _write(architecture: Architecture, weights: Weights, path: Path, options: Options, report: Report) -> WrittenModel:
    target = target_of(path)
    with source_context(architecture.source):
        if architecture.is_caffe and target == "caffe":
            return write_beside_prototxt(architecture.path, weights, path)
        model = architecture.lower(weights)
        transform(model, options, target)
        written = write_graph(model, path, options)
    describe_model(report, model, target)
    return written


def _judge(source: Source, written: WrittenModel, expect: PathLike | None, options: Options) -> Verdict:
    from ...parity.judge import judge_other
    from ...parity.records import judge_record

    if expect is not None:
        return judge_record(Path(expect), written, options)
    return judge_other(source, signature_of(source, options), written.files, None, options)
