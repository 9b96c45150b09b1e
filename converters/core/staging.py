"""Output files appear whole or not at all, and never in place of an input."""

import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .errors import InputError
from .files import close_unused


def real_path(path: Path) -> Path:
    """Returns the path with its links followed. Unlike `Path.resolve`, it does not raise on a loop."""
    return Path(os.path.realpath(path))


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path] = ()) -> None:
    """Refuses outputs that cannot be written, or that would replace each other or one of the inputs."""
    seen = set()
    for output in outputs:
        try:
            _check_writable(output)
        except OSError as error:
            raise _not_written(output, error) from error
        if (identity := file_identity(output)) in seen:
            raise InputError(f"{output}: two outputs would be written to this file. Give each a name of its own.")
        seen.add(identity)
    # Finding the inputs can take a while, and only a file that exists can be lost.
    if existing := {file_identity(output): output for output in outputs if output.exists()}:
        for identity in filter(existing.__contains__, map(file_identity, inputs)):
            raise InputError(f"{existing[identity]}: this output is also a source. Choose another name.")


def _check_writable(output: Path) -> None:
    real = real_path(output)
    if output.is_dir():
        raise InputError(f"{output}: this is a folder. Name a file to write.")
    if (output.exists() or real.is_symlink()) and not output.is_file():  # a device, a pipe or a loop of links
        raise InputError(f"{output}: this is not a regular file. Name a file to write.")
    if _is_descriptor(output):
        raise InputError(f"{output}: this is a stream, not a file. Name a file to write.")
    for folder in (output.parent, real.parent):
        if not folder.is_dir():
            raise InputError(f"{output}: the folder {folder} does not exist. Create it first.")
    if not os.access(real.parent, os.W_OK | os.X_OK):
        raise PermissionError(f"there is no permission to write in {real.parent}")


def _is_descriptor(path: Path) -> bool:
    """True for a name such as /dev/stdout, which leads to whatever file the shell has redirected the stream to."""
    folder = real_path(path.parent)
    if folder == Path("/dev/fd") or (folder.is_relative_to("/proc") and folder.name == "fd"):
        return True
    return path.is_symlink() and _is_descriptor(folder / path.readlink())


def check_links(output: Path, files: Sequence[Path]) -> None:
    """Refuses to write one of a model's `files` through a link, if its target would be left beside the old others."""
    endings = {file: file.name.removeprefix(output.stem) for file in files}
    for link in filter(Path.is_symlink, files):
        real = real_path(link)
        stem = real.name.removesuffix(endings[link]) if real.name.endswith(endings[link]) else real.stem
        for file in files:
            old = real.with_name(stem + endings[file])
            if file != link and old.exists() and real_path(old) != real_path(file):
                raise InputError(
                    f"{link}: it links to {real}, which would no longer match {old}. "
                    "Name the link's target, or remove the link."
                )


def _not_written(output: Path, error: OSError) -> InputError:
    return InputError(f"{output}: could not be written: {error.strerror or error}.")


def file_identity(path: Path) -> tuple[int, int] | Path:
    """Returns a key that is equal for all names of one file, whether or not the file exists yet."""
    try:
        status = path.stat()
    except OSError:
        return real_path(path)
    return status.st_dev, status.st_ino


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yields a private folder. At the end its files are closed, as Windows demands, and then deleted."""
    folder, earlier = Path(tempfile.mkdtemp(prefix=".modelport-", dir=parent)), sys.exception()
    try:
        yield folder
    except BaseException as error:
        _clear_frames(error, earlier)
        raise
    finally:
        close_unused(folder)
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged(output: Path, index: str | None = None) -> Iterator[Path]:
    """Yields a path of the same name in a scratch folder, whose files move beside `output` if all goes well.

    Where several files are written, `index` names the one that describes the others (`output` by default). The old
    one leaves first and the new one arrives last, so even a kill never leaves it beside files that it does not match.
    A file that is replaced keeps its mode and owner, and a symbolic link is written through.
    """
    check_outputs([output])
    try:
        with scratch_folder(real_path(output).parent) as scratch, ExitStack() as cleanup:
            (scratch / "new").mkdir()
            yield scratch / "new" / output.name
            close_unused(scratch)
            files = sorted((scratch / "new").iterdir(), key=lambda file: file.name == (index or output.name))
            outputs = [output.with_name(file.name) for file in files]
            check_outputs(outputs)
            check_links(output, outputs)
            moves = []
            for file in files:
                target = real_path(output.with_name(file.name))
                if target.parent != scratch.parent:  # a rename cannot cross to another disk
                    file = Path(shutil.move(file, cleanup.enter_context(scratch_folder(target.parent))))
                _copy_permissions(target if target.exists() else output, file)
                moves.append((file, target))
            _publish(moves)
    except OSError as error:
        raise _not_written(output, error) from error


def _copy_permissions(old: Path, new: Path) -> None:
    """Does what the user's rights and the file system allow. There is nothing to do if `old` does not exist."""
    with suppress(OSError):
        shutil.copymode(old, new)
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)


def _publish(moves: list[tuple[Path, Path]]) -> None:
    if len(moves) == 1:
        moves[0][0].replace(moves[0][1])
        return
    retirements = [(old, new.with_name(f"old-{new.name}")) for new, old in reversed(moves) if old.exists()]
    moves = retirements + moves
    try:
        for source, target in moves:
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.replace(source)
        raise


def _clear_frames(error: BaseException | None, until: BaseException | None) -> None:
    """Drops the local variables in a traceback, which would keep files open. Its text stays."""
    while error is not None and error is not until:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
