"""Puts a model's files together: the net to run, and what gives its blobs their first values."""

from dataclasses import dataclass, replace
from functools import cached_property

from ....core.arrays import LazyArray
from ....core.errors import InputError
from ....core.signature import Source
from ....graph.blobs import Blobs
from ....graph.source import SourceNode
from .messages import NetDef, read_net
from .minidb import Checkpoint, read_minidb


@dataclass
class Program:
    """A net, with the init net and the checkpoint that give its blobs their first values.

    A *tensor* is one value of a blob, named as `graph.blobs` has it.
    """

    net: NetDef | None
    init: NetDef | None
    checkpoint: Checkpoint
    is_scoped: bool = True
    """False if the checkpoint calls `gpu_0/conv1_w` just `conv1_w`, as Detectron's do."""

    @cached_property
    def blobs(self) -> Blobs:
        return Blobs.of(self.net.operators if self.net else [])

    @cached_property
    def external(self) -> dict[str, str]:
        """The tensors that the net reads but does not compute, each with the name of its blob."""
        return {self.blobs.first(blob): blob for blob in _read_first(self.net)}

    @cached_property
    def stored(self) -> dict[str, LazyArray]:
        """The external tensors that the checkpoint holds. They take the place of the init net's."""
        saved, names = self.checkpoint.tensors, {tensor: self.saved_name(b) for tensor, b in self.external.items()}
        return {tensor: saved[name] for tensor, name in names.items() if name in saved}

    def saved_name(self, blob: str) -> str:
        """Returns the name that a blob has in the checkpoint."""
        return blob if self.is_scoped or blob in self.checkpoint.tensors else blob.rpartition("/")[2]

    @cached_property
    def setup(self) -> list[SourceNode]:
        """The init net's operators, writing the net's external tensors. Their other results get names apart."""
        tensors = {blob: tensor for tensor, blob in self.external.items() if tensor not in self.stored}

        def renamed(name: str) -> str:
            return tensors.get(name, f"{name}@init")

        nodes = Blobs.of(self.init.operators if self.init else []).nodes
        return [replace(n, inputs=[*map(renamed, n.inputs)], outputs=[*map(renamed, n.outputs)]) for n in nodes]


def load_program(source: Source) -> Program:
    """Reads the files of one model.

    An init net is told from the net that it serves by its needing nothing from outside.
    """
    nets = sorted(map(read_net, source.find("netdef", "netdef_text")), key=lambda net: len(_read_first(net)))
    checkpoint = _checkpoint(source)
    net = nets.pop() if nets and _read_first(nets[-1]) else checkpoint.net
    if len(nets) > 1 or not all(map(_is_init_net, nets)):
        raise InputError("these nets do not make one model. Name one predict or training net, and one init net.")
    return Program(net, nets[0] if nets else None, checkpoint, is_scoped=not source.find("pickle"))


def _is_init_net(net: NetDef) -> bool:
    return not _read_first(net) or any("Fill" in node.op for node in net.operators)


def _checkpoint(source: Source) -> Checkpoint:
    files = source.find("minidb", "pickle")
    if len(files) > 1:
        raise InputError("these are two checkpoints. Name one of them.")
    if not files:
        return Checkpoint()
    if files[0].type == "minidb":
        return read_minidb(files[0].path)
    from ...checkpoints.reader import read_checkpoint

    weights = read_checkpoint(files[0])
    return Checkpoint({name.removeprefix("blobs/"): weight.tensor for name, weight in weights.items()})


def _read_first(net: NetDef | None) -> list[str]:
    """The blobs that are read before they are written."""
    is_external: dict[str, bool] = {}
    for node in net.operators if net else ():
        for blob in node.inputs:
            is_external.setdefault(blob, True)
        for blob in node.outputs:
            is_external.setdefault(blob, False)
    return [blob for blob, external in is_external.items() if external]
