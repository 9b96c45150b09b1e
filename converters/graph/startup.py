"""Imports onnx_ir without SymPy, which takes as long as the rest of a small conversion.

onnx_ir needs SymPy only for arithmetic on symbolic dimensions. While it is imported, stand-ins take the place of
the two modules concerned. Each loads the real one at its first use, so other users of onnx_ir notice nothing.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _StandIn(ModuleType):
    def __getattr__(self, attribute: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), attribute)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def _import_onnx_ir() -> None:
    stand_ins = [_StandIn(name) for name in ("sympy", "onnx_ir._symbolic_shapes")]
    for stand_in in stand_ins:
        sys.modules.setdefault(stand_in.__name__, stand_in)
    try:
        import_module("onnx_ir")
    finally:
        for stand_in in stand_ins:
            stand_in.withdraw()


_import_onnx_ir()
