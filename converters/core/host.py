"""Tells a process that is ours from a program that imports modelport.

In the command line and in a worker we may set the environment, filter stderr and defer other packages' imports.
As a library we do none of that.
"""

import os

_is_ours = False


def claim_process() -> None:
    """Marks this process as ours, and sets up its environment. Call it before any framework is imported."""
    global _is_ours
    _is_ours = True
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # idle threads would spin on the cores that parity needs
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # whatever the user has chosen for other work


def owns_process() -> bool:
    """True in the command line and in a worker."""
    return _is_ours
