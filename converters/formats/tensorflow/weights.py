"""The weights of a TensorFlow checkpoint or graph."""

from collections import Counter
from dataclasses import replace

from ...core.errors import InputError, UnsupportedError, listed
from ...core.options import ReadOptions
from ...core.signature import Source
from ...weights import Weights
from ...weights.naming import classified, is_training
from .checkpoint import Checkpoint, read_checkpoint
from .detection import form_of
from .loading import model_files
from .parameters import graph_weights


def read_weights(source: Source, options: ReadOptions) -> Weights:
    """Returns the weights of a graph or a checkpoint.

    A checkpoint's tensors go by their keys. Its meta graph, where there is one, tells their roles.
    """
    graph, prefix = model_files(source)
    if prefix is None or form_of(source) == "saved_model":
        return graph_weights(source, options)
    checkpoint = read_checkpoint(prefix)
    stored = classified(checkpoint.tensors, "tensorflow", _left_out(checkpoint))
    if graph is None:
        layers = _layers_of_objects(checkpoint)
        return stored.with_items((key, replace(one, layer=layers.get(key, one.layer))) for key, one in stored.items())
    is_cut = bool(options.outputs or options.inputs)
    try:
        used = graph_weights(source, options, checkpoint.tensors)
    except (InputError, UnsupportedError) as error:
        if form_of(source) == "meta" or is_cut:
            raise
        stored.notes.append(f"{graph} was of no use for the roles: {error}")
        return stored
    if is_cut:
        return used
    used.notes = stored.notes
    return used.with_items({**stored, **used}.items())


def _layers_of_objects(checkpoint: Checkpoint) -> dict[str, str]:
    """An object's key is a path such as `layer_with_weights-0/kernel`, but its variable's name tells the layer's."""
    names = checkpoint.variable_names()
    counts = Counter(names.values())
    return {key: scope for key, name in names.items() if counts[name] == 1 and (scope := name.rpartition("/")[0])}


def _left_out(checkpoint: Checkpoint) -> list[str]:
    if gaps := [name for name in checkpoint.incomplete if not is_training(name)]:
        raise InputError(f"some slices of {listed(gaps)} are missing. Save the checkpoint again, with all its parts.")
    others = [name for name in (*checkpoint.strings, *checkpoint.unreadable) if not name.startswith("_")]
    reasons = {"they hold no numbers": others, "only a part of this training state is stored": checkpoint.incomplete}
    return [f"Skipped {listed(names, 4)}: {reason}." for reason, names in reasons.items() if names]
