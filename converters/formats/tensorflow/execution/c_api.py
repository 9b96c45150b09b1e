"""Runs a serialized graph through TensorFlow's public C API, which loads in a fraction of its Python package's time."""

from __future__ import annotations

import ctypes
import itertools
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

NUMPY_TYPES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    8: "complex64",
    9: "int64",
    10: "bool",
    17: "uint16",
    18: "complex128",
    19: "float16",
    22: "uint32",
    23: "uint64",
}
"""By TensorFlow's number, the element types that NumPy has too."""
INVALID_ARGUMENT = 3
_UNIMPLEMENTED = 12


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


_Deallocator = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)
_P = c_void_p
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "TF_Version": (c_char_p,),
    "TF_NewStatus": (_P,),
    "TF_GetCode": (c_int, _P),
    "TF_Message": (c_char_p, _P),
    "TF_NewBuffer": (ctypes.POINTER(_Buffer),),
    "TF_NewBufferFromString": (_P, c_char_p, c_size_t),
    "TF_NewGraph": (_P,),
    "TF_GraphGetOpDef": (None, _P, c_char_p, _P, _P),
    "TF_NewImportGraphDefOptions": (_P,),
    "TF_GraphImportGraphDef": (None, _P, _P, _P, _P),
    "TF_GraphOperationByName": (_P, _P, c_char_p),
    "TF_OperationNumOutputs": (c_int, _P),
    "TF_OperationOutputType": (c_int, _Output),
    "TF_NewSessionOptions": (_P,),
    "TF_SetConfig": (None, _P, c_char_p, c_size_t, _P),
    "TF_NewSession": (_P, _P, _P, _P),
    "TF_SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "TF_DeleteSession": (None, _P, _P),
    "TF_NewTensor": (_P, c_int, _P, c_int, _P, c_size_t, _Deallocator, _P),
    "TF_NumDims": (c_int, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_TensorData": (_P, _P),
    **{
        f"TF_Delete{kind}": (None, _P)
        for kind in ("Status", "Buffer", "Graph", "ImportGraphDefOptions", "SessionOptions", "Tensor")
    },
}

_api: Any = None
_lent: dict[int, Any] = {}  # the arrays whose memory TensorFlow is using
_keys = itertools.count(1)
_give_back = _Deallocator(lambda _data, _size, key: _lent.pop(key))


class StatusError(Exception):
    """TensorFlow reported an error."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def bind(library: ctypes.CDLL) -> None:
    """Makes this module use the library. Raises AttributeError if that lacks a function."""
    global _api
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    _api = library


def version() -> str:
    """Returns TensorFlow's version."""
    return str(_api.TF_Version().decode())


def op_definition(op: str) -> bytes | None:
    """Returns the serialized OpDef, or None for an op that is not registered."""
    with ExitStack() as stack:
        buffer = _new(stack, "Buffer")
        try:
            _checked(_api.TF_GraphGetOpDef, _new(stack, "Graph"), op.encode(), buffer)
        except StatusError:
            return None
        return ctypes.string_at(buffer.contents.data, buffer.contents.length)


class Session:
    """Runs a serialized GraphDef under a serialized ConfigProto. It feeds and fetches only numbers."""

    def __init__(self, graph: bytes, config: bytes) -> None:
        owned = ExitStack()
        self.close = weakref.finalize(self, owned.close)
        self.close.atexit = False  # a run that timed out may still be going
        self._graph = _new(owned, "Graph")
        with ExitStack() as stack:
            buffer, options = _api.TF_NewBufferFromString(graph, len(graph)), _new(stack, "SessionOptions")
            stack.callback(_api.TF_DeleteBuffer, buffer)
            _checked(_api.TF_GraphImportGraphDef, self._graph, buffer, _new(stack, "ImportGraphDefOptions"))
            _checked(_api.TF_SetConfig, options, config, len(config))
            self._session = _checked(_api.TF_NewSession, self._graph, options)
        owned.callback(_checked, _api.TF_DeleteSession, self._session)

    def run(self, fetch: Sequence[str], feeds: Mapping[str, Any], targets: Sequence[str] = ()) -> list[Any]:
        """Returns the tensors in `fetch`, and also runs the nodes in `targets`."""
        inputs, outputs = (_array(_Output, [self._output(name) for name in names]) for names in (feeds, fetch))
        types = [_numpy_type(output) for output in outputs]
        nodes, results = _array(_P, [self._node(name) for name in targets]), (_P * len(outputs))()
        with ExitStack() as stack:
            values = _array(_P, [_tensor(stack, *pair) for pair in zip(inputs, feeds.values())])
            stack.callback(lambda: [_api.TF_DeleteTensor(result) for result in results])
            feeding, fetching = (inputs, values, len(inputs)), (outputs, results, len(outputs))
            _checked(_api.TF_SessionRun, self._session, None, *feeding, *fetching, nodes, len(nodes), None)
            return [_copied(result, dtype) for result, dtype in zip(results, types)]

    def _node(self, name: str) -> Any:
        node = _api.TF_GraphOperationByName(self._graph, name.encode())
        if not node:
            raise StatusError(_UNIMPLEMENTED, f"it has no node named {name!r}")
        return node

    def _output(self, tensor: str) -> _Output:
        name, _, index = tensor.rpartition(":")
        node = self._node(name)
        if index not in map(str, range(_api.TF_OperationNumOutputs(node))):
            raise StatusError(_UNIMPLEMENTED, f"it has no tensor named {tensor!r}")
        return _Output(node, int(index))


def _new(stack: ExitStack, kind: str) -> Any:
    handle = getattr(_api, f"TF_New{kind}")()
    stack.callback(getattr(_api, f"TF_Delete{kind}"), handle)
    return handle


def _checked(function: Any, *arguments: Any) -> Any:
    """Calls a function whose last argument is a status."""
    with ExitStack() as stack:
        status = _new(stack, "Status")
        result = function(*arguments, status)
        if _api.TF_GetCode(status):
            raise StatusError(_api.TF_GetCode(status), _api.TF_Message(status).decode(errors="replace"))
        return result


def _array(item_type: Any, items: Sequence[Any]) -> Any:
    return (item_type * len(items))(*items)


def _numpy_type(output: _Output) -> str:
    dtype = _api.TF_OperationOutputType(output)
    if dtype not in NUMPY_TYPES:
        raise StatusError(_UNIMPLEMENTED, f"NumPy has no element type for TensorFlow's type {dtype}")
    return NUMPY_TYPES[dtype]


def _tensor(stack: ExitStack, placeholder: _Output, value: Any) -> Any:
    """Returns a tensor that shares the value's memory, if that is aligned as TensorFlow wants it."""
    dtype = _api.TF_OperationOutputType(placeholder)
    array = np.asarray(value, _numpy_type(placeholder), order="C")
    key, sizes = next(_keys), _array(c_int64, array.shape)
    _lent[key] = array
    tensor = _api.TF_NewTensor(dtype, sizes, array.ndim, array.ctypes.data, array.nbytes, _give_back, key)
    stack.callback(_api.TF_DeleteTensor, tensor)
    return tensor


def _copied(tensor: Any, dtype: str) -> Any:
    array = np.empty([_api.TF_Dim(tensor, axis) for axis in range(_api.TF_NumDims(tensor))], dtype)
    if array.size:
        ctypes.memmove(array.ctypes.data, _api.TF_TensorData(tensor), array.nbytes)
    return array
