"""The user's own inputs, fitted to a model and read a batch at a time."""

from __future__ import annotations

import math
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..core.arrays import Array, Tensors
from ..core.errors import InputError, listed, reading
from ..core.files import check_readable
from ..core.limits import check_tensor
from ..core.options import Options
from ..core.signature import Dims, TensorSpec
from .images import MODES, is_image, list_images, read_image
from .pixels import PixelRecipe

_HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


@dataclass(frozen=True)
class Column:
    """The values for one input. Nothing is read until it is asked for."""

    shape: tuple[int, ...]
    pieces: Callable[[int], Iterator[Array]]
    """Gives the elements in order, so many at a time."""

    def whole(self) -> Array:
        return next(self.pieces(max(math.prod(self.shape), 1)), np.empty(0)).reshape(self.shape)


@dataclass(frozen=True)
class _PartPerImage(Sequence[Mapping[str, Column]]):
    """Images that keep their own sizes. One is decoded only when its part is asked for."""

    files: Sequence[Path]
    read: Callable[[Path], Mapping[str, Column]]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        return replace(self, files=self.files[index]) if isinstance(index, slice) else self.read(self.files[index])


@dataclass(frozen=True)
class Dataset:
    """Examples lie along the first axis. Batches are keyed by `TensorSpec.name`, in the inputs' types and layouts."""

    name: str
    specs: Sequence[TensorSpec]
    parts: Sequence[Mapping[str, Column]]
    """No batch spans two parts, whose shapes may differ."""
    notes: Sequence[str] = ()
    """What a folder holds besides, and was left out."""
    files: Sequence[Path] = ()
    """The image file of each example, if they come from such files."""

    def __len__(self) -> int:
        if isinstance(self.parts, _PartPerImage):
            return len(self.parts)
        return sum(_examples(part, self.specs) or 1 for part in self.parts)

    @property
    def file_names(self) -> list[str]:
        """The path of each image below the folder that was given."""
        return [file.relative_to(self.name).as_posix() if file != Path(self.name) else file.name for file in self.files]

    @property
    def fixed_batch(self) -> int | None:
        """How many examples the model takes at once, if it leaves no choice."""
        return next((spec.dims[0] for spec in self.specs if spec.dims and isinstance(spec.dims[0], int)), None)

    def batches(self, size: int) -> Iterator[dict[str, Array]]:
        """Yields batches of `size`, or of the model's fixed batch size. The last may be short; see `filled`."""
        for part in self.parts:
            if _examples(part, self.specs) is None:
                yield self._typed({name: column.whole() for name, column in part.items()})
                continue
            rows = self.fixed_batch or size
            streams = [column.pieces(rows * math.prod(column.shape[1:])) for column in part.values()]
            for pieces in zip(*streams, strict=True):
                named = zip(part, pieces, strict=True)
                yield self._typed({name: piece.reshape(-1, *part[name].shape[1:]) for name, piece in named})

    def filled(self, batch: Tensors) -> dict[str, Array]:
        """Repeats the examples of a short batch, for a model with a fixed batch size."""
        sizes = {spec.name: spec.dims[0] for spec in self.specs if spec.dims and isinstance(spec.dims[0], int)}
        return {
            name: np.resize(array, (sizes[name], *array.shape[1:])) if len(array.shape) and name in sizes else array
            for name, array in batch.items()
        }

    def _typed(self, batch: Tensors) -> dict[str, Array]:
        typed = {}
        for spec in self.specs:
            values = batch[spec.name]
            if np.iscomplexobj(values) and spec.dtype is not None and spec.dtype.kind != "c":
                raise InputError(f"{self.name}: {spec.name!r} takes {spec.dtype}, which cannot hold complex numbers.")
            with np.errstate(all="ignore"):
                typed[spec.name] = array = np.asarray(values, spec.dtype, order="C")
            if array.dtype.kind in "biu" and not np.array_equal(array, values):
                raise InputError(f"{self.name}: {spec.name!r} takes {spec.dtype}, which cannot hold these values.")
        return typed


def open_dataset(data: Any, specs: Sequence[TensorSpec], recipe: PixelRecipe | None = None) -> Dataset:
    """Returns the examples in `data`, fitted to a model's inputs.

    `data` is a .npy, an .npz, a record, an image or a folder of images; an array, a dict, or an iterable of those.

    Without a `recipe`, images are RGB values of 0..255, stretched to the input where its size is fixed.
    """
    parts: Sequence[Mapping[str, Column]]
    name, notes = os.fspath(data) if isinstance(data, str | os.PathLike) else "the given data", []
    files: list[Path] = []
    if holds_images(data):
        path = Path(data)
        files, left_out = list_images(path) if path.is_dir() else ([path], {})
        notes = [f"{name}: left out {reason}: {listed(map(str, paths))}." for reason, paths in left_out.items()]
        parts = _image_parts(path, files, specs, recipe or PixelRecipe())
    elif isinstance(data, str | os.PathLike):
        parts = [_fitted(name, stored_columns(Path(data)), specs)]
    else:
        items = [data] if isinstance(data, Mapping) or hasattr(data, "shape") or _is_numbers(data) else data
        parts = [_fitted(name, _columns_in_memory(item), specs) for item in items]
    if not parts:
        raise InputError("\n".join([f"{name}: there are no examples in it.", *notes]))
    return Dataset(name, specs, parts, notes, files)


def holds_images(data: Any) -> bool:
    """True if `data` names an image file or a folder."""
    return isinstance(data, str | os.PathLike) and (Path(data).is_dir() or is_image(Path(data)))


def pixel_recipe(options: Options) -> PixelRecipe:
    """Returns the recipe for inputs whose values matter, as they do in calibration and prediction."""
    steps = options.preprocessing
    return PixelRecipe.of(options.examples, needs_range=steps.mean is None and steps.scale is None)


def stored_columns(path: Path) -> dict[str, Column]:
    """Returns the arrays of an .npz by name, or that of a .npy under the empty name."""
    check_readable(path)
    with reading(path, ".npy or .npz file"), path.open("rb") as file:
        if file.read(2) != b"PK":  # `is_zipfile` looks near the end, where an array may hold any bytes
            return {"": _stored_column(path, lambda: path.open("rb"))}
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        return {name.removesuffix(".npy"): _stored_column(path, partial(_member, path, name)) for name in names}


def fits(shape: Sequence[int], dims: Dims | None) -> bool:
    """True if a shape has the rank and the fixed sizes of `dims`."""
    return dims is None or (
        len(shape) == len(dims)
        and all(isinstance(dim, str) or dim == size for size, dim in zip(shape, dims, strict=True))
    )


@contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as file:
        yield file


def _stored_column(path: Path, opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> Column:
    with opened() as file:
        shape, is_fortran, dtype = _HEADER_READERS[min(np.lib.format.read_magic(file)[0], 2)](file)
        start = file.tell()
    if dtype.hasobject:
        raise InputError(f"{path}: it holds pickled objects. Save plain arrays, with numpy.save or numpy.savez.")
    check_tensor(f"{path}: an example", shape[1:], dtype.itemsize)
    total = math.prod(shape)

    def pieces(count: int) -> Iterator[Array]:
        with reading(path, ".npy or .npz file"), opened() as file:
            file.seek(start)
            if is_fortran:
                yield from _in_memory(np.frombuffer(file.read(), dtype, total).reshape(shape, order="F")).pieces(count)
                return
            for done in range(0, total, count):
                size = min(count, total - done)
                yield np.frombuffer(bytearray(file.read(size * dtype.itemsize)), dtype, size)

    return Column(shape, pieces)


def _in_memory(values: Any) -> Column:
    array = np.asarray(values)

    def pieces(count: int) -> Iterator[Array]:
        flat = array.reshape(-1)
        return (flat[start : start + count] for start in range(0, flat.size, count))

    return Column(array.shape, pieces)


def _is_numbers(data: Any) -> bool:
    """A number, or nested lists of them, rather than a list of batches."""
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return not isinstance(data, Iterable)


def _columns_in_memory(item: Any) -> dict[str, Column]:
    return {name: _in_memory(array) for name, array in (item if isinstance(item, Mapping) else {"": item}).items()}


def _fitted(name: str, columns: Mapping[str, Column], specs: Sequence[TensorSpec]) -> dict[str, Column]:
    recorded = {key.removeprefix("in/"): column for key, column in columns.items() if key.startswith("in/")}
    columns = {key.removesuffix(":0"): column for key, column in (recorded or columns).items()}
    fitted = {}
    for spec in specs:
        column = columns.get(spec.name.removesuffix(":0")) or columns.get(spec.tensor)
        if column is None and len(specs) == 1:  # whatever its name, as long as there is no doubt
            fitting = [other for other in columns.values() if len(columns) == 1 or _shape_for(other.shape, spec.dims)]
            column = fitting[0] if len(fitting) == 1 else None
        if column is None:
            raise InputError(
                f"{name}: there are no values for the input {spec.name!r}. "
                f"Give an .npz or a dict with an array for each of {listed(other.name for other in specs)}."
            )
        if 0 in column.shape:
            raise InputError(f"{name}: there are no examples for {spec.name!r} in it.")
        if (shape := _shape_for(column.shape, spec.dims)) is None:
            raise _misfit(name, column, spec)
        fitted[spec.name] = replace(column, shape=shape)
    if _examples(fitted, specs) is None:
        for spec in specs:
            if not fits(fitted[spec.name].shape, spec.dims):
                raise _misfit(name, fitted[spec.name], spec)
    return fitted


def _misfit(name: str, column: Column, spec: TensorSpec) -> InputError:
    expected = [size if isinstance(size, int) else -1 for size in spec.dims or ()]
    return InputError(f"{name}: the shape {list(column.shape)} does not fit {spec.name!r}, which takes {expected}.")


def _examples(part: Mapping[str, Column], specs: Sequence[TensorSpec]) -> int | None:
    """None if the inputs share no first axis: then the part is a single run of the model."""
    lengths = {column.shape[0] if column.shape else None for column in part.values()}
    fixed = {spec.dims[0] for spec in specs if spec.dims and isinstance(spec.dims[0], int)}
    return lengths.pop() if len(lengths) == 1 and len(fixed) <= 1 else None


def _shape_for(shape: tuple[int, ...], dims: Dims | None) -> tuple[int, ...] | None:
    """Adds or drops axes of size 1, or flattens examples. It never moves an axis: that would be a guess."""
    if dims is None:
        return shape
    if not dims:
        return () if math.prod(shape) == 1 else None
    first, rest = shape[:1] or (1,), shape[1:]
    candidates = [first + rest, (1, *shape), (*first, 1, *rest), (*first, *rest, 1)]
    candidates += [(first[0] * rest[0], *rest[1:])] if rest[:1] == dims[:1] else []
    candidates += [(*first, math.prod(rest))] if dims[1:] == (math.prod(rest),) else []
    return next((candidate for candidate in candidates if fits(candidate[1:], dims[1:])), None)


def _image_parts(
    path: Path, files: Sequence[Path], specs: Sequence[TensorSpec], recipe: PixelRecipe
) -> Sequence[Mapping[str, Column]]:
    dims = specs[0].dims if len(specs) == 1 else None
    # Both axes fit only if the picture is at most 4 pixels high or wide. Then the commoner number of channels counts.
    axes = [axis for count in MODES for axis in (3, 1) if dims and len(dims) == 4 and dims[axis] == count]
    if not dims or not axes:
        raise InputError(f"{path}: images need a model with one input, of rank 4 and 1, 3 or 4 channels. Give an .npz.")
    channels, size = int(dims[axes[0]]), dims[1:3] if axes[0] == 3 else dims[2:]
    recipe.check(str(path), specs[0], channels)
    size = recipe.framing.size_for(specs[0].name, size)

    def example(file: Path) -> Array:
        return np.moveaxis(recipe.apply(read_image(file, channels, size, recipe.framing)), 2, axes[0] - 1)

    def column(files: Sequence[Path]) -> Column:
        shape = example(files[0]).shape

        def pieces(count: int) -> Iterator[Array]:
            rows = count // math.prod(shape)
            for start in range(0, len(files), rows):
                yield np.stack([example(file) for file in files[start : start + rows]])

        return Column((len(files), *shape), pieces)

    def part(column: Column) -> Mapping[str, Column]:
        return _fitted(str(path), {specs[0].name: column}, specs)

    if files and all(isinstance(length, int) for length in size):
        return [part(column(files))]
    return _PartPerImage(files, lambda file: part(_in_memory(example(file)[None])))
