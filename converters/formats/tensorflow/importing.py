"""Imports TensorFlow, which takes seconds: if wanted in the background, and quietly if the process is ours."""

import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ...core.host import owns_process

INSTALL = "install the tensorflow extra (pip install tensorflow tf_keras tf2onnx)"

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


@contextmanager
def importing_tensorflow() -> Iterator[None]:
    """Imports TensorFlow while the block runs. A failure is left for `import_tensorflow` to meet again."""
    if "tensorflow" in sys.modules or not is_installed():
        yield
        return

    def attempt() -> None:
        with _importing, suppress(Exception):
            _import()

    with _without_log_lines() if owns_process() else nullcontext():
        thread = threading.Thread(target=attempt, name="import tensorflow")
        thread.start()
        yield
        thread.join()


def _import() -> Any:
    tensorflow = import_module("tensorflow")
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
