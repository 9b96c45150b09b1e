"""Output files appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


def refuse_overwriting(outputs: Iterable[Path], sources: Iterable[Path]) -> None:
    existing = [source for source in sources if source.exists()]
    for output in outputs:
        if output.is_dir():
            raise InputError(f"{output}: this is a folder. Name a file to write.")
        if output.exists() and any(output.samefile(source) for source in existing):
            raise InputError(f"{output}: this output is also a source. Choose another name.")


@contextmanager
def staged(output: Path, sources: Iterable[Path] = (), index: str | None = None) -> Iterator[Path]:
    """Yields a path of the same name in a scratch folder, whose files move beside `output` if all goes well.

    Where several files are written, `index` names the one that describes the others (`output` by default). The old
    one leaves first and the new one arrives last, so even a kill never leaves it beside files that it does not match.
    """
    sources = list(sources)
    refuse_overwriting([output], sources)
    if not output.parent.is_dir():
        raise InputError(f"{output}: the folder {output.parent} does not exist. Create it first.")
    try:
        scratch = Path(tempfile.mkdtemp(prefix=".modelport-", dir=output.parent))
        try:
            (scratch / "new").mkdir()
            yield scratch / "new" / output.name
            files = sorted((scratch / "new").iterdir(), key=lambda file: file.name == (index or output.name))
            refuse_overwriting([output.parent / file.name for file in files], sources)
            _publish(files, output.parent, scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{output}: could not be written: {error.strerror or error}.") from error


def _publish(files: list[Path], folder: Path, attic: Path) -> None:
    if len(files) == 1:
        files[0].replace(folder / files[0].name)
        return
    old = [folder / file.name for file in reversed(files) if os.path.lexists(folder / file.name)]
    moves = [(file, attic / f"old-{file.name}") for file in old] + [(file, folder / file.name) for file in files]
    try:
        for source, target in moves:
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.replace(source)
        raise
