"""Tells TensorFlow what type of model a source is, and where its files are."""

from ...core.errors import InputError
from ...core.signature import Source
from .detection import form_of, is_text
from .execution.loader import Loader
from .loading import model_files


def loader_of(source: Source) -> Loader:
    """Returns the loader of a frozen graph, a meta graph or a SavedModel."""
    path, checkpoint = model_files(source)
    if path is None:
        raise InputError(f"{source}: this checkpoint has no .meta file, so there is nothing to run.")
    arguments = {
        "file_type": "meta" if form_of(source) == "tf_checkpoint" else form_of(source),
        "path": str(path.absolute()),
        "text": path.suffix == ".pbtxt" if form_of(source) == "saved_model" else is_text(path),
        "checkpoint": checkpoint and str(checkpoint.absolute()),
    }
    function = "restoring.load_saved_model" if form_of(source) == "saved_model" else "stored.load"
    return Loader(f"tensorflow.execution.{function}", arguments)
