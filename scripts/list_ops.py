"""Writes docs/ops.md from the registries of the readers and the writers. Run it after adding an op or a rewrite."""

import dis
import inspect
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import onnx

from modelport.core.tables import table
from modelport.formats.caffe import layers as caffe
from modelport.formats.caffe.writer import legalize
from modelport.formats.caffe.writer.emit.layers import emits as caffe_emits
from modelport.formats.caffe2 import ops as caffe2
from modelport.formats.darknet import layers as darknet
from modelport.formats.darknet.layers.activations import ACTIVATIONS
from modelport.formats.pytorch.writer.emit import emits as pytorch_emits
from modelport.formats.tensorflow import ops as tensorflow
from modelport.formats.tensorflow.schema import KINDS
from modelport.formats.tflite import ops as tflite
from modelport.graph.registry import Registry

PAGE = Path(__file__).resolve().parents[1] / "docs/ops.md"

TEMPLATE = """# Ops

What each reader and each writer takes. Some forms of an op may still be refused: each format's page has those limits.
To check one model, run `modelport inspect` on it, with `--target` for a writer. `scripts/list_ops.py` writes this page.

## Reading TensorFlow

These also serve for [Keras and TensorFlow.js](keras.md).
[Loops and branches](tensorflow.md#loops-and-branches) convert too.

{tensorflow}

## Reading TensorFlow Lite

A Flex operator is read like TensorFlow's op. See [TensorFlow Lite](tflite.md#operators).

{tflite}

## Reading Caffe

[Caffe's forks](caffe-forks.md#layers-of-forks) says from which fork each layer comes that BVLC Caffe lacks.

{caffe}

## Reading Caffe2

See [Caffe2](caffe2.md#operators).

{caffe2}

## Reading Darknet

The sections of a [`.cfg`](darknet.md#what-is-read), with their other spellings:

{darknet}

The activations:

{darknet_activations}

## Writing PyTorch

Every source is first read into ONNX's operators. These can be [written as PyTorch](writing-pytorch.md):

{pytorch}

## Writing Caffe

These ONNX operators can be [written as Caffe](writing-caffe.md):

{caffe_writer}

A conversion's result counts the rewrites that it applied, by these names:

| Rewrite | What it does |
|---|---|
{rewrites}
"""


def names(ops: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{op}`" for op in sorted(set(ops), key=lambda op: (op.lower(), op))), 120)


def lowered(registry: Registry) -> set[str]:
    """Returns the ops of a registry, without those that are there only to explain a refusal."""
    return {op for op, lowering in registry.items() if can_return(lowering.function)}


def can_return(function: Callable[..., Any]) -> bool:
    code = inspect.unwrap(getattr(function, "func", function))  # it may be a partial
    return any(instruction.opname.startswith("RETURN") for instruction in dis.get_instructions(code))


def with_aliases(ops: set[str], format_name: str) -> set[str]:
    return ops | {alias for alias, op in table(format_name)["aliases"].items() if op in ops}


def rewrite_row(function: Callable[..., Any]) -> str:
    summary = " ".join(str(inspect.getdoc(function)).partition("\n\n")[0].split())
    escaped = summary.replace("|", r"\|").replace("`", "")
    return f"| `{function.__name__}` | `{escaped}` |"


def page_text() -> str:
    rules = [*legalize.PATTERNS, *legalize.STOCK_RULES, *legalize.selection.last]
    written = {*caffe_emits, *(op for rule in rules for op in rule.op_types)}
    rules += [*legalize.substitutes.first, *legalize.substitutes.rewrites, *legalize.economy.rewrites]
    passes = {legalize.economy.share_filled_blobs, legalize.substitutes.compute_constants}
    return TEMPLATE.format(
        # Lower case is for our own ops.
        tensorflow=names(op for op in lowered(tensorflow.lowers) if op[0].isupper() and op not in KINDS["random"]),
        tflite=names(lowered(tflite.lowers)),
        caffe=names(lowered(caffe.lowers) - {"SharedMemory"}),  # which is our own
        caffe2=names(with_aliases(lowered(caffe2.lowers), "caffe2")),
        darknet=names(with_aliases({*lowered(darknet.lowers), *table("darknet")["losses"]}, "darknet")),
        darknet_activations=names(ACTIVATIONS),
        pytorch=names(pytorch_emits),
        caffe_writer=names(filter(onnx.defs.has, written)),
        rewrites="\n".join(sorted(map(rewrite_row, {rule.function for rule in rules} | passes))),
    )


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
