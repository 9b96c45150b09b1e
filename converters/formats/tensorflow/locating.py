"""Tells `execution.opening` what kind of model a source is, and where its files are."""

from typing import Any

from ...core.errors import InputError
from ...core.options import Options
from ...core.signature import Source
from ..detection import sniff
from .loading import model_files


def load_arguments(source: Source, options: Options) -> dict[str, Any]:
    """Refuses a Keras file that is not safe to load."""
    if source.format == "keras":
        from ..keras.safety import screen

        return {"kind": "keras", **screen(source.paths[0], options.trust_source)._asdict(), "shapes": options.inputs}
    if source.format == "tflite":
        return {"kind": "tflite", "path": str(source.paths[0].absolute()), "signature": options.signature}
    path, checkpoint = model_files(source)
    if path is None:
        raise InputError(f"{source}: this checkpoint has no .meta file, so there is nothing to run.")
    return {
        "kind": "meta" if source.format == "tf_checkpoint" else source.format,
        "path": str(path.absolute()),
        "text": path.suffix == ".pbtxt" if source.format == "saved_model" else sniff(path).endswith("_text"),
        "checkpoint": checkpoint and str(checkpoint.absolute()),
    }
