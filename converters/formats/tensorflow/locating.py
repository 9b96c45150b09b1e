"""Tells `execution.opening` what kind of model a source is, and where its files are."""

from typing import Any

from ...core.errors import InputError
from ...core.options import ReadOptions
from ...core.signature import Source
from .detection import form_of, is_text
from .loading import model_files


def load_arguments(source: Source, options: ReadOptions) -> dict[str, Any]:
    """Refuses a Keras file that is not safe to load."""
    if source.format == "keras":
        from ..keras.safety import screen

        return {
            "kind": "keras",
            **screen(source.paths[0], options.trust_source, options.assume)._asdict(),
            "shapes": options.inputs,
        }
    if source.format == "tflite":
        return {"kind": "tflite", "path": str(source.paths[0].absolute()), "signature": options.signature}
    path, checkpoint = model_files(source)
    if path is None:
        raise InputError(f"{source}: this checkpoint has no .meta file, so there is nothing to run.")
    return {
        "kind": "meta" if form_of(source) == "tf_checkpoint" else form_of(source),
        "path": str(path.absolute()),
        "text": path.suffix == ".pbtxt" if form_of(source) == "saved_model" else is_text(path),
        "checkpoint": checkpoint and str(checkpoint.absolute()),
    }
