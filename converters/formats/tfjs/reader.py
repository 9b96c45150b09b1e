"""Reads the `model.json` of TensorFlow.js, and hands the model to the reader of Keras or of TensorFlow."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError, reading
from ...core.files import check_readable
from ...core.options import ReadOptions
from ...core.signature import Source
from ...graph import Model
from ...weights import Weights
from ...weights.naming import classified
from ..keras.contents import LAST_KERAS2, Contents
from ..keras.execution.walking import objects_in
from ..keras.preparing import prepare
from ..tensorflow.advice import NeedsChoice, advising
from ..tensorflow.execution.loader import Loader
from ..tensorflow.fallback import convert_graph
from ..tensorflow.reader import lower_graph
from ..tensorflow.schema import MESSAGES
from .execution import shards
from .execution.graph import fill
from .layers import PORTED_FROM, as_keras

_MOST_REPEATED_BYTES = 64 << 20  # a cache of links keeps equal shards as one file


class ModelJson:
    """A `model.json`, or the folder that holds one."""

    def __init__(self, path: Path) -> None:
        self.path = path / "model.json" if path.is_dir() else path
        with self._parsing():
            self._json = json.loads(self.path.read_bytes())
            self._topology = dict(self._json["modelTopology"])
            groups = self._json.get("weightsManifest") or ()
            self.shards = [shard for group in groups for shard in shards.shard_paths(self.path, group)]
        self.is_graph = "node" in self._topology

    def read(self, source: Source, options: ReadOptions) -> Model:
        """Lowers the model to the neutral graph."""
        if not self.is_graph:
            from ..keras.reader import read

            return read(source, prepare(self._contents(), options), options)
        has_lookup = any(str(one.get("op")).startswith("LookupTable") for one in objects_in(self._topology))
        if has_lookup and self._json.get("modelInitializer"):
            raise UnsupportedError("it fills lookup tables as it starts. Convert the SavedModel that it was made from.")
        weights = self._arrays()
        with self._parsing():
            graph = fill(MESSAGES["GraphDef"](), self._topology, weights)
            inputs, outputs = self._signature({node.name for node in graph.node if node.op.startswith("Placeholder")})
        with advising(source, options):
            try:
                model = lower_graph(graph.SerializeToString(), options, inputs, outputs)
            except UnsupportedError as error:
                if options.engine == "native" or isinstance(error, NeedsChoice) or error.signature is None:
                    raise
                return convert_graph(self.loader(options), error.signature, error.problems)
        return convert_graph(self.loader(options), model.signature) if options.engine == "tf2onnx" else model

    def loader(self, options: ReadOptions, python: Path | None = None) -> Loader:
        """Returns what loads the model into TensorFlow."""
        if self.is_graph:
            return Loader("tfjs.execution.graph.load", {"path": str(self.path.absolute())})
        return prepare(self._contents(), options, python).loader(options.inputs)

    def weights(self) -> Weights:
        """Returns the stored numbers, dequantized."""
        arrays = {name: LazyArray.of(array) for name, array in self._arrays().items() if array.dtype != object}
        return classified(arrays, "tensorflow")

    def _arrays(self) -> dict[str, Any]:
        for shard in self.shards:
            check_readable(shard)
        files = [shard.stat() for shard in self.shards]  # a manifest may list one many times, also through links
        stored = sum({(file.st_dev, file.st_ino): file.st_size for file in files}.values())
        if (listed := sum(file.st_size for file in files)) > 2 * stored + _MOST_REPEATED_BYTES:
            raise InputError(f"{self.path}: it repeats its shards, so that {stored:,} bytes would become {listed:,}.")
        with self._parsing():
            return shards.read_weights(str(self.path))

    def _contents(self) -> Contents:
        self._arrays()  # so that a damaged shard is named before Keras loads
        version = str(self._topology.get("keras_version", LAST_KERAS2))
        weights = Loader("tfjs.execution.shards.read_weights", {"path": str(self.path.absolute())})
        config = self._topology.get("model_config", self._topology)
        if version.startswith("tfjs"):
            version = PORTED_FROM
            with self._parsing():
                as_keras(config)
        return Contents(config, version, "tensorflow", self.path, ".h5", is_whole=False, named_weights=weights)

    def _signature(self, placeholders: set[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Returns the tensors of the inputs and the outputs, by key. It may list inputs that were frozen away."""
        signature = self._json.get("signature") or (self._json.get("userDefinedMetadata") or {}).get("signature") or {}
        inputs, outputs = (
            {key.removesuffix(":0"): one.get("name", key).removesuffix(":0") for key, one in sorted(side.items())}
            for side in (signature.get("inputs", {}), signature.get("outputs", {}))
        )
        return {key: tensor for key, tensor in inputs.items() if tensor in placeholders}, outputs

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        with reading(self.path, "TensorFlow.js model"):
            try:
                yield
            except NotImplementedError as error:
                raise UnsupportedError(f"{error}.") from error
            except (LookupError, TypeError, AttributeError, OverflowError) as error:  # JSON of any shape may come here
                raise ValueError(f"{type(error).__name__}: {error}") from error
