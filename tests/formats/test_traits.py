"""Every op that a format converts has its traits stated, and the tables name only ops that exist."""

import importlib
import operator
import subprocess

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from modelport.core.op_table import OpTable
from modelport.core.tables import table
from modelport.formats.base import Format
from modelport.formats.registry import FORMATS
from modelport.formats.runner import Trait, load_traits
from modelport.formats.tensorflow import ops as tensorflow_ops
from modelport.formats.tflite import ops as tflite_ops
from modelport.graph import OPSET
from tests.support.docs import ROOT


def ops_of(name):
    """Returns the ops that a format lowers, in `layers` or `ops`, or interprets, in `reference`."""
    parts = [part for part in ("layers", "ops", "reference") if (ROOT / "converters/formats" / name / part).is_dir()]
    modules = [importlib.import_module(f"modelport.formats.{name}.{part}") for part in parts]
    return {op for module in modules for value in vars(module).values() if isinstance(value, OpTable) for op in value}


INTERPRETED = [file.parents[1].name for file in ROOT.glob("converters/formats/*/reference/__init__.py")]
CONVERTED = {name: ops_of(name) for name in sorted(INTERPRETED)} | {
    "onnx": {op.name for op in onnx.defs.get_all_schemas_with_history() if not op.domain and op.since_version <= OPSET},
    "pytorch": set(table("pytorch")["traits"]["plain"]),  # any Python may run, so no table is complete
    # A name in lower case stands for a pattern of several nodes, which TensorFlow never sees.
    "tensorflow": {op for op in tensorflow_ops.lowers if op[0].isupper()},
    "tflite": set(tflite_ops.lowers),
}
RUNNABLE = [known for known in FORMATS if type(known).open_runner is not Format.open_runner]


@pytest.mark.parametrize("known", RUNNABLE, ids=lambda known: known.name)
def test_a_format_that_runs_uses_one_of_the_tables_tested_here(known):
    assert any(load_traits(name).items() <= known.op_traits().items() for name in CONVERTED)


@pytest.mark.parametrize("name", CONVERTED)
def test_every_converted_op_is_classified(name):
    assert CONVERTED[name]
    assert CONVERTED[name] - load_traits(name).keys() == set()


@pytest.mark.parametrize("name", CONVERTED)
def test_a_plain_op_has_no_trait(name):
    assert [op for op in table(name)["traits"]["plain"] if load_traits(name)[op]] == []


def test_an_op_has_every_trait_that_lists_it():
    assert load_traits("onnx")["Sigmoid"] == Trait.SATURATES | Trait.APPROXIMATED | Trait.GATED


def test_caffe_layers_exist():
    assert load_traits("caffe").keys() - CONVERTED["caffe"] == {"ROIAlign"}  # of a fork


def test_caffe2_operators_exist(caffe2_python):
    program = "from caffe2.python import core; print(*core._REGISTERED_OPERATORS)"
    real = subprocess.run([caffe2_python, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert load_traits("caffe2").keys() - CONVERTED["caffe2"] - set(real) == set()


def test_onnx_operators_exist():
    real = {op.name for op in (*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema())}
    assert load_traits("onnx").keys() - real == set()


def test_tensorflow_ops_exist():
    tf = pytest.importorskip("tensorflow")
    assert load_traits("tensorflow").keys() - set(dir(tf.raw_ops)) == set()


def test_pytorch_layers_and_functions_exist():
    torch = pytest.importorskip("torch")
    from modelport.formats.pytorch.writer import functions

    places = (torch, torch.nn, torch.nn.functional, torch.linalg, torch.Tensor, operator, functions)
    known = {name.strip("_") for place in places for name in dir(place)}
    known |= {
        name.removeprefix("aten::").partition(".")[0].strip("_") for name in torch._C._dispatch_get_all_op_names()
    }
    assert sorted(load_traits("pytorch").keys() - known) == []
