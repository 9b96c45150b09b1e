"""Operators that read or write blobs which they do not list."""

import numpy as np
import pytest

import modelport
from modelport import UnsupportedError, UnverifiedError
from tests.formats.caffe2.nets import Net, converted, noise, operator, runner
from tests.support.graphs import assert_close

X = noise(2, 3)
DOUBLE = operator("Scale", "y", "y", scale=2.0)


def nesting(kind, inputs, outputs, **nets):
    message = operator(kind, inputs, outputs)
    for name, operators in nets.items():
        message.arg.add(name=name, n={"name": name, "op": operators})
    return message


def do():
    message = nesting("Do", "y scope", "scope", net=[operator("Scale", "inner", "inner", scale=2.0)])
    message.arg.add(name="inner_blobs", strings=[b"inner"])
    message.arg.add(name="outer_blobs_idx", ints=[0])
    return [operator("CreateScope", "", "scope"), message]


def around(*operators):
    """z = -relu(x), but for what `operators` do in between."""
    net = Net(outputs=["z"]).given(yes=np.array(True), no=np.array(False), k=np.float32([1, 2, 3]))
    net.add("Relu", "x", "y").operators.extend(operators)
    return net.add("Negative", "y", "z")


STOP, TIMES_K = operator("Copy", "no", "yes"), operator("Mul", "y k", "y", broadcast=1)
NESTED = {
    "then": ([nesting("If", "yes", "", then_net=[DOUBLE])], 2),
    "not_taken": ([nesting("If", "no", "", then_net=[operator("Copy", "x", "y"), operator("Copy", "x", "own")])], 1),
    "else": ([nesting("If", "no", "", then_net=[operator("Copy", "x", "own")], else_net=[DOUBLE])], 2),
    "other_result": ([nesting("If", "yes", "w", then_net=[DOUBLE, operator("Copy", "x", "w")])], 2),
    "two_deep": ([nesting("If", "yes", "", then_net=[nesting("If", "yes", "", then_net=[DOUBLE])])], 2),
    "weight_of_a_branch": ([nesting("If", "yes", "", then_net=[TIMES_K])], [1, 2, 3]),
    "while": ([nesting("While", "yes", "", loop_net=[DOUBLE, STOP])], 2),
    "do": (do(), 2),
}
BRANCHES = {name: case for name, case in NESTED.items() if case[0][-1].type == "If"}
WRITERS = {name: operators for name, (operators, _) in NESTED.items() if name not in BRANCHES} | {
    "in_place": [operator("ATen", "y", "", operator="zero_")],
    "load_all": [operator("Load", "", "", load_all=1, db="absent")],
}


@pytest.mark.parametrize("operators", WRITERS.values(), ids=WRITERS)
def test_a_hidden_write_is_refused_by_name(operators, tmp_path):
    paths, kind = around(*operators).save(tmp_path), operators[-1].type
    with pytest.raises(UnsupportedError, match=kind):
        modelport.load(paths, inputs="x[2,3]")
    with pytest.raises(UnverifiedError, match=kind):
        runner(paths).run({"x": X, "x@input": X}, ["z"])


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize("operators, factor", BRANCHES.values(), ids=BRANCHES)
def test_a_branch_writes_the_blobs_around_it(operators, factor, is_fed, tmp_path):
    paths, flag = around(*operators).save(tmp_path), operators[0].input[0]
    feeds = {"x": X, flag: np.array(flag == "yes")} if is_fed else {"x": X}
    expected = {"z": -np.maximum(X, 0) * np.float32(factor)}
    assert_close(converted(paths, feeds), expected)
    assert_close(runner(paths).run(feeds, ["z"]), expected)


@pytest.mark.parametrize("operators, factor", NESTED.values(), ids=NESTED)
def test_real_caffe2_runs_nested_nets(operators, factor, caffe2_python, tmp_path):
    real = runner(around(*operators).save(tmp_path), reference_python=caffe2_python)
    assert_close(real.run({"x": X}, ["z"]), {"z": -np.maximum(X, 0) * np.float32(factor)})


def test_real_caffe2_writes_no_file_for_a_branch(caffe2_python, tmp_path):
    save = operator("Save", "y", "", db=str(tmp_path / "saved"), db_type="minidb", absolute_path=1)
    paths = around(nesting("If", "yes", "", then_net=[DOUBLE, save])).save(tmp_path)
    with pytest.raises(UnverifiedError, match="Save"):
        runner(paths, reference_python=caffe2_python).run({"x": X}, ["z"])
    assert not (tmp_path / "saved").exists()


def test_a_branch_of_the_init_net_counts(tmp_path):
    net = around(TIMES_K)
    net.setup.append(nesting("If", "yes", "", then_net=[operator("Scale", "k", "k", scale=2.0)]))
    assert_close(converted(net.save(tmp_path), {"x": X}), {"z": -np.maximum(X, 0) * np.float32([2, 4, 6])})


def test_what_changes_no_result_is_left_out(tmp_path):
    net = around(operator("Print", "y", ""), nesting("If", "yes", "", then_net=[operator("Copy", "y", "own")]))
    assert_close(converted(net.save(tmp_path), {"x": X}), {"z": -np.maximum(X, 0)})


def test_a_weight_that_only_a_branch_reads_is_no_training_state(tmp_path):
    weights = modelport.load_weights(around(*NESTED["weight_of_a_branch"][0]).save(tmp_path))
    assert weights["k"].role is None and weights["k"].layer == "If"


def test_a_write_through_an_alias_is_refused(tmp_path):
    net = around(operator("Alias", "y", "twin"), operator("Scale", "twin", "twin", scale=2.0))
    with pytest.raises(UnsupportedError, match="Scale overwrites"):
        modelport.load(net.save(tmp_path), inputs="x[2,3]")


def test_an_alias_that_takes_over_converts(tmp_path):
    net = Net().add("Relu", "x", "y").add("Alias", "y", "z").add("Scale", "z", "z", scale=2.0)
    assert_close(converted(net.save(tmp_path), {"x": X}), {"z": 2 * np.maximum(X, 0)})
