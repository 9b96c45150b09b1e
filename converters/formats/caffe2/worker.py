"""Runs operators of a net in real Caffe2, on the CPU. Caffe2 reads the files itself."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from caffe2.proto import caffe2_pb2, metanet_pb2
from caffe2.python import core, workspace
from google.protobuf import text_format

_META_NET = "!!META_NET_DEF"
_REACH_OUTSIDE = ("Checkpoint", "Python", "PythonDLPack", "Save", "Snapshot")


class Worker:
    """Runs the requested operators one by one, in one workspace."""

    description = "Caffe2"

    def __init__(self, weights: dict[str, Any], nets: list[list[str]], minidb: str | None) -> None:
        """`nets` holds a path and a file type for the init net, if there is one, and for the net."""
        core.GlobalInit(["caffe2", "--caffe2_log_level=3"])
        self.minidb = minidb
        self.filled: set[int] = set()
        self.nets = [
            self._exported_net() if file_type == "minidb" else _read_net(path, file_type) for path, file_type in nets
        ]
        self.operators = [operator for net in self.nets for operator in net.op]
        for name, value in weights.items():
            workspace.FeedBlob(name, value)

    def _load(self, names: list[str]) -> None:
        """Loads blobs by name, since loading a saved database reader would open the training data."""
        load = core.CreateOperator("Load", [], names, db=self.minidb, db_type="minidb", absolute_path=True)
        workspace.RunOperatorOnce(load)

    def _exported_net(self) -> Any:
        self._load([_META_NET])
        nets = metanet_pb2.MetaNetDef.FromString(workspace.FetchBlob(_META_NET)).nets
        return next(entry.value for entry in nets if entry.key.startswith("PREDICT_NET_TYPE"))

    def run(self, feeds: dict[str, Any], nodes: list[Any], fetch: list[str], stored: dict[str, str]) -> dict[str, Any]:
        """Runs `nodes`, each a position, inputs and outputs. `stored` gives tensors' blobs in the checkpoint."""

        def blob(tensor: str) -> str:
            return f"fed:{tensor}" if tensor in feeds else stored.get(tensor, f"computed:{tensor}")

        unloaded = [name for name in stored.values() if not workspace.HasBlob(name)]
        if unloaded:
            self._load(unloaded)
        for name, value in feeds.items():
            workspace.FeedBlob(blob(name), value)
        for position, inputs, outputs in nodes:
            if _nested_nets(self.operators[position]):
                _run_nested(self.operators[position], {name: blob(name) for name in inputs}, outputs)
            elif position not in self.filled:
                written = [f"computed:{name}" for name in outputs]
                for operator in _test_form(self.operators[position], list(map(blob, inputs)), written):
                    _run(operator)
            if not inputs:
                self.filled.add(position)
        return {name: np.asarray(workspace.FetchBlob(blob(name))) for name in fetch}


def _read_net(path: str, file_type: str) -> Any:
    if file_type == "netdef_text":
        return text_format.Merge(Path(path).read_text("utf-8-sig"), caffe2_pb2.NetDef(), allow_unknown_field=True)
    return caffe2_pb2.NetDef.FromString(Path(path).read_bytes())


def _nested_nets(operator: Any) -> list[Any]:
    return [net for arg in operator.arg for net in ([arg.n] if arg.HasField("n") else arg.nets)]


def _with_nested(operator: Any) -> list[Any]:
    return [operator, *(each for net in _nested_nets(operator) for inner in net.op for each in _with_nested(inner))]


def _run_nested(operator: Any, inputs: dict[str, str], outputs: list[str]) -> None:
    """Runs an operator unchanged, in a workspace where blobs have the names by which its nested nets know them."""
    names = {name for each in _with_nested(operator) for name in (*each.input, *each.output)}

    def own_name(tensor: str) -> str:
        while tensor not in names and "@" in tensor:
            tensor = tensor.rpartition("@")[0]
        return tensor

    scope = workspace.C.Workspace()
    for tensor, blob in inputs.items():
        value = workspace.FetchBlob(blob)
        if isinstance(value, np.ndarray):
            scope.create_blob(own_name(tensor)).feed(value)
        else:  # the scope of a Do, which starts empty
            scope.create_blob(own_name(tensor))
    _run(operator, scope.run)
    for tensor in outputs:
        value = scope.fetch_blob(own_name(tensor)) if own_name(tensor) in scope.blobs else None
        if isinstance(value, np.ndarray):  # a branch that was not taken leaves its blobs empty
            workspace.FeedBlob(f"computed:{tensor}", value)
        else:
            workspace.C.Workspace.current.remove_blob(f"computed:{tensor}")


def _run(operator: Any, run: Any = workspace.RunOperatorOnce) -> None:
    for each in _with_nested(operator):
        if not core.IsOperator(each.type):
            raise NotImplementedError(f"this build has no {each.type}")
        if each.type in _REACH_OUTSIDE or any(arg.name == "to_file" and arg.i for arg in each.arg):
            raise NotImplementedError(f"the net's {each.type} would write a file or run code, so it is not run")
    try:
        run(operator)
    except RuntimeError as error:
        raise ValueError(f"{operator.type}: {str(error).splitlines()[0]}") from error


def _test_form(operator: Any, inputs: list[str], outputs: list[str]) -> list[Any]:
    """Returns the operators for inference, without device and engine, and with a blob for each tensor."""
    op_type, arguments, copies = operator.type, [arg for arg in operator.arg if arg.name != "is_test"], []
    if op_type == "SpatialBN":
        copies = [core.CreateOperator("Copy", old, new) for old, new in zip(inputs[3:], outputs[1:])]
    elif op_type == "ScatterAssign":  # it works only in place
        copies, inputs = [core.CreateOperator("Copy", inputs[0], outputs[0])], [outputs[0], *inputs[1:]]
    elif op_type == "SoftmaxWithLoss":
        op_type, outputs = "Softmax", outputs[:1]
    elif op_type == "FC_Prune":  # its forward pass is FC's, and few builds have it
        op_type, inputs, outputs = "FC", [*inputs[:2], inputs[3]], outputs[:1]
    elif op_type in ("CopyCPUToGPU", "CopyGPUToCPU", "StopGradient"):  # the last works only in place
        op_type = "Copy"
    if op_type in ("SpatialBN", "Dropout"):
        outputs = outputs[:1]
    if op_type in ("SpatialBN", "Dropout", "RoIPool") and len(outputs) == 1:
        arguments.append(caffe2_pb2.Argument(name="is_test", i=1))
    return [*copies, caffe2_pb2.OperatorDef(type=op_type, input=inputs, output=outputs, arg=arguments)]
