"""The keywords of each command, for type checkers. Written by `scripts/generate_keywords.py`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from .parsers import PathLike, Paths


class InspectKeywords(TypedDict, total=False):
    inputs: str | Sequence[str] | Mapping[str, Sequence[int | None] | None] | None
    outputs: str | Sequence[str] | None
    set: str | Sequence[str] | Mapping[str, Any] | None
    assume: str | Sequence[str] | Mapping[str, str] | None
    signature: str | None
    explicit_state: bool | None
    plugin: Paths | None
    custom_objects: Mapping[str, Any] | None
    blob: str | Sequence[str] | Mapping[str, Any] | None
    trust_source: bool | None
    engine: str | None
    keep_batchnorm: bool | None
    runtime: PathLike | None
    caffe_layers: str | Sequence[str] | None


class LoadKeywords(TypedDict, total=False):
    inputs: str | Sequence[str] | Mapping[str, Sequence[int | None] | None] | None
    outputs: str | Sequence[str] | None
    set: str | Sequence[str] | Mapping[str, Any] | None
    assume: str | Sequence[str] | Mapping[str, str] | None
    signature: str | None
    explicit_state: bool | None
    plugin: Paths | None
    custom_objects: Mapping[str, Any] | None
    blob: str | Sequence[str] | Mapping[str, Any] | None
    trust_source: bool | None
    engine: str | None
    mean: PathLike | ArrayLike | None
    scale: PathLike | ArrayLike | None
    swap_rb: bool | None


class RecordKeywords(LoadKeywords, total=False):
    data: PathLike | ArrayLike | Iterable[Any] | None
    resize: str | int | None
    center_crop: str | int | Sequence[int] | None
    bgr: bool | None
    pixel_range: str | None
    pixel_mean: str | float | Sequence[float] | None
    pixel_std: str | float | Sequence[float] | None
    tolerance: str | float | None
    reference_python: PathLike | None
    timeout: str | float | None


class RunKeywords(LoadKeywords, total=False):
    data: PathLike | ArrayLike | Iterable[Any] | None
    labels: PathLike | ArrayLike | Iterable[Any] | None
    resize: str | int | None
    center_crop: str | int | Sequence[int] | None
    bgr: bool | None
    pixel_range: str | None
    pixel_mean: str | float | Sequence[float] | None
    pixel_std: str | float | Sequence[float] | None
    providers: str | Sequence[str] | None
    batch_size: str | int | None
    top_k: str | int | None
    class_names: PathLike | None


class VerifyKeywords(RecordKeywords, total=False):
    budget: str | float | None
    labels: PathLike | ArrayLike | Iterable[Any] | None
    report: PathLike | None


class TransplantKeywords(InspectKeywords, total=False):
    opset: int | None
    channels_first: bool | None
    layout: str | None
    force: bool | None
    data: PathLike | ArrayLike | Iterable[Any] | None
    resize: str | int | None
    center_crop: str | int | Sequence[int] | None
    bgr: bool | None
    pixel_range: str | None
    pixel_mean: str | float | Sequence[float] | None
    pixel_std: str | float | Sequence[float] | None
    verify: bool | None
    tolerance: str | float | None
    reference_python: PathLike | None
    timeout: str | float | None
    report: PathLike | None


class ConvertKeywords(TransplantKeywords, total=False):
    mean: PathLike | ArrayLike | None
    scale: PathLike | ArrayLike | None
    swap_rb: bool | None
    sparse: bool | None
    precision: str | None
    calibration: PathLike | ArrayLike | Iterable[Any] | None
    prune: str | float | None
    budget: str | float | None
    labels: PathLike | ArrayLike | Iterable[Any] | None
