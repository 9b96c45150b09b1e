"""Every format, and finding the one that a set of files or the name of an output stands for."""

from pathlib import Path

from ..core.errors import InputError, reading
from ..core.options import Paths, as_paths
from ..core.signature import File, Source
from .base import Format, Target
from .caffe.format import Caffe
from .caffe2.format import Caffe2
from .checkpoints.format import Checkpoints
from .darknet.format import Darknet
from .keras.format import Keras
from .onnx.format import Onnx
from .probe import Probe
from .pytorch.format import PyTorch
from .tensorflow.format import TensorFlow
from .tfjs.format import TensorFlowJs
from .tflite.format import TfLite

# Formats are asked in this order. TensorFlow is first since a checkpoint's prefix is no file to look into.
FORMATS: tuple[Format, ...] = (
    TensorFlow(),
    TensorFlowJs(),
    Keras(),
    TfLite(),
    PyTorch(),
    Onnx(),
    Caffe(),
    Caffe2(),
    Darknet(),
    Checkpoints(),
)

_BY_NAME = {known.name: known for known in FORMATS}
_BY_FILE_TYPE = {file_type: known for known in FORMATS for file_type in known.file_types}
_BY_SUFFIX = {suffix: known for known in FORMATS if isinstance(known, Target) for suffix in known.suffixes}
_TEXT_BLOCKS = {block: file_type for known in FORMATS for block, file_type in known.text_blocks.items()}


def identify(paths: Paths) -> Source:
    """Returns the model that some files make, in whatever order they come."""
    files = tuple(map(detect, dict.fromkeys(as_paths(paths))))
    if not files:
        raise InputError("No model file is named.")
    for known in FORMATS:
        if known.accepts(files):
            return Source(known.name, files)
    found = ", ".join(f"{file.path} ({file.type})" for file in files)
    raise InputError(f"These files do not make one model: {found}. Name one model at a time.")


def detect(path: Path) -> File:
    """Tells the type of a file from its content, never from its name."""
    probe = Probe(path)
    with reading(path, "model file"):
        if file_type := _certain_type(probe) or _likely_type(probe):
            return File(path, file_type)
    from .foreign import explain_unknown

    raise InputError(f"{path}: {explain_unknown(probe, [known.title for known in FORMATS])}")


def format_of(model: Source | File) -> Format:
    """Returns the format of a model, or the one whose `file_types` include a file's."""
    return _BY_NAME[model.format] if isinstance(model, Source) else _BY_FILE_TYPE[model.type]


def target_of(output: Path) -> Target:
    """Returns the format that the suffix of `output` chooses, in upper or lower case."""
    if (target := _BY_SUFFIX.get(output.suffix.lower())) is None:
        raise InputError(f"{output}: the suffix picks the target, and must be one of {', '.join(_BY_SUFFIX)}.")
    return target


def _certain_type(probe: Probe) -> str | None:
    return next(filter(None, (known.detect(probe) for known in FORMATS)), None)


def _likely_type(probe: Probe) -> str | None:
    if probe.is_zip or probe.is_tar or probe.is_web_page:  # each may show a model's text
        return None
    if by_block := next(filter(None, map(_TEXT_BLOCKS.get, probe.text_blocks)), None):
        return by_block
    return next(filter(None, (known.guess(probe) for known in FORMATS)), None)
