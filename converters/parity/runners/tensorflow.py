"""Runs a TensorFlow graph in TensorFlow."""

import os
from collections.abc import Sequence

from ...arrays import Array, Tensors
from ...errors import UnverifiedError
from ...interface import Source
from ...options import Options


class GraphRunner:
    def __init__(self, source: Source) -> None:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        try:
            import tensorflow as tf
        except ImportError as error:
            raise UnverifiedError(
                "Parity needs TensorFlow: install modelport's `tensorflow` extra, or pass --no-verify."
            ) from error
        self.description = f"TensorFlow {tf.__version__}"
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(source.paths[0].read_bytes()), name="")
        self._session = tf.compat.v1.Session(graph=graph)

    def run(self, feeds: Tensors, fetch: Sequence[str]) -> dict[str, Array]:
        results: dict[str, Array] = self._session.run(
            {name: _tensor(name) for name in fetch}, {_tensor(name): value for name, value in feeds.items()}
        )
        return results


def _tensor(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def open_runner(source: Source, options: Options) -> GraphRunner:
    return GraphRunner(source)
