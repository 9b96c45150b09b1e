"""Caffe: a prototxt with a caffemodel, binary or HDF5."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.options import ReadOptions, WriteOptions
from ...core.signature import Source, WrittenModel
from ...weights import Weights
from ..base import CUTS, DefinitionTarget, Slots
from ..probe import Probe
from ..runner import Runner
from .ambiguities import AMBIGUITIES, BN

if TYPE_CHECKING:
    from ...graph import Model


_V0_TYPE = rb"[a-z][a-z0-9_]*"


class Caffe(DefinitionTarget):
    """Reads, writes and runs Caffe nets."""

    name = "caffe"
    title = "Caffe"
    has_element_types = False
    file_types = ("prototxt", "caffemodel")
    companion_types = ("hdf5",)
    max_files = 2
    text_blocks = dict.fromkeys(("layer", "layers"), "prototxt")
    ambiguities = AMBIGUITIES
    takes_reference_python = True

    suffixes = (".caffemodel",)
    write_options = frozenset({"caffe_layers", "channels_first", "keep_batchnorm", "runtime"})
    needs_channels_first = True

    has_stored_values = False
    input_layout_is_known = True
    missing_bias_advice = "set `bias_term: false`"

    def guess(self, probe: Probe) -> str | None:
        if re.search(rb"^\s*(base_lr|train_net|net)\s*:", probe.text, re.MULTILINE):
            raise InputError(f"{probe.path}: this is a Caffe solver. Name the net's own prototxt.")
        net = probe.message
        v1_layer = net.inside(2)
        has_layers = net.has_bytes(100) or v1_layer.has_integer(5) or v1_layer.inside(1).has_text(2, _V0_TYPE)
        return "caffemodel" if has_layers and not net.has_integer(1) else None

    def has_graph(self, source: Source) -> bool:
        return bool(source.find("prototxt"))

    def has_weights(self, source: Source) -> bool:
        return bool(source.find("caffemodel", "hdf5"))

    def graph_options(self, source: Source) -> frozenset[str]:
        return CUTS | {"assume", "blob", "plugin"}

    def weights_options(self, source: Source) -> frozenset[str]:
        return frozenset({"assume"})

    def layer_types(self, source: Source) -> set[str] | None:
        from .weights import layer_types

        return layer_types(source)

    def read(self, source: Source, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source, options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from .weights import read_weights

        return read_weights(source, options)

    def read_array(self, path: Path) -> Array | None:
        if Probe(path).is_npy:  # a .binaryproto has no mark of its own
            return None
        from .weights import read_binaryproto

        return read_binaryproto(path)

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from .runner import CaffeRunner, ForkCheckingRunner

        if python is None:
            return CaffeRunner(source, options)
        if options.blob:
            raise InputError("real Caffe reads only the model's own files. Leave out --blob or --reference-python.")
        from .remote import RealCaffe

        return ForkCheckingRunner(RealCaffe(python, source, options), source)

    def is_installed_in(self, python: Path) -> bool:
        from .remote import has_caffe

        return has_caffe(python)

    def files_written(self, output: Path) -> list[Path]:
        return [output.with_suffix(".prototxt"), output]

    def check_replaceable(self, path: Path) -> None:
        from ...core.checksums import refuse_replacing

        if path.suffix == ".prototxt":  # the user names only the .caffemodel, so this may be their own work
            refuse_replacing(path)

    def legalize(self, model: "Model", options: WriteOptions) -> None:
        from .writer.legalize import legalize
        from .writer.profile import load
        from .writer.static_shapes import fix_shapes_and_weights

        fix_shapes_and_weights(model, options.keep_batchnorm)
        legalize(model, load(options.runtime, options.caffe_layers))

    def cost(self, model: "Model") -> dict[str, object]:
        from .writer.emit.net import NetBuilder

        return NetBuilder(model).cost()

    def write(self, model: "Model", path: Path, options: WriteOptions) -> WrittenModel:
        from .writer import write

        return write(model, path)

    def slots(self, source: Source, options: ReadOptions) -> Slots:
        from .reader import slots

        return Slots(slots(source, _for_definition(options)))

    def read_with(self, source: Source, weights: Weights, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source, _for_definition(options), weights)

    def write_with(self, architecture: Source, weights: Weights, path: Path) -> WrittenModel:
        from .writer.beside_prototxt import write_beside_prototxt

        return write_beside_prototxt(architecture.find("prototxt")[0].path, weights, path)


def _for_definition(options: ReadOptions) -> ReadOptions:
    """Drops `--assume bn`, which describes stored blobs and so only the source of a transplant."""
    return replace(options, assume={key: value for key, value in options.assume.items() if key != BN.key})
