"""Every option, declared once and grouped by who reads it.

The command line, Python's keywords and modelport.toml all come from here. Run `scripts/generate_keywords.py` after a
change, so that type checkers see it too.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import parsers as p

PIXEL_RANGES = {"0..255": (0, 255), "0..1": (0, 1), "-1..1": (-1, 1)}

PYTHON_ONLY = "(Python only)"
"""In place of the metavar of an option that the command line cannot give."""


def option(default: Any, parse: Callable[[Any], Any], metavar: str, help: str) -> Any:
    """Declares an option. One without a metavar is a switch; one whose metavar ends in `...` may be repeated."""
    return field(default_factory=lambda: default, metadata={"parse": parse, "metavar": metavar, "help": help})


# fmt: off
@dataclass(frozen=True)
class ReadOptions:
    """Which part of a source is read, and what its files mean."""

    inputs: p.Shapes = option({}, p.shapes, "NAME[SHAPE],..", "tensors to start from; -1 is a dynamic size")
    outputs: tuple[str, ...] = option((), p.names, "NAME,..", "tensors to end at")
    set: Mapping[str, Any] = option({}, p.assignments, "NAME=VALUE...", "fix an input to a constant")
    assume: Mapping[str, str] = option({}, p.choices, "KEY=VALUE...",
                                       "settle what the files cannot tell; a refusal prints the choices")
    signature: str = option("serving_default", p.text, "KEY", "which signature of a SavedModel or .tflite to take")
    explicit_state: bool = option(False, p.switch, "", "make what a .tflite keeps between runs inputs and outputs")
    plugin: tuple[Path, ...] = option((), p.as_paths, "FILE.py...", "run this, to add custom Caffe or Keras layers")
    custom_objects: Mapping[str, Any] = option({}, p.objects, PYTHON_ONLY, "a Keras model's classes and functions")
    blob: Mapping[str, Any] = option({}, p.arrays, "LAYER/N=FILE...", "give a Caffe layer a .npy, or one number")
    trust_source: bool = option(False, p.switch, "", "let a model run the Python code that it holds")
    engine: str = option("auto", p.one_of("auto", "native", "tf2onnx"), "auto|native|tf2onnx",
                         "what reads a TensorFlow model")

    def for_both_models(self) -> "ReadOptions":
        """Returns the options that also act on the model that the source is compared with."""
        return ReadOptions(assume=self.assume, signature=self.signature, explicit_state=self.explicit_state,
                           trust_source=self.trust_source)


@dataclass(frozen=True)
class PreprocessingOptions:
    """Steps that become part of the written model, in front of its image input."""

    mean: Any = option(None, p.numbers_or_file, "M,..|FILE",
                       "subtract this from the input: values, .npy or .binaryproto")
    scale: Any = option(None, p.numbers_or_file, "S,..", "multiply the input by this, after the mean")
    swap_rb: bool = option(False, p.switch, "", "swap the first and third channels, before the mean")

    def __bool__(self) -> bool:
        return self.mean is not None or self.scale is not None or self.swap_rb


@dataclass(frozen=True)
class WriteOptions:
    """What the written files look like."""

    opset: int = option(18, p.one_of(*range(13, 22)), "13..21", "the ONNX opset to write (default 18)")
    channels_first: bool = option(False, p.switch, "", "give an ONNX file NCHW inputs and outputs")
    keep_batchnorm: bool = option(False, p.switch, "", "do not fold batch norm into the layer before it")
    runtime: str = option("cpu", p.runtime, "NAME|FILE.toml",
                          "what will load the file: cpu, opencv, rknn, tensorrt, or your own profile")
    sparse: bool = option(False, p.switch, "", "store mostly-zero weights as sparse constants")
    caffe_layers: tuple[str, ...] = option((), p.names, "TYPE,..",
                                           "fork layers that your Caffe has, of Axpy, Clip, Interp, Normalize, "
                                           "Permute, ReLU6, ShuffleChannel, Swish and Upsample")
    layout: str | None = option(None, p.one_of("caffe", "onnx", "tensorflow", "pytorch"),
                                "caffe|onnx|tensorflow|pytorch", "transpose exported weights for this framework")
    force: bool = option(False, p.switch, "", "replace a .prototxt or .py that modelport did not write")


@dataclass(frozen=True)
class CompressionOptions:
    """Steps that trade a measured loss of accuracy for size and speed."""

    precision: str = option("fp32", p.one_of("fp32", "fp16", "int8", "int8-dynamic"), "fp32|fp16|int8|int8-dynamic",
                            "how numbers are stored; int8-dynamic suits transformers, and needs no calibration")
    calibration: Any = option(None, p.file_or_arrays, "DATA", "inputs on which to measure activation ranges")
    prune: float | None = option(None, p.amount, "THRESHOLD", "zero dense weights smaller than this")
    budget: float | None = option(None, p.amount, "SHARE",
                                  "largest RMS error over an output's RMS (default 0.1; fp16 0.01; int8-dynamic 0.2)")

    @property
    def is_lossy(self) -> bool:
        return self.precision != "fp32" or self.prune is not None


@dataclass(frozen=True)
class DataOptions:
    """The user's own examples, and how image files become arrays."""

    data: Any = option(None, p.file_or_arrays, "DATA", "your own inputs: .npy, .npz or a folder of images")
    labels: Any = option(None, p.file_or_arrays, "FILE", "the right class of each example, for accuracy")
    resize: int | None = option(None, p.count, "N", "scale an image file's short side to this, then crop its centre")
    center_crop: tuple[int, int] | None = option(None, p.height_and_width, "N|H,W",
                                                 "the size of that crop (default: the input's, where it is fixed)")
    bgr: bool = option(False, p.switch, "", "read image files with blue first")
    pixel_range: str | None = option(None, p.one_of(*PIXEL_RANGES), "|".join(PIXEL_RANGES),
                                     "what black and white in an image file become; the model is not changed")
    pixel_mean: tuple[float, ...] | None = option(None, p.per_channel, "M,..", "then subtract this from each channel")
    pixel_std: tuple[float, ...] | None = option(None, p.deviations, "S,..", "then divide each channel by this")


@dataclass(frozen=True)
class ParityOptions:
    """How two models are compared."""

    verify: bool = option(True, p.switch, "", "check parity before the file is kept")
    tolerance: float | None = option(None, p.amount, "SHARE",
                                     "largest error as a share of an output's or a channel's scale (default 1e-4)")
    reference_python: Path | None = option(None, p.path, "PATH",
                                           "an interpreter that has the real Caffe, Caffe2, TensorFlow or LiteRT")
    timeout: float | None = option(None, p.amount, "SECONDS", "give up on parity, or a lossy search, after this long")
    report: Path | None = option(None, p.path, "FILE.html", "also write the result as one offline page")


@dataclass(frozen=True)
class RunOptions:
    """How ONNX Runtime runs a model for the user."""

    providers: tuple[str, ...] = option((), p.names, "NAME,..", "ONNX Runtime execution providers")
    batch_size: int | None = option(None, p.count, "N", "examples in one run of the model")
    top_k: int | None = option(None, p.count, "K", "write the best K classes of each example to the CSV")
    class_names: Path | None = option(None, p.path, "FILE", "a name for each class, as lines or JSON")
# fmt: on
