"""Caffe2: a predict or training net, with an init net or a checkpoint."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.options import ReadOptions
from ...core.signature import Source
from ...weights import Weights
from ..base import Format
from ..probe import OP_TYPE, Probe
from ..runner import Runner

if TYPE_CHECKING:
    from ...graph import Model


class Caffe2(Format):
    """Reads and runs Caffe2 nets."""

    name = "caffe2"
    title = "Caffe2"
    file_types = ("netdef", "netdef_text", "minidb")
    companion_types = ("pickle",)
    repeatable_types = ("netdef", "netdef_text")
    max_files = 3
    text_blocks = dict.fromkeys(["op"], "netdef_text")
    takes_reference_python = True

    def guess(self, probe: Probe) -> str | None:
        net = probe.message
        is_empty_net = net.is_complete and set(net.numbers) <= {1, 3, 5} and net.has_text(1, rb"[ -~]*")
        if is_empty_net or (net.inside(2).has_text(4, OP_TYPE) and not net.has_integer(1)):
            return "netdef"
        return "minidb" if _starts_with_a_key(probe) else None

    def has_graph(self, source: Source) -> bool:
        return len(source.find("minidb")) < len(source.files)

    def read(self, source: Source, options: ReadOptions) -> "Model":
        from .reader import read

        return read(source, options)

    def read_weights(self, source: Source, options: ReadOptions) -> Weights:
        from .weights import read_weights

        return read_weights(source)

    def open_runner(self, source: Source, options: ReadOptions, python: Path | None = None) -> Runner:
        from .remote import RealCaffe2
        from .runner import Caffe2Runner

        return Caffe2Runner(source) if python is None else RealCaffe2(python, source)


def _starts_with_a_key(probe: Probe) -> bool:
    """True if the file starts as a minidb record does: with two lengths, and then a printable key."""
    size = int.from_bytes(probe.data[:4], "little")
    fits = 0 < size < 4096 and len(probe.data) > 8 + size
    return fits and re.fullmatch(rb"[^\x00-\x1f]+", probe.data[8 : 8 + size]) is not None
