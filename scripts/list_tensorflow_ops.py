"""Writes the table of ops in docs/tensorflow.md from the registry. Run it after adding a lowering."""

from collections import defaultdict
from pathlib import Path

from modelport.formats.tensorflow.ops import lowers
from modelport.formats.tensorflow.schema import KINDS

PAGE = Path(__file__).resolve().parents[1] / "docs/tensorflow.md"
HEADING = "## Ops\n"


def section() -> str:
    groups = defaultdict(list)
    for op, lowering in sorted(lowers.items()):
        if op[0].isupper() and op not in KINDS["random"]:  # lower case is for our own ops, and random ones are refused
            function = getattr(lowering.function, "func", lowering.function)  # it may be a partial
            module = function.__module__.rpartition(".")[2]
            groups["arithmetic" if module == "registry" else module].append(f"`{op}`")
    rows = "".join(f"| {group} | {', '.join(ops)} |\n" for group, ops in sorted(groups.items()))
    count = sum(map(len, groups.values()))
    return (
        f"{HEADING}\nThese {count} ops are lowered, by the modules of `converters/formats/tensorflow/ops/`.\n"
        f"`scripts/list_tensorflow_ops.py` writes this table.\n\n| Module | Ops |\n|---|---|\n{rows}"
    )


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text(encoding="utf-8").partition(HEADING)[0] + section(), encoding="utf-8")
