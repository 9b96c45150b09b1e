"""Which reader takes a set of files, and which writer an output's name asks for.

A reader is a module with `read(source, options) -> Model`, `read_weights(source, options) -> Weights`, or both.
A writer is a module with `write(model, path, options) -> Written`. Each is imported only when it is needed.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, UnsupportedError, error_context, reading
from ..core.files import MappedFile, mapping_copies
from ..core.options import Options, Paths, as_paths
from ..core.progress import step
from ..core.signature import File, Source, WrittenModel
from ..weights import Weights
from .detection import sniff

if TYPE_CHECKING:
    from ..graph import Model


class Format(NamedTuple):
    title: str
    main: tuple[str, ...]
    """It is this format if a file is of one of these kinds."""
    companions: tuple[str, ...] = ()
    graph_reader: str | None = None
    weights_reader: str | None = None
    most_files: int = 1


_NETS, _BARE = ("netdef", "netdef_text"), ("hdf5", "npy", "npz", "pickle", "pytorch", "safetensors")
_TF_GRAPH, _TF_WEIGHTS = ".tensorflow.reader", ".tensorflow.weights"
FORMATS = {
    "caffe": Format("Caffe", ("prototxt", "caffemodel"), ("hdf5",), ".caffe.reader", ".caffe.weights", 2),
    "caffe2": Format("Caffe2", (*_NETS, "minidb"), ("pickle",), ".caffe2.reader", ".caffe2.weights", 3),
    "graphdef": Format("TensorFlow frozen graph", ("graphdef", "graphdef_text"), (), _TF_GRAPH, _TF_WEIGHTS),
    "saved_model": Format("TensorFlow SavedModel", ("saved_model",), (), _TF_GRAPH, _TF_WEIGHTS),
    "meta": Format("TensorFlow meta graph", ("meta", "meta_text"), ("tf_checkpoint",), _TF_GRAPH, _TF_WEIGHTS, 9),
    "tf_checkpoint": Format("TensorFlow checkpoint", ("tf_checkpoint",), (), _TF_GRAPH, _TF_WEIGHTS, 9),
    "keras": Format("Keras", ("keras",), (), ".tensorflow.keras.reader", ".weights.checkpoints"),
    "tflite": Format("TensorFlow Lite", ("tflite",), (), _TF_GRAPH, _TF_WEIGHTS),
    "onnx": Format("ONNX", ("onnx",), (), ".onnx.reader", ".onnx.weights"),
    "checkpoint": Format("checkpoint", _BARE, (), None, ".weights.checkpoints"),
}

TARGETS = {".onnx": "onnx", ".caffemodel": "caffe", ".npz": "weights", ".safetensors": "weights"}


def identify(paths: Paths) -> Source:
    """A model's files, in any order."""
    files = tuple(File(path, sniff(path)) for path in dict.fromkeys(as_paths(paths)))
    if not files:
        raise InputError("No model file is named.")
    kinds = Counter(file.kind for file in files)
    repeated = [kind for kind, count in kinds.items() if count > 1 and kind not in (*_NETS, "tf_checkpoint")]
    for name, known in FORMATS.items():
        fits = kinds.keys() & known.main and kinds.keys() <= {*known.main, *known.companions}
        if fits and len(files) <= known.most_files and not repeated:
            return Source(name, files)
    found = ", ".join(f"{file.path} ({file.kind})" for file in files)
    raise InputError(f"These files do not make one model: {found}. Name one model at a time.")


def has_graph(source: Source) -> bool:
    if source.format == "tf_checkpoint":
        return _module(".tensorflow.loading").model_files(source).graph is not None
    weights_alone = len(source.find("caffemodel", "minidb")) == len(source.files)
    return FORMATS[source.format].graph_reader is not None and not weights_alone


def target_of(output: Path) -> str:
    if output.suffix not in TARGETS:
        raise InputError(f"{output}: the suffix picks the target, and must be one of {', '.join(TARGETS)}.")
    return TARGETS[output.suffix]


def read_graph(source: Source, options: Options) -> "Model":
    from ..graph import Model

    reader = FORMATS[source.format].graph_reader
    if reader is None:
        raise InputError(
            f"{source}: this file holds weights but no graph. Export them to .npz or .safetensors, "
            "or give them an architecture with `modelport transplant`."
        )
    with step(f"Reading {source}"), source_context(source):
        found = _module(reader).read(source, options)
        # A TensorFlow reader may hand over to tf2onnx, whose file is then read like any other.
        if isinstance(found, Model):
            return found
        return cast(Model, found.run(mapping_copies()(_module(FORMATS["onnx"].graph_reader).read)))


def read_weights(source: Source, options: Options) -> Weights:
    with step(f"Reading {source}"), source_context(source):
        weights: Weights = _module(FORMATS[source.format].weights_reader).read_weights(source, options)
    return weights


def read_array(path: Path) -> Array:
    """One array, such as a mean image: a .npy file, or a Caffe .binaryproto."""
    if MappedFile(path).data[:6] != b"\x93NUMPY":
        return cast(Array, _module(".caffe.weights").read_binaryproto(path))
    with reading(path, ".npy file"):
        return cast(Array, np.load(path, allow_pickle=False))


def write_graph(model: "Model", path: Path, options: Options) -> WrittenModel:
    with step(f"Writing {path.name}"):
        written: WrittenModel = _module(f".{target_of(path)}.writer").write(model, path, options)
    return written


@contextmanager
def source_context(source: Source) -> Iterator[None]:
    """Names the source in an error that names no file yet. An exception that nothing foresaw is an InternalError."""
    try:
        with error_context(source):
            yield
    except (InputError, UnsupportedError) as error:
        if not any(path.name in str(error).partition(": ")[0] for path in source.paths):
            error.args = (f"{source}: {error}",)
        raise


def _module(name: Any) -> Any:
    return import_module(name, __package__)
