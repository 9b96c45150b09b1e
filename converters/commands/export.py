"""Writes the weights alone, and reads them back bit for bit."""

import hashlib
from pathlib import Path

import numpy as np

from ..core.arrays import LazyArray
from ..core.errors import InputError, listed
from ..core.options import Options, ReadOptions
from ..core.progress import step
from ..core.signature import Source
from ..core.staging import staged
from ..core.tables import table
from ..formats.access import read_weights, source_context
from ..formats.base import WeightsTarget
from ..formats.registry import identify
from ..reporting import MismatchError, Report, Table
from ..weights import Weights
from ..weights.conventions import check_layouts_known, relaid
from ..weights.state_dict import as_state_dict
from .describe import new_report


def export(source: Source, target: WeightsTarget, output: Path, options: Options) -> Report:
    """Writes the weights of `source`, and keeps the file only if they read back the same."""
    weights = _weights(source, options)
    report = _describe(new_report("convert", source), weights)
    with staged(output) as scratch:
        with step(f"Writing {output.name}"), source_context(source):
            target.write_weights(weights, scratch)
        if options.parity.verify and not _compare(report, weights, read_weights(identify(scratch), ReadOptions())):
            raise MismatchError(
                f"The weights read back differ from those of {source}, so {output} was not written.", report
            )
    report.written = [str(output)]
    return report


def verify_export(source: Source, against: Source, options: Options) -> Report:
    """Compares exported weights with their source. The report is false unless they are the same, bit for bit."""
    weights, actual = _weights(source, options), read_weights(against, ReadOptions())
    other_names = actual.keys() - weights.keys()
    if other_names and not other_names.isdisjoint(renamed := _in_layout("pytorch", weights)):
        weights = renamed
    elif not _same_layouts(weights, actual):  # it was exported with --layout, and kept its names
        attempts = (relaid(framework, weights) for framework in table("layouts"))
        weights = next((attempt for attempt in attempts if _same_layouts(attempt, actual)), weights)
    return _compare(_describe(new_report("verify", source), weights), weights, actual)


def _weights(source: Source, options: Options) -> Weights:
    weights = read_weights(source, options.reading)
    if not weights:
        raise InputError(f"{source}: this model holds no weights. Name the file that has them too.")
    if options.writing.layout is None:
        return weights
    with source_context(source):
        check_layouts_known(options.writing.layout, weights)
        return _in_layout(options.writing.layout, weights)


def _in_layout(framework: str, weights: Weights) -> Weights:
    moved = relaid(framework, weights)
    return as_state_dict(moved) if table("layouts")[framework].get("state_dict") else moved


def _same_layouts(weights: Weights, actual: Weights) -> bool:
    shared = [(weights[name], other) for name, other in actual.items() if name in weights and other.layout]
    return all((one.layout, one.gates) == (other.layout, other.gates) for one, other in shared)


def _describe(report: Report, weights: Weights) -> Report:
    report.facts |= {"tensors": len(weights), "parameters": sum(weight.tensor.size for weight in weights.values())}
    report.notes += weights.notes
    if unclassified := [name for name, weight in weights.items() if weight.role is None]:
        report.notes.append(f"Unclassified, and kept as stored: {listed(unclassified, 4)}.")
    return report


def _compare(report: Report, expected: Weights, actual: Weights) -> Report:
    rows = [[name, "is not in the source"] for name in actual if name not in expected]
    with step("Reading back", len(expected)) as advance:
        for name, weight in expected.items():
            if difference := _difference(actual[name].tensor, weight.tensor) if name in actual else "is missing":
                rows.append([name, difference])
            advance(1)
    report.facts["read_back"] = "FAILED" if rows else "bit for bit"
    if rows:
        report.tables.append(Table("Differences", ["weight", "difference"], rows))
        report.exit_code = MismatchError.exit_code
    return report


def _difference(actual: LazyArray, expected: LazyArray) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype} {list(actual.shape)} instead of {expected.dtype} {list(expected.shape)}"
    return None if _digest(actual) == _digest(expected) else "has other values"


def _digest(array: LazyArray) -> bytes:
    """Hashes an array, so that only one of two that are compared is in memory at a time."""
    digest = hashlib.sha256()
    for block in array.blocks():
        digest.update(block.view(np.uint8).data)
    return digest.digest()
