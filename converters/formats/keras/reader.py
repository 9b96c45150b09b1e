"""Reads a Keras file."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.arrays import LazyArray
from ...core.errors import UnsupportedError
from ...core.options import ReadOptions
from ...core.signature import Source
from ...graph import Model
from ...graph.registry import Registry
from ..tensorflow.advice import NeedsChoice, advising
from ..tensorflow.fallback import convert_graph
from ..tensorflow.importing import INSTALL, import_tensorflow
from ..tensorflow.ops import lowers
from ..tensorflow.reader import lower_graph
from .ambiguities import AMBIGUITIES
from .execution.file import KerasFile
from .recurrent import OP, recurrent

if TYPE_CHECKING:
    from .execution.tracing import Trace

_lowerings = Registry()
_lowerings.update(lowers)
_lowerings(OP)(recurrent)


def read(source: Source, file: KerasFile, options: ReadOptions) -> Model:
    """Traces the model, and lowers the trace like any TensorFlow graph."""
    traced = _trace(file, options)
    weights = {node: _weight(node, value) for node, value in traced.captured.items()}
    graph = traced.graph.SerializeToString()
    with advising(source, options):
        try:
            model = lower_graph(graph, options, traced.inputs, traced.outputs, weights, _lowerings, traced.layers)
        except UnsupportedError as error:
            if options.engine == "native" or isinstance(error, NeedsChoice) or error.signature is None:
                raise
            return convert_graph(file.loader(options.inputs), error.signature, error.problems)
    return convert_graph(file.loader(options.inputs), model.signature) if options.engine == "tf2onnx" else model


def _trace(file: KerasFile, options: ReadOptions) -> "Trace":
    try:
        import_tensorflow()
    except ImportError as error:
        raise UnsupportedError(f"only Keras can load a Keras file ({error}): {INSTALL}.") from error
    from ..tensorflow.execution.nodes import CannotRun
    from .execution.opening import trace_file
    from .execution.versions import Undecided
    from .rnn_tracing import LoopReplacer

    replacer = LoopReplacer()
    try:
        traced = trace_file(file, options.inputs, replacer.replace)
    except Undecided as error:
        ambiguity = next(one for one in AMBIGUITIES if one.key == error.key)
        raise UnsupportedError(f"{error.subject}, saved by Keras {file.version}: {ambiguity.explain()}") from error
    except CannotRun as error:
        raise UnsupportedError(f"{error}.") from error
    replacer.finish(traced.graph)
    return traced


def _weight(node: str, value: Any) -> tuple[str, LazyArray]:
    """Returns the name and value of a variable, or of a tensor that a layer holds."""
    name = value.name.removesuffix(":0") if hasattr(value, "assign") else node
    return name, LazyArray(tuple(value.shape), np.dtype(value.dtype.as_numpy_dtype), lambda: np.asarray(value.numpy()))
