"""Every file that a command reads or writes, so that the two can be held apart before any work is done."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from ..core.errors import ModelportError
from ..core.options import Options
from ..core.signature import File, Source
from ..core.staging import check_outputs
from ..formats.detection import sniff

_CHECKPOINT_ENDINGS = ("", ".index", ".meta", ".data-?????-of-?????", "-?????-of-?????")
_SAVED_MODEL_PARTS = ("saved_model.pb*", "fingerprint.pb", "keras_metadata.pb", "variables/*", "assets*/**/*")
_TENSORFLOW_FORMATS = {
    "saved_model": "saved_model",
    "tf_checkpoint": "tf_checkpoint",
    "meta": "meta",
    "meta_text": "meta",
}


def check_paths(outputs: Sequence[Path], inputs: Iterable[Path], options: Options) -> None:
    """Refuses outputs, `--report` among them, that cannot be written or would replace a file that is read."""
    check_outputs([*outputs, *filter(None, [options.report])], files_read(inputs, options))


def files_written(output: Path, into: Path | None = None) -> list[Path]:
    """Returns `output` and the file that may go beside it. A prototxt that is `into` is not written."""
    if output.suffix == ".onnx":
        return [output, output.with_name(f"{output.name}.data")]
    if output.suffix == ".caffemodel" and not (into and is_prototxt_of(output, into)):
        return [output, output.with_suffix(".prototxt")]
    return [output]


def is_prototxt_of(output: Path, path: Path) -> bool:
    """True if `path` is the very prototxt that belongs to the caffemodel `output`."""
    with suppress(OSError):
        return output.suffix == ".caffemodel" and output.with_suffix(".prototxt").samefile(path)
    return False


def files_read(inputs: Iterable[Path], options: Options, folder: Path = Path()) -> Iterator[Path]:
    """Yields the files behind `inputs`, and those that the options name. Relative paths start at `folder`."""
    for path in inputs:
        yield from model_files(folder / path)
    for value in (getattr(options, option.name) for option in fields(options) if option.name != "report"):
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, os.PathLike):
                yield folder / item
                yield from _images_in(folder / item)


def model_files(path: Path) -> list[Path]:
    """Returns `path` and the files that it brings along: external data, or the parts of a SavedModel or checkpoint."""
    found = [path]
    with suppress(OSError, ModelportError):  # reading the model reports what is wrong with it
        if (kind := sniff(path)) == "onnx":
            found += _external_data(path)
        elif kind in _TENSORFLOW_FORMATS:
            found += _tensorflow_files(Source(_TENSORFLOW_FORMATS[kind], (File(path, kind),)))
    return found


def _external_data(path: Path) -> set[Path]:
    from ..formats.onnx.external_weights import stored_tensors
    from ..formats.onnx.file import OnnxFile

    entries = (entry for tensor in stored_tensors(OnnxFile(path).proto) for entry in tensor.external_data)
    locations = {str(entry.value) for entry in entries if entry.key == "location"}
    return {path.parent / location for location in locations if "\0" not in location}


def _tensorflow_files(source: Source) -> Iterator[Path]:
    from ..formats.tensorflow import loading

    graph, prefix = loading.model_files(source)
    if graph is not None and source.format == "saved_model":
        yield from (file for pattern in _SAVED_MODEL_PARTS for file in graph.parent.glob(pattern))
    elif prefix is not None:
        yield from (file for end in _CHECKPOINT_ENDINGS for file in prefix.parent.glob(glob.escape(prefix.name) + end))


def _images_in(folder: Path) -> list[Path]:
    """Other files in a folder of images, such as earlier results, may be replaced."""
    from ..data.images import list_images

    with suppress(OSError, ModelportError):  # reading the data reports what is wrong with it
        return list_images(folder).images if folder.is_dir() else []
    return []
