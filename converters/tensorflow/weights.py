"""The weights of a TensorFlow checkpoint or graph."""

from ..errors import InputError, ModelportError, UnsupportedError, listed
from ..interface import Source
from ..options import Options
from ..weights import Weights
from ..weights.naming import classified, is_training
from .checkpoint import Checkpoint, read_checkpoint
from .loading import model_files
from .parameters import graph_weights


def read_weights(source: Source, options: Options) -> Weights:
    """A checkpoint's tensors go by their keys. Its meta graph, where there is one, tells their roles."""
    if source.format == "tflite":
        raise UnsupportedError("the weights of a TensorFlow Lite file are not read. Convert it to ONNX, and name that.")
    graph, prefix = model_files(source)
    if prefix is None or source.format == "saved_model":
        return graph_weights(source, options)
    checkpoint = read_checkpoint(prefix)
    notes = _left_out(checkpoint)
    stored = classified(checkpoint.tensors, "tensorflow", notes)
    if graph is None:
        return stored
    try:
        used = graph_weights(source, options, checkpoint.tensors)
    except ModelportError as error:
        if source.format == "meta" or options.outputs or options.inputs:
            raise
        return Weights(stored.items(), stored.framework, [*notes, f"{graph} was of no use for the roles: {error}"])
    return used if options.outputs or options.inputs else Weights({**stored, **used}.items(), stored.framework, notes)


def _left_out(checkpoint: Checkpoint) -> list[str]:
    if gaps := [name for name in checkpoint.incomplete if not is_training(name)]:
        raise InputError(f"some slices of {listed(gaps)} are missing. Save the checkpoint again, with all its parts.")
    others = [name for name in (*checkpoint.strings, *checkpoint.unreadable) if not name.startswith("_")]
    kinds = {"they hold no numbers": others, "only a part of this training state is stored": checkpoint.incomplete}
    return [f"Skipped {listed(names, 4)}: {reason}." for reason, names in kinds.items() if names]
