"""What a transplant tells the user."""

import re
from collections import Counter
from dataclasses import replace

from ...core.errors import listed
from ...reporting import Report, Table
from ...weights import Weights
from .accounting import LEFT_OVER, MISSING, Plan
from .mapfile import Map, quoted
from .matching import Group, Matching

_FOLDED_NAME = re.compile(r"(onnx::[A-Za-z]+_)?\d+")
_FOLDED = (
    "PyTorch gives numbers to the tensors that it folds, such as a batch norm into its convolution. If it made this "
    "architecture, export that again with do_constant_folding=False and training=TrainingMode.PRESERVE."
)


def describe_faults(plan: Plan) -> str:
    """Returns the plan's problems as text, under their headings."""
    lines = []
    for heading, found in plan.problems.items():
        lines += [f"{heading}:", *(f"  {text}" for text in found.values())]
    if any(map(_FOLDED_NAME.fullmatch, plan.problems.get(MISSING, ()))):
        lines.append(_FOLDED)
    return "\n".join(lines)


def describe_plan(report: Report, plan: Plan) -> None:
    """Reports how often each change was made, and every tensor that was not used."""
    report.facts["filled"] = len(plan.filled)
    if changes := Counter(step for filled in plan.filled.values() for step in filled.steps):
        report.facts["changes"] = dict(changes)
    for reason in dict.fromkeys(plan.unused.values()):
        names = [name for name, why in plan.unused.items() if why == reason]
        report.notes.append(f"Not used ({reason}): {listed(names, 4)}.")


def describe_matches(
    report: Report, plan: Plan, matching: Matching, mapping: Map, weights: Weights, slots: Weights
) -> None:
    """Adds the tables of --dry-run: the matches, the problems, and a map to start from."""
    rows = [[name, " + ".join(filled.sources), ", ".join(filled.steps)] for name, filled in plan.filled.items()]
    report.facts["problems"] = sum(map(len, plan.problems.values()))
    report.tables.append(Table("Matches", ["slot", "source", "changes"], rows))
    report.tables += [
        Table(heading, ["problem"], [[text] for text in found.values()]) for heading, found in plan.problems.items()
    ]
    loose = {source: [layer] for layer, source in matching.pairs.items() if source != layer}
    lines = [*replace(mapping, rename=mapping.rename | loose).lines(), *_guesses(plan, matching, weights, slots)]
    report.tables.append(Table("A map to start from", ["# map.toml"], [[line] for line in lines]))


def _guesses(plan: Plan, matching: Matching, weights: Weights, slots: Weights) -> list[str]:
    """For each layer that is left over, an empty one whose largest tensor is as large. The user has to confirm them."""

    def by_size(groups: dict[str, Group], tensors: Weights, heading: str) -> list[tuple[str, int]]:
        return [
            (layer, max(tensors[name].tensor.size for name in group.tensors))
            for layer, group in groups.items()
            if any(name in plan.problems.get(heading, ()) for name in group.tensors)
        ]

    empty: dict[int, list[str]] = {}
    for layer, size in reversed(by_size(matching.targets, slots, MISSING)):
        empty.setdefault(size, []).append(layer)
    guesses = [
        f"# {quoted(layer)} = {quoted(empty[size].pop() if empty.get(size) else '?')}"
        for layer, size in by_size(matching.sources, weights, LEFT_OVER)
    ]
    return ["# Guessed from sizes alone: check each one before you use it.", *guesses] if guesses else []
