"""Tells `execution.opening` what kind of model a source is, and where its files are."""

import re
from pathlib import Path
from typing import Any

from ..interface import Source
from ..options import Options


def load_arguments(source: Source, options: Options) -> dict[str, Any]:
    """Refuses a Keras file that is not safe to load."""
    if source.format == "keras":
        from .keras.screening import screen

        shapes = {name.removesuffix(":0"): shape for name, shape in options.inputs.items()}
        return {"kind": "keras", **screen(source.paths[0], options.trust_source)._asdict(), "shapes": shapes}
    if source.format == "tflite":
        return {"kind": "tflite", "path": str(source.paths[0].absolute()), "signature": options.signature}
    path, kind = (source.find("graphdef", "graphdef_text", "meta", "meta_text", "saved_model") or source.files)[0]
    prefix = None
    text = kind.endswith("_text")
    if kind == "saved_model":
        if path.is_dir():
            path = next(file for file in (path / "saved_model.pb", path / "saved_model.pbtxt") if file.is_file())
        text, prefix = path.suffix == ".pbtxt", path.parent / "variables" / "variables"
    elif not kind.startswith("graphdef"):
        named = (source.find("tf_checkpoint") or source.files)[0].path
        prefix = Path(re.sub(r"\.(meta|index|data-\d+-of-\d+)$", "", str(named)))
        if kind == "tf_checkpoint":
            path, kind = Path(f"{prefix}.meta"), "meta"
    return {
        "path": str(path.absolute()),
        "kind": kind.removesuffix("_text"),
        "text": text,
        "checkpoint": prefix and str(prefix.absolute()),
        "signature": options.signature,
    }
