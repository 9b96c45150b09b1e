"""Runs parts of a program in a TensorFlow session."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import c_api
from .messages import ConfigProto, DataType
from .nodes import BadInputs, CannotRun, has_package, new_node, node_name, numpy_type, package
from .program import Part, Program
from .steps import list_steps
from .stored import Stored

_BRANCHES = ("Switch", "If", "StatelessIf", "Case", "StatelessCase")


def _config() -> Any:
    """Returns the settings that run a graph as it stands: on the CPU, not optimized."""
    config = ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = config.graph_options.optimizer_options.L0
    return config


def start(part: Part) -> Any:
    """Returns a session of the Python package whose variables are restored."""
    tf = package()
    try:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(part.graph, name="")
        session = tf.compat.v1.Session(graph=graph, config=_config())
        for group in part.setup:
            session.run([graph.get_operation_by_name(name) for name in group], part.constants)
    except (tf.errors.OpError, ValueError) as error:
        raise CannotRun(_cause(error)) from error
    return session


class _PackageSession:
    """Runs a part through the Python package."""

    def __init__(self, part: Part) -> None:
        self._session, self._constants = start(part), part.constants
        self.close = self._session.close

    def run(self, fetch: Sequence[str], feeds: Mapping[str, Any]) -> Any:
        try:
            return self._session.run(fetch, {**self._constants, **feeds})
        except (package().errors.OpError, ValueError) as error:
            raise _failure(getattr(error, "error_code", 0), getattr(error, "message", ""), _cause(error)) from error


class _LibrarySession:
    """Runs a part through the C library."""

    def __init__(self, part: Part) -> None:
        self._constants = dict(part.constants)
        for node in part.graph.node:
            if isinstance(self._constants.get(f"{node.name}:0"), str):  # the checkpoint's path: only numbers can be fed
                node.CopyFrom(new_node(node.name, "Const", dtype=node.attr["dtype"].type))
                node.attr["value"].tensor.dtype = node.attr["dtype"].type
                node.attr["value"].tensor.string_val.append(os.fsencode(self._constants.pop(f"{node.name}:0")))
        try:
            self._session = c_api.Session(part.graph.SerializeToString(), _config().SerializeToString())
            for group in part.setup:
                self._session.run([], self._constants, group)
        except c_api.StatusError as error:
            raise CannotRun(_shortened(error)) from error
        self.close = self._session.close

    def run(self, fetch: Sequence[str], feeds: Mapping[str, Any]) -> Any:
        try:
            return self._session.run(fetch, {**self._constants, **feeds}) if fetch else []
        except c_api.StatusError as error:
            raise _failure(error.code, str(error), _shortened(error)) from error


class Executor:
    """Feeds and fetches any tensors of a stored graph."""

    def __init__(self, stored: Stored, rules: Mapping[str, Sequence[str]]) -> None:
        self.description = f"TensorFlow {package().__version__ if has_package() else c_api.version()}"
        self._program = Program(stored, rules)
        self._covers: tuple[set[str], set[str]] | None = None

    def run(self, feeds: Mapping[str, Any], fetch: Sequence[str]) -> dict[str, Any]:
        fed = {self._program.tensor(name): value for name, value in feeds.items()}
        tensors = {name: self._program.tensor(name) for name in fetch}
        missing = [tensor for tensor in dict.fromkeys(tensors.values()) if tensor not in fed]
        self._prepare(set(fed), missing)
        values = {f"{entry.name}:0": fed[name] for name, entry in self._part.entries.items() if name in fed}
        known = {**fed, **dict(zip(missing, self._session.run(missing, {**self._fillers, **values})))}
        return {name: np.asarray(known[tensor]) for name, tensor in tensors.items()}

    def steps(self, feeds: Sequence[str], fetch: Sequence[str]) -> list[Any]:
        return list_steps(self._program, feeds, fetch)

    def _prepare(self, fed: set[str], fetch: list[str]) -> None:
        """Keeps the last session if it holds all that is asked for."""
        if self._covers and self._covers[0] == fed and self._covers[1].issuperset(map(node_name, fetch)):
            return
        if self._covers:
            self._covers = None
            self._session.close()
        self._part: Part = self._program.part(fed, fetch)
        self._session: Any = (_PackageSession if has_package() else _LibrarySession)(self._part)
        self._fillers: dict[str, Any] = _untaken_inputs(self._part)
        self._covers = fed, {node.name for node in self._part.graph.node}


def _untaken_inputs(part: Part) -> dict[str, Any]:
    """TensorFlow wants a value even for an input that only an untaken branch reads. NaN shows if it is read at all."""
    if not any(node.op in _BRANCHES for node in part.graph.node):
        return {}
    values = {}
    for node in part.graph.node:
        if node.op == "Placeholder" and f"{node.name}:0" not in part.constants:
            dtype = node.attr["dtype"].type
            filler = np.nan if DataType.Name(dtype).startswith(("DT_FLOAT", "DT_DOUBLE", "DT_HALF", "DT_BFLOAT")) else 0
            shape = [max(dim.size, 1) for dim in node.attr["shape"].shape.dim] if "shape" in node.attr else []
            values[f"{node.name}:0"] = np.full(shape, filler).astype(numpy_type(dtype))
    return values


def _cause(error: Exception) -> str:
    """TensorFlow wraps the cause in a Python traceback, before it or after it."""
    cause = error.__context__ if isinstance(error.__context__, package().errors.OpError) else error
    return _shortened(getattr(cause, "message", cause))


def _shortened(message: object) -> str:
    return " ".join(str(message).split())[:500]


def _failure(code: int, message: str, cause: str) -> Exception:
    """Returns the exception for a failed run, which blames the inputs unless a kernel is missing."""
    is_lacking = "No OpKernel" in message or "on device type CPU" in message
    return BadInputs(cause) if code == c_api.INVALID_ARGUMENT and not is_lacking else CannotRun(cause)
