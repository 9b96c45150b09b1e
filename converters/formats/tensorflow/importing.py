"""Loads TensorFlow: if wanted in the background, and quietly if the process is ours.

Its Python package takes seconds to import. A process of ours runs graphs through the package's C library alone.
"""

import ctypes
import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from ...core.host import owns_process

INSTALL = "pip install 'modelport[tensorflow]'"

_LOG_LINE = re.compile(rb"^([IWE]0000 |WARNING: All log messages before absl|\d{4}-[-\d :.]+: [IWE] ).*\n", re.M)
_importing = threading.Lock()


def is_installed(package: str = "tensorflow") -> bool:
    """True if the package can be found. It is not imported."""
    return find_spec(package) is not None


def import_tensorflow() -> Any:
    """Returns TensorFlow, or raises ImportError. Waits for an import that is under way in the background."""
    with _importing:
        if "tensorflow" in sys.modules:
            return import_module("tensorflow")
        with _without_log_lines() if owns_process() else nullcontext():
            return _import()


def load_for_graphs() -> None:
    """Loads what `execution` needs: the C library if it will do, or else the package. Raises ImportError."""
    if (path := _library_path()) is not None:
        with _importing, _without_log_lines(), suppress(OSError, AttributeError, ImportError):
            import_module(".execution.c_api", __package__).bind(ctypes.CDLL(str(path), handle=_open_library(path)))
            _import_messages()
            return
    import_tensorflow()


def loading_for_graphs() -> AbstractContextManager[None]:
    """Starts the slow part of `load_for_graphs`, which goes on while the block runs."""
    if (path := _library_path()) is None:
        return importing_tensorflow()
    for name in ("onnx", "queue"):  # what a conversion needs: no extension module loads while the library does
        import_module(name)
    return _in_background(lambda: _open_library(path))


def importing_tensorflow() -> AbstractContextManager[None]:
    """Imports TensorFlow while the block runs."""
    return _in_background(_import)


def _library_path() -> Path | None:
    """Returns the C library, or None if the package is to be used."""
    spec = find_spec("tensorflow") if owns_process() and "tensorflow" not in sys.modules else None
    path = Path(spec.origin).with_name("libtensorflow_cc.so.2") if spec and spec.origin else None
    return path if path and path.exists() else None


def _open_library(path: Path) -> int:
    """Returns the library's handle. Unlike `ctypes.CDLL`, it lets other threads run and binds symbols at first use."""
    dlopen = ctypes.CDLL(None).dlopen
    dlopen.restype = ctypes.c_void_p
    if not (handle := dlopen(os.fsencode(path), os.RTLD_LAZY)):
        raise OSError(f"{path} does not load")
    return int(handle)


def _import_messages() -> None:
    """Imports TensorFlow's protobuf classes without running its `__init__.py`, and leaves no trace of the package."""
    spec, before = find_spec("tensorflow"), set(sys.modules)
    assert spec is not None
    sys.modules["tensorflow"] = module_from_spec(spec)
    try:
        import_module(".execution.messages", __package__)
    finally:
        for name in set(sys.modules) - before:
            if name.partition(".")[0] == "tensorflow":
                del sys.modules[name]


@contextmanager
def _in_background(load: Callable[[], object]) -> Iterator[None]:
    """Calls `load` while the block runs. A failure is left for the one who needs TensorFlow to meet again."""
    if "tensorflow" in sys.modules or not is_installed():
        yield
        return

    def attempt() -> None:
        with _importing, suppress(Exception):
            load()

    with _without_log_lines() if owns_process() else nullcontext():
        thread = threading.Thread(target=attempt, name="import tensorflow")
        thread.start()
        yield
        thread.join()


def _import() -> Any:
    try:
        tensorflow = import_module("tensorflow")
    except AttributeError as error:  # as beside a NumPy or a protobuf that is too new for it
        raise ImportError(f"TensorFlow does not work with the packages beside it: {error}") from error
    if owns_process():
        logging.getLogger("tensorflow").setLevel(logging.ERROR)
    return tensorflow


@contextmanager
def _without_log_lines() -> Iterator[None]:
    """No setting reaches what TensorFlow logs while it loads. So stderr is held back, and the rest passed on later."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.write(_LOG_LINE.sub(b"", held.read()))
