"""Darknet: a cfg and its weights."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.options import ReadOptions
from ...core.signature import Source
from ...weights import Weights
from ..base import CUTS, Format
from ..probe import Probe
from ..runner import Runner
from .ambiguities import AMBIGUITIES

if TYPE_CHECKING:
    from ...graph import Model

_FIRST_SECTION = rb"(?:\xef\xbb\xbf)?(?:\s|\xc2\xa0|[#;][^\r\n]*+)*+\[[ \t]*net(?:work)?[ \t]*\]"
_VERSION = rb"\x00{4}[\x01\x02]\x00{3}[\x00-\x09]\x00{3}"  # 0.1.x or 0.2.x


class Darknet(Format):
    """Reads and runs Darknet nets."""

    name = "darknet"
    title = "Darknet"
    file_types = ("cfg", "darknet_weights")
    max_files = 2
    ambiguities = AMBIGUITIES

    def detect(self, probe: Probe) -> str | None:
        return "cfg" if re.match(_FIRST_SECTION, probe.text) else None

    def guess(self, probe: Probe) -> str | None:
        return "darknet_weights" if re.match(_VERSION, probe.data[:12]) else None

    def has_weights(self, source: Source) -> bool:
        from .schema import load_net

        return bool(source.find("darknet_weights")) and not load_net(source).refused

    def graph_options(self, source: Source) -> frozenset[str]:
        return CUTS | {"assume"}

    def layer_types(self, source: Source) -> set[str] | None:
        from .schema import load_net

        return {layer.type for layer in load_net(source).layers}

    def read(self, source: Source, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source, options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from .weights import read_weights

        return read_weights(source)

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from .runner import DarknetRunner

        return DarknetRunner(source, options)
