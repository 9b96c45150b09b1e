"""Every file that a command reads or writes, so that the two can be held apart before any work is done."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..core.errors import ModelportError
from ..core.options import Options
from ..core.staging import check_outputs
from ..formats.registry import detect, format_of, target_of


def check_paths(outputs: Sequence[Path], inputs: Iterable[Path], options: Options) -> None:
    """Refuses outputs, `--report` among them, that cannot be written or would replace a file that is read."""
    check_outputs([*outputs, *filter(None, [options.parity.report])], files_read(inputs, options))


def files_written(output: Path, architecture: Path | None = None) -> list[Path]:
    """Returns `output` and the files that go with it, less a transplant's `architecture`, which stays as it is."""
    beside = [path for path in target_of(output).files_written(output) if path != output]
    return [output, *(path for path in beside if not (architecture and is_same_file(path, architecture)))]


def is_same_file(one: Path, other: Path) -> bool:
    """True if both paths exist and name one file."""
    with suppress(OSError):
        return one.samefile(other)
    return False


def files_read(inputs: Iterable[Path], options: Options, folder: Path = Path()) -> Iterator[Path]:
    """Yields the files behind `inputs`, and those that the options name. Relative paths start at `folder`."""
    for path in inputs:
        yield folder / path
        with suppress(OSError, ModelportError):  # reading the model reports what is wrong with it
            file = detect(folder / path)
            yield from format_of(file).implied_files(file)
    for value in (value for name, value in options.changed().items() if name != "report"):
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, os.PathLike):
                yield folder / item
                yield from _images_in(folder / item)


def _images_in(folder: Path) -> list[Path]:
    """Lists the images of a folder. Its other files, such as earlier results, may be replaced."""
    from ..data.images import list_images

    with suppress(OSError, ModelportError):  # reading the data reports what is wrong with it
        return list_images(folder).images if folder.is_dir() else []
    return []
