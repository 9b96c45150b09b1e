"""Every setting, declared once: the command line, Python keywords and modelport.toml all come from here."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeAlias

from .errors import InputError, suggestion

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]
Shapes: TypeAlias = Mapping[str, tuple[int, ...] | None]

PIXEL_RANGES = {"0..255": (0, 255), "0..1": (0, 1), "-1..1": (-1, 1)}


def as_paths(given: Paths) -> tuple[Path, ...]:
    return (Path(given),) if isinstance(given, str | os.PathLike) else tuple(map(Path, given))


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    names = [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]
    return tuple(dict.fromkeys(filter(None, names)))


def _shapes(given: str | Sequence[str] | Mapping[str, Sequence[int | None] | None]) -> Shapes:
    """`data[1,3,224,224],other`, a list of such items, or a mapping of name to shape."""
    if isinstance(given, Mapping):
        return {name: shape and tuple(map(_size, shape)) for name, shape in given.items()}  # type: ignore[misc]
    shapes: dict[str, tuple[int, ...] | None] = {}
    for item in _names(re.split(r",(?![^\[]*\])", given) if isinstance(given, str) else given):
        if not (match := re.fullmatch(r"([^\[\]]+?)\s*(?:\[([^\[\]]*)\])?", item)):
            raise ValueError(f"{item!r} is not spelled like data[1,3,224,224]")
        name, sizes = match.groups()
        shapes[name] = None if sizes is None else tuple(map(_size, sizes.split(",") if sizes.strip() else ()))
    return shapes


def _size(given: str | int | None) -> int:
    if given is None:
        return -1
    if not re.fullmatch(r"-1|[1-9]\d{0,11}", str(given).strip()):
        raise ValueError(f"{given!r} is no size: write a positive whole number, or -1 for a dynamic one")
    return int(given)


def _assignments(given: str | Sequence[str] | Mapping[str, Any]) -> Mapping[str, Any]:
    import json

    if isinstance(given, Mapping):
        return dict(given)
    values = {}
    for item in [given] if isinstance(given, str) else given:
        name, _, value = item.rpartition("=")
        try:
            values[name.strip()] = float(value) if "." in value and "[" not in value else json.loads(value.lower())
        except ValueError:
            name = ""
        if not name:
            raise ValueError(f"{item!r} is not spelled like NAME=VALUE, with a number, true, false or a [list]")
    return values


def _choices(given: str | Sequence[str] | Mapping[str, str]) -> Mapping[str, str]:
    """`crop=aligned`, a list of such items, or a mapping."""
    if isinstance(given, Mapping):
        return dict(given)
    choices: dict[str, str] = {}
    for item in _names(given if isinstance(given, str) else ",".join(given)):
        key, _, value = (part.strip().lower() for part in item.partition("="))
        if not key or not value:
            raise ValueError(f"{item!r} is not spelled like crop=aligned")
        if choices.setdefault(key, value) != value:
            raise ValueError(f"{key} is given two values")
    return choices


def _switch(given: object) -> bool:
    if not isinstance(given, bool):
        raise ValueError("it must be true or false")
    return given


def _amount(given: str | float) -> float:
    if isinstance(given, bool) or not 0 <= float(given) < math.inf:
        raise ValueError("it must be a finite number, zero or more")
    return float(given)


def _count(given: str | int) -> int:
    if not re.fullmatch(r"[1-9]\d*", str(given)):
        raise ValueError("it must be a positive whole number")
    return int(given)


def _numbers_or_file(given: Any) -> Any:
    if isinstance(given, int | float):
        return (float(given),)
    if isinstance(given, str):
        try:
            return tuple(map(float, given.split(",")))
        except ValueError:
            return Path(given)
    return given


def _per_channel(given: str | float | Sequence[float]) -> tuple[float, ...]:
    items = given.split(",") if isinstance(given, str) else [given] if isinstance(given, int | float) else given
    numbers = tuple(map(float, items))
    if not numbers or not all(map(math.isfinite, numbers)):
        raise ValueError("give one finite number, or one for each channel")
    return numbers


def _deviations(given: str | float | Sequence[float]) -> tuple[float, ...]:
    if min(numbers := _per_channel(given)) <= 0:
        raise ValueError("each must be more than zero")
    return numbers


def _file_or_arrays(given: Any) -> Any:
    return Path(given) if isinstance(given, str | os.PathLike) else given


def _one_of(*choices: Any) -> Callable[[Any], Any]:
    def choose(given: Any) -> Any:
        for choice in choices:
            if str(given) == str(choice):
                return choice
        raise ValueError(f"choose one of {', '.join(map(str, choices))}")

    return choose


def _option(group: str, default: Any, parse: Callable[[Any], Any], metavar: str, help: str) -> Any:
    """An option without a metavar is a switch; one whose metavar ends in `...` may be repeated."""
    about = {"group": group, "parse": parse, "metavar": metavar, "help": help}
    return field(default_factory=lambda: default, metadata=about)


@dataclass(frozen=True)
class Options:
    # fmt: off
    inputs: Shapes = _option("source", {}, _shapes, "NAME[SHAPE],..", "tensors to start from; -1 is a dynamic size")
    outputs: tuple[str, ...] = _option("source", (), _names, "NAME,..", "tensors to end at")
    set: Mapping[str, Any] = _option("source", {}, _assignments, "NAME=VALUE...", "pin an input to a constant")
    assume: Mapping[str, str] = _option("source", {}, _choices, "KEY=VALUE...",
                                        "settle what the files cannot tell; a refusal prints the choices")
    signature: str = _option("source", "serving_default", str, "KEY", "the SavedModel signature to take")
    plugin: tuple[Path, ...] = _option("source", (), as_paths, "FILE.py...", "run this, to add custom Caffe layers")
    trust_source: bool = _option("source", False, _switch, "", "let a model run the Python code that it holds")
    engine: str = _option("source", "auto", _one_of("auto", "native", "tf2onnx"), "auto|native|tf2onnx",
                          "what reads a TensorFlow model")

    mean: Any = _option("preprocessing", None, _numbers_or_file, "M,..|FILE",
                        "subtract this from the input: values, .npy or .binaryproto")
    scale: Any = _option("preprocessing", None, _numbers_or_file, "S,..", "multiply the input by this, after the mean")
    swap_rb: bool = _option("preprocessing", False, _switch, "", "swap the first and third channels, before the mean")

    opset: int = _option("target", 18, _one_of(*range(13, 22)), "13..21", "the ONNX opset to write (default 18)")
    channels_first: bool = _option("target", False, _switch, "", "give an ONNX file NCHW inputs and outputs")
    keep_batchnorm: bool = _option("target", False, _switch, "", "do not fold batch norm into the layer before it")
    caffe_layers: tuple[str, ...] = _option("target", (), _names, "TYPE,..", "fork layers that your Caffe has")
    layout: str | None = _option("target", None, _one_of("caffe", "onnx", "tensorflow", "pytorch"),
                                 "caffe|onnx|tensorflow|pytorch", "transpose exported weights for this framework")
    force: bool = _option("target", False, _switch, "", "replace a .prototxt that modelport did not write")
    verify: bool = _option("target", True, _switch, "", "write the file without checking parity")

    precision: str = _option("lossy", "fp32", _one_of("fp32", "fp16", "int8"), "fp32|fp16|int8",
                             "how numbers are stored")
    calibration: Any = _option("lossy", None, _file_or_arrays, "DATA", "inputs on which to measure activation ranges")
    runtime: str = _option("lossy", "cpu", _one_of("cpu", "tensorrt"), "cpu|tensorrt", "what the int8 recipe is for")
    prune: float | None = _option("lossy", None, _amount, "THRESHOLD", "zero dense weights smaller than this")
    sparse: bool = _option("lossy", False, _switch, "", "store mostly-zero weights as sparse constants")
    budget: float | None = _option("lossy", None, _amount, "SHARE",
                                   "largest RMS error over an output's RMS (default 0.01 in fp16, else 0.1)")

    data: Any = _option("data", None, _file_or_arrays, "DATA", "your own inputs: .npy, .npz or a folder of images")
    labels: Any = _option("labels", None, _file_or_arrays, "FILE", "the right class of each example, for accuracy")

    bgr: bool = _option("images", False, _switch, "", "read image files with blue first")
    pixel_range: str | None = _option("images", None, _one_of(*PIXEL_RANGES), "|".join(PIXEL_RANGES),
                                      "what black and white in an image file become; the model is not changed")
    pixel_mean: tuple[float, ...] | None = _option("images", None, _per_channel, "M,..",
                                                   "then subtract this from each channel")
    pixel_std: tuple[float, ...] | None = _option("images", None, _deviations, "S,..",
                                                  "then divide each channel by this")

    tolerance: float = _option("parity", 1e-4, _amount, "SHARE",
                               "largest error as a share of an output's largest value (default 1e-4)")
    reference_python: Path | None = _option("parity", None, Path, "PATH",
                                            "an interpreter that has the real Caffe, Caffe2 or TensorFlow")
    timeout: float | None = _option("parity", None, _amount, "SECONDS", "give up on parity after this long")
    report: Path | None = _option("report", None, Path, "FILE.html", "also write the result as one offline page")

    providers: tuple[str, ...] = _option("running", (), _names, "NAME,..", "ONNX Runtime execution providers")
    batch_size: int | None = _option("running", None, _count, "N", "examples in one run of the model")
    # fmt: on
    given: frozenset[str] = frozenset()
    """The names of those that the user set, even if to their defaults."""

    @staticmethod
    def parse(settings: Mapping[str, Any], command: str) -> Options:
        """Checks settings as users give them. None stands for the default."""
        known = options_of(command)
        parsed = {}
        for name, given in settings.items():
            if name not in known:
                raise InputError(f"{command} has no option {name!r}.{suggestion(name, known)}")
            if given is not None:
                try:
                    parsed[name] = known[name]["parse"](given)
                except (ValueError, TypeError, AttributeError) as error:
                    raise InputError(f"Bad value for --{name.replace('_', '-')}: {error}.") from error
        return Options(**parsed, given=frozenset(parsed))

    def check_target(self, target: str) -> None:
        """An option that this target would ignore is a mistake."""
        defaults = Options()
        for name, targets in _TARGETS.items():
            given, default = getattr(self, name), getattr(defaults, name)
            if target not in targets and (given is not None if default is None else given != default):
                wanted = " or ".join(_TARGET_TITLES[each] for each in targets)
                raise InputError(f"--{name.replace('_', '-')} applies only when writing {wanted}.")

    @property
    def preprocesses(self) -> bool:
        return self.mean is not None or self.scale is not None or self.swap_rb

    @property
    def is_lossy(self) -> bool:
        return self.precision != "fp32" or self.prune is not None


_TARGET_TITLES = {"onnx": "ONNX", "caffe": "Caffe", "weights": "the weights alone"}
_TARGETS = {
    "layout": ("weights",),
    "caffe_layers": ("caffe",),
    **dict.fromkeys(("opset", "precision", "calibration", "runtime", "prune", "sparse"), ("onnx",)),
    **dict.fromkeys(("mean", "scale", "swap_rb", "channels_first", "data", "report"), ("onnx", "caffe")),
}

_GROUPS = {
    "convert": ("source", "preprocessing", "target", "lossy", "data", "labels", "images", "parity", "report"),
    "transplant": ("source", "target", "data", "images", "parity", "report"),
    "verify": ("source", "preprocessing", "data", "images", "parity", "report"),
    "record": ("source", "preprocessing", "data", "images", "parity"),
    "inspect": ("source",),
    "load": ("source", "preprocessing"),
    "run": ("source", "preprocessing", "data", "labels", "images", "running"),
    "check": (),
}


def options_of(command: str) -> dict[str, Mapping[str, Any]]:
    return {
        option.name: option.metadata for option in fields(Options) if option.metadata.get("group") in _GROUPS[command]
    }
