"""Runs parts of a program in a TensorFlow session."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .nodes import BadInputs, CannotRun, node_name
from .program import Part, Program
from .steps import list_steps
from .stored import Stored

_BRANCHES = ("Switch", "If", "StatelessIf", "Case", "StatelessCase")


def start(part: Part) -> Any:
    """Returns a session whose variables are restored. It runs the graph as it stands: on the CPU, not optimized."""
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = config.graph_options.optimizer_options.L0
    try:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(part.graph, name="")
        session = tf.compat.v1.Session(graph=graph, config=config)
        for group in part.setup:
            session.run([graph.get_operation_by_name(name) for name in group], part.constants)
    except (tf.errors.OpError, ValueError) as error:
        raise CannotRun(_cause(error)) from error
    return session


class Executor:
    """Feeds and fetches any tensors of a stored graph."""

    def __init__(self, stored: Stored, rules: Mapping[str, Sequence[str]]) -> None:
        self.description = f"TensorFlow {tf.__version__}"
        self._program = Program(stored, rules)
        self._covers: tuple[set[str], set[str]] | None = None

    def run(self, feeds: Mapping[str, Any], fetch: Sequence[str]) -> dict[str, Any]:
        fed = {self._program.tensor(name): value for name, value in feeds.items()}
        tensors = {name: self._program.tensor(name) for name in fetch}
        self._prepare(set(fed), [tensor for tensor in tensors.values() if tensor not in fed])
        values = {f"{entry.name}:0": fed[name] for name, entry in self._part.entries.items() if name in fed}
        try:
            computed = self._session.run(
                {name: tensor for name, tensor in tensors.items() if tensor not in fed},
                {**self._fillers, **self._part.constants, **values},
            )
        except tf.errors.InvalidArgumentError as error:
            is_lacking = "No OpKernel" in error.message or "on device type CPU" in error.message
            raise (CannotRun if is_lacking else BadInputs)(_cause(error)) from error
        except (tf.errors.OpError, ValueError) as error:
            raise CannotRun(_cause(error)) from error
        return {name: np.asarray(fed[tensor] if tensor in fed else computed[name]) for name, tensor in tensors.items()}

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
        self._session: Any = start(self._part)
        self._fillers: dict[str, Any] = _untaken_inputs(self._part)
        self._covers = fed, {node.name for node in self._part.graph.node}


def _untaken_inputs(part: Part) -> dict[str, Any]:
    """TensorFlow wants a value even for an input that only an untaken branch reads. NaN shows if it is read at all."""
    if not any(node.op in _BRANCHES for node in part.graph.node):
        return {}
    values = {}
    for node in part.graph.node:
        if node.op == "Placeholder":
            dtype = tf.as_dtype(node.attr["dtype"].type)
            shape = [max(dim.size, 1) for dim in node.attr["shape"].shape.dim] if "shape" in node.attr else []
            values[f"{node.name}:0"] = np.full(shape, np.nan if dtype.is_floating else 0).astype(dtype.as_numpy_dtype)
    return values


def _cause(error: Exception) -> str:
    """TensorFlow wraps the cause in a Python traceback, before it or after it."""
    cause = error.__context__ if isinstance(error.__context__, tf.errors.OpError) else error
    return " ".join(str(getattr(cause, "message", cause)).split())[:500]
