"""Writing small Caffe2 models, and running them both ways."""

import struct
from dataclasses import dataclass, field

import numpy as np

import modelport
from modelport.core.options import ReadOptions
from modelport.formats.access import open_runner
from modelport.formats.caffe2.schema.messages import MESSAGES
from modelport.formats.registry import identify
from tests.support.graphs import run_onnx

_FILLS = {"float32": "", "int32": "Int", "int64": "Int64", "bool": "Bool", "float64": "Double"}
_TYPE_NUMBERS = {"float32": 1, "int32": 2, "bool": 5, "uint8": 6, "int8": 7, "int64": 10, "float16": 12, "float64": 13}


def noise(*shape, seed=0):
    """RandomState's stream never changes, so recorded outputs stay valid."""
    return np.random.RandomState([seed, *shape]).normal(0, 1.5, shape).astype(np.float32)


def operator(kind, inputs, outputs, **arguments):
    """Names are given in one string, with spaces between them."""
    message = MESSAGES["Operator"](type=kind, input=inputs.split(), output=outputs.split())
    for name, value in arguments.items():
        if isinstance(value, list | tuple):
            holder = "floats" if any(isinstance(item, float) for item in value) else "ints"
        else:
            holder = {float: "f", int: "i", str: "s", bytes: "s"}[type(value)]
        message.arg.add(name=name, **{holder: value.encode() if isinstance(value, str) else value})
    return message


def fill(name, value):
    values = (value.astype(int) if value.dtype == bool else value).ravel().tolist()
    return operator(f"GivenTensor{_FILLS[value.dtype.name]}Fill", "", name, shape=value.shape, values=values)


@dataclass
class Net:
    operators: list = field(default_factory=list)
    weights: dict = field(default_factory=dict)
    outputs: list = field(default_factory=list)
    setup: list = field(default_factory=list)
    """Operators of the init net, after the fills of the weights."""

    def add(self, kind, inputs, outputs, **arguments):
        self.operators.append(operator(kind, inputs, outputs, **arguments))
        return self

    def given(self, **weights):
        self.weights |= weights
        return self

    def predict_net(self):
        return MESSAGES["Net"](name="predict", op=self.operators, external_output=self.outputs)

    def init_net(self):
        return MESSAGES["Net"](name="init", op=[*(fill(*item) for item in self.weights.items()), *self.setup])

    def save(self, folder):
        """Returns the predict net's path and the init net's."""
        paths = [folder / "predict_net.pb", folder / "init_net.pb"]
        for path, net in zip(paths, (self.predict_net(), self.init_net()), strict=True):
            path.write_bytes(net.SerializeToString())
        return paths


def record(key, blob):
    value = blob.SerializeToString()
    return struct.pack("<ii", len(key), len(value)) + key.encode() + value


def chunks(name, array, size=1_000_000):
    """The minidb records of a tensor."""
    flat = (array.view(np.uint16) if array.dtype == np.float16 else array).ravel()
    holder = {"float32": "float_data", "float64": "double_data", "int64": "int64_data"}.get(array.dtype.name)
    for number, begin in enumerate(range(0, max(flat.size, 1), size)):
        part = flat[begin : begin + size]
        tensor = {
            "dims": array.shape,
            "data_type": _TYPE_NUMBERS[array.dtype.name],
            "segment": {"begin": begin, "end": begin + part.size},
            holder or "int32_data": part.tolist() if holder else part.astype(int).tolist(),
        }
        yield record(f"{name}#%{number}", MESSAGES["Blob"](name=name, type="Tensor", tensor=tensor))


def save_minidb(path, tensors, *other_records):
    path.write_bytes(b"".join([*other_records, *(part for item in tensors.items() for part in chunks(*item))]))
    return path


def runner(paths, **options):
    return open_runner(identify(paths), ReadOptions(), options.get("reference_python"))


def converted(paths, feeds, **options):
    """What ONNX Runtime makes of the converted model. The inputs have the feeds' shapes unless `inputs` is given."""
    options.setdefault("inputs", {name: value.shape for name, value in feeds.items()})
    return run_onnx(modelport.load(paths, **options), feeds)
