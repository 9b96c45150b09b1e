"""Has tf2onnx convert what the native reader cannot: whole, in another process, and taking nothing on trust."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....core.errors import (
    InputError,
    ModelportError,
    Problem,
    ProblemKind,
    UnsupportedError,
    describe_problems,
    listed,
)
from ....core.files import mapping_copies
from ....core.options import ReadOptions
from ....core.progress import step
from ....core.signature import File, Origin, Signature, Source
from ....graph import Model, dtype
from ....graph.values import known_dims
from ..execution.loader import Loader
from ..importing import INSTALL, is_installed

# In the file, our names have prefixes that keep them apart from tf2onnx's.
INPUT, OUTPUT = "modelport.input/", "modelport.output/"

GAVE_UP = "it cannot convert this graph. Leave out what is not supported with --inputs or --outputs"
_OP_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_>]*")


def convert_graph(loader: Loader, signature: Signature, problems: Sequence[Problem] = ()) -> Model:
    """Returns tf2onnx's model of the part of a graph that `signature` selects. `problems` stopped the native reader."""
    if damage := [one for one in problems if one.kind is ProblemKind.MALFORMED or not _OP_NAME.fullmatch(one.op)]:
        raise InputError(
            f"these nodes do not fit their ops:\n{describe_problems(damage)}\n"
            "Is the file damaged? Fetch it again. If it is sound, try --engine tf2onnx."
        )
    try:
        model = convert_with(f"{__name__}.worker:translate_graph", loader, signature)
    except UnsupportedError as error:
        native = f"cannot be converted:\n{describe_problems(problems)}\n" if problems else ""
        raise UnsupportedError(f"{native}{error}", problems, signature) from error
    if problems:
        model.facts["forced_by"] = sorted({problem.op for problem in problems})
    return model


def convert_with(translator: str, *arguments: Any) -> Model:
    """Returns the model that `translator(*arguments)` makes in a worker process.

    `translator` names a function as `module:name`. It returns an ONNX ModelProto and its Signature.
    """
    from ...onnx.reader import read as read_onnx

    if missing := [package for package in ("tensorflow", "tf2onnx") if not is_installed(package)]:
        raise UnsupportedError(f"The fallback, tf2onnx, needs {listed(missing)}: {INSTALL}.")
    with step("Running tf2onnx"), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "tf2onnx.onnx")
        result = _save_in_subprocess(path, translator, arguments)
        if not isinstance(result, Signature):
            raise _failure(result) if isinstance(result, str) else result
        try:  # tf2onnx leaves an op that it does not know in the file as it is; the reader refuses that
            with mapping_copies():
                model = read_onnx(Source("onnx", (File(path, "onnx"),)), ReadOptions())
        except InputError as error:  # its words are about a file that the user never sees
            raise _failure(GAVE_UP) from error
        except UnsupportedError as error:
            lacking = sorted({problem.op for problem in error.problems})
            raise _failure(f"it cannot convert {listed(lacking)}" if lacking else GAVE_UP) from error
    _adopt(model, result)
    return model


def _save_in_subprocess(path: Path, translator: str, arguments: Sequence[Any]) -> Signature | ModelportError | str:
    from ....core.worker.calls import Subprocess
    from ....core.worker.process import WorkerFailed

    try:
        with closing(Subprocess()) as worker:
            result: Signature | ModelportError | str = worker.call(
                f"{__name__}.worker:save", path, translator, arguments
            )
    except WorkerFailed as error:
        return GAVE_UP if error.status is None else f"it ended with status {error.status}"
    return result


def _adopt(model: Model, signature: Signature) -> None:
    """Makes it a model of the source. Inner tensors get no origin: tf2onnx may transpose one and keep its name."""
    for values, prefix in ((model.inputs, INPUT), (model.outputs, OUTPUT)):
        for name, value in values.items():
            value.name = name.removeprefix(prefix)
    inputs = [spec for spec in signature.inputs if spec.name in model.inputs]
    outputs = [
        replace(spec, dtype=dtype(model.outputs[spec.name]), dims=known_dims(model.outputs[spec.name]))
        for spec in signature.outputs
    ]
    counts = signature.op_counts or model.signature.op_counts
    model.signature = Signature(inputs, outputs, signature.fixed_inputs, counts)
    model.origins = {model.inputs[spec.name]: Origin(spec.tensor, spec.name, "Input") for spec in inputs}
    model.usual_layout = "NHWC"
    model.facts["engine"] = "tf2onnx"
    model.unverified_notes.append(
        "tf2onnx gets some graphs wrong without saying so. Check this one with `modelport verify`."
    )


def _failure(reason: str) -> UnsupportedError:
    return UnsupportedError(f"The fallback, tf2onnx, failed: {reason.rstrip('. ')}.")
