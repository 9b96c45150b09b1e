"""Files that parse but contradict themselves are refused by a check that names the cause."""

import struct

import numpy as np
import onnx
import pytest

import modelport
from modelport.core.errors import InputError
from modelport.formats.checkpoints.pickles import load_pickle
from modelport.formats.tensorflow.checkpoint.table import checksum

PLACEHOLDER = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 1 } dim { size: 4 } dim { size: 4 } dim { size: 1 } } } } }
"""


def const(name, tensor):
    return f'node {{ name: "{name}" op: "Const" attr {{ key: "value" value {{ {tensor} }} }} }}'


def vector(name, *values):
    shape = f"tensor_shape {{ dim {{ size: {len(values)} }} }}"
    return const(name, f"tensor {{ dtype: DT_INT32 {shape} int_val: {list(values)} }}")


def node(op, *inputs, **attributes):
    settings = " ".join(f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items())
    return f'node {{ name: "y" op: "{op}" input: {list(inputs)} {settings} }}'


def pool(**changes):
    ones = "list { i: [1, 1, 1, 1] }"
    return node("MaxPool", "x", **{"ksize": ones, "strides": ones, "padding": 's: "SAME"'} | changes)


GRAPHS = {
    "differ in length": pool(strides="list { i: [1, 1] }"),
    "attribute strides cannot be 2": pool(strides="i: 2"),
    "positive strides": pool(strides="list { i: [1, 0, 1, 1] }"),
    "explicit_paddings": pool(padding='s: "EXPLICIT"'),
    "cannot take 1 inputs": node("Switch", "x"),
    "begin and size": vector("a", 0, 0, 0, 0) + vector("b", 1) + node("Slice", "x", "a", "b"),
    "where it takes one": vector("a", 0, 1) + node("ExpandDims", "x", "a"),
    "attribute value cannot be": const("a", "i: 1") + node("Add", "x", "a"),
    "no whole number": const("a", 'tensor { dtype: DT_FLOAT tensor_content: "abc" }') + node("Add", "x", "a"),
    "2 values do not fill": const("a", "tensor { dtype: DT_FLOAT float_val: [1, 2] }") + node("Add", "x", "a"),
    "has no name": node("Relu", "x").replace('"y"', '""'),
}


@pytest.mark.parametrize("cause", GRAPHS)
def test_a_tensorflow_graph(tmp_path, cause):
    (source := tmp_path / "net.pbtxt").write_text(PLACEHOLDER + GRAPHS[cause])
    with pytest.raises(InputError, match=f"net.pbtxt.*{cause}"):
        modelport.load(source, engine="native")


def onnx_model(body, shape="1,1,4,4"):
    header = '<ir_version: 8, opset_import: ["" : 13]>'
    return onnx.parser.parse_model(f"{header} net (float[{shape}] x) => (float y) {{ {body} }}")


MODELS = {
    "kernel_shape is missing": onnx_model("y = MaxPool(x)"),
    "must be of the type INTS": onnx_model("y = MaxPool<kernel_shape = 2>(x)"),
    "do not fit a window": onnx_model("y = MaxPool<kernel_shape = [2, 2], pads = [1], ceil_mode = 1>(x)"),
    "cannot slide": onnx_model("y = MaxPool<kernel_shape = [2], ceil_mode = 1>(x)"),
    "positive scales": onnx_model("s = Constant<value = float[4] {1, 1, 0, 1}>() y = Resize(x, , s)"),
    "no mode 'near'": onnx_model('s = Constant<value = float[4] {1, 1, 2, 2}>() y = Resize<mode = "near">(x, , s)'),
    "scales or sizes": onnx_model("s = Constant<value = int64[4] {1, 1, 0, 2}>() y = Resize(x, , , s)"),
    "would be .* over the limit": onnx_model("p = Constant<value = int64[2] {0, 99999999999}>() y = Pad(x, p)", "4"),
    "input 'x' .* over the limit": onnx_model("y = Relu(x)", "1,99999999999"),
}


@pytest.mark.parametrize("cause", MODELS)
def test_an_onnx_model(tmp_path, cause):
    onnx.save(MODELS[cause], source := tmp_path / "net.onnx")
    with pytest.raises(InputError, match=f"net.onnx.*{cause}"):
        modelport.load(source)


def test_text_that_is_not_utf8_is_escaped(tmp_path):
    model = onnx_model("cafe = Relu(x) y = Neg(cafe)")
    model.doc_string = "cafe"
    (source := tmp_path / "net.onnx").write_bytes(model.SerializeToString().replace(b"cafe", b"caf\xe9"))
    report = modelport.convert(source, tmp_path / "out.onnx", outputs="caf\\xe9", verify=False)
    assert report and [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node] == ["Relu"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b".", "more values"), (b"t.", "more values"), (b"h\x05.", "not given"), (b"K\x01K\x02a.", "where a Record")],
)
def test_a_pickle(data, cause):
    with pytest.raises(ValueError, match=cause):
        load_pickle(data)


def test_a_checkpoint_without_a_header(tmp_path):
    empty_block = struct.pack("<IIB", 0, 1, 0)
    footer = bytes([0, 8, 0, 8]).ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57)
    sealed = empty_block + struct.pack("<I", checksum(np.frombuffer(empty_block, np.uint8)))
    (index := tmp_path / "model.index").write_bytes(sealed + footer)
    with pytest.raises(InputError, match="its header is missing"):
        modelport.load_weights(index)
