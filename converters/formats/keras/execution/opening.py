"""Loads a screened Keras file, restores what its layers meant, and traces it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

from ...tensorflow.execution.nodes import CannotRun
from ...tensorflow.execution.stored import Stored
from .file import KerasFile
from .loading import default_settings, import_keras, load_model
from .theano import as_on_theano
from .tracing import Trace, trace
from .versions import Version, as_saved


def trace_file(
    file: KerasFile, shapes: Mapping[str, Any], prepare: Callable[[Any, Any], None] = lambda keras, model: None
) -> Trace:
    """Returns the trace of the file's model. `prepare` may change the model once it is loaded."""
    python = sys.implementation.cache_tag
    if file.bytecode_for not in (None, python):
        raise CannotRun(f"a Lambda holds bytecode for {file.bytecode_for}, and this Python is {python}")
    keras, version = import_keras(file.version), Version(file.version)
    with default_settings(keras):
        model = load_model(keras, file)
        if file.backend == "theano":
            as_on_theano(keras, model, version)
        prepare(keras, model)
        with as_saved(model, version, file.assumed):
            return trace(keras, model, shapes)


def load(file: list[Any], shapes: Mapping[str, Any]) -> Stored:
    """Returns the graph for TensorFlow to run. `file` holds the fields of a KerasFile."""
    return trace_file(KerasFile(*file), shapes).stored()
