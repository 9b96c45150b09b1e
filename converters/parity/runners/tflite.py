"""Runs a TensorFlow Lite file in TensorFlow's interpreter."""

from ...interface import Source
from ...options import Options
from ...tables import table
from . import Runner
from .tensorflow import GraphRunner, require_tensorflow


def open_runner(source: Source, options: Options) -> Runner:
    require_tensorflow(source)
    from ...tensorflow.execution.lite import LiteExecutor

    return GraphRunner(source, lambda: LiteExecutor(str(source.paths[0]), options.signature, table("side_effects")))
