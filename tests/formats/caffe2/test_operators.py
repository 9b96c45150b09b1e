"""The lowerings and the interpreter, each held to what real Caffe2 computed."""

import numpy as np
import pytest

from modelport.core.tables import table
from modelport.formats.caffe2.ops import lowers
from modelport.formats.caffe2.reference import OPERATORS
from tests.formats.caffe2.cases import CASES, RECORDING, all_together
from tests.formats.caffe2.nets import converted, runner
from tests.formats.caffe2.test_detectron import KINDS
from tests.support.graphs import assert_close


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDING) as arrays:
        return dict(arrays)


def assert_recorded(actual, case, recorded):
    wanted = {name: recorded[name] for name in case.outputs}
    assert {name: value.dtype for name, value in actual.items()} == {
        name: value.dtype for name, value in wanted.items()
    }
    assert_close(actual, wanted)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_interpreter(case, recorded, tmp_path):
    assert_recorded(runner(case.net().save(tmp_path)).run(case.feeds, case.outputs), case, recorded)


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_lowering(case, is_open, recorded, tmp_path):
    paths = case.net().save(tmp_path)
    shapes = {name: _opened(x.shape, case) if is_open else x.shape for name, x in case.feeds.items()}
    assert_recorded(converted(paths, case.feeds, inputs=shapes, outputs=case.outputs), case, recorded)


def _opened(shape, case):
    """The batch, and an image's height and width."""
    axes = (0,) if len(shape) != 4 else (0, 1, 2) if case.arguments.get("order") == "NHWC" else (0, 2, 3)
    return tuple(-1 if axis in axes else size for axis, size in enumerate(shape))


def test_the_recording_is_current(caffe2_python, recorded, tmp_path):
    net, feeds = all_together()
    assert_close(runner(net.save(tmp_path), reference_python=caffe2_python).run(feeds, net.outputs), recorded)


def test_every_operator_is_interpreted_and_tested():
    facts = table("caffe2")
    converts = {*lowers, *facts["aliases"]} - set(facts["random_fills"])
    assert converts == OPERATORS.keys()
    tested_apart = {"FC_Prune", "FC_Sparse", "SoftmaxWithLoss", "UpsampleNearest", *facts["given_fills"]}
    assert converts - tested_apart - KINDS == {case.kind for case in CASES.values()}
