"""In a process that is ours, imports onnx_ir without SymPy, which takes as long as the rest of a small conversion.

onnx_ir needs SymPy only for arithmetic on symbolic dimensions. While it is imported, placeholders take the place of
the two modules concerned. Each loads the real one at its first use.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from ..core.host import owns_process


class _DeferredModule(ModuleType):
    def __getattr__(self, attribute: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), attribute)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def _import_onnx_ir() -> None:
    placeholders = [_DeferredModule(name) for name in ("sympy", "onnx_ir._symbolic_shapes")]
    for placeholder in placeholders:
        sys.modules.setdefault(placeholder.__name__, placeholder)
    try:
        import_module("onnx_ir")
    finally:
        for placeholder in placeholders:
            placeholder.withdraw()


if owns_process():
    _import_onnx_ir()
