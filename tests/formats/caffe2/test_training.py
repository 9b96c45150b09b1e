"""Training nets become inference nets."""

import numpy as np
import pytest

import modelport
from modelport import InputError, UnsupportedError
from tests.formats.caffe2.nets import Net, converted, noise, operator, runner, save_minidb
from tests.support.graphs import assert_close, run_onnx

PIXELS = np.random.RandomState(0).randint(0, 256, (2, 4, 4, 3)).astype(np.uint8)
WEIGHTS = {
    "w": noise(2, 3, 1, 1),
    "scale": noise(2),
    "shift": noise(2, seed=1),
    "mean": noise(2, seed=2),
    "variance": abs(noise(2, seed=3)),
    "fc_w": noise(5, 32) / 9,
    "fc_b": noise(5),
    "mask": np.zeros((5, 32), np.float32),
}


def expected():
    w = WEIGHTS
    x = PIXELS / 256 @ w["w"][:, :, 0, 0].T
    x = (x - w["mean"]) / np.sqrt(w["variance"] + 1e-5) * w["scale"] + w["shift"]
    powers = np.exp(x.transpose(0, 3, 1, 2).reshape(2, -1) @ w["fc_w"].T + w["fc_b"])
    return powers / powers.sum(1, keepdims=True)


def training_net(is_fused):
    net = Net().add("TensorProtosDBInput", "reader", "pixels column").add("FlattenToVec", "column", "label")
    net.add("Cast", "pixels", "floats", to=1).add("NHWC2NCHW", "floats", "data")
    net.add("Scale", "data", "data", scale=1 / 256).add("StopGradient", "data", "data")
    net.add("Conv", "data w", "conv", kernel=1)
    net.add("SpatialBN", "conv scale shift mean variance", "bn mean variance saved_mean saved_variance", momentum=0.9)
    net.add("Dropout", "bn", "bn _mask", ratio=0.5)
    net.add("FC_Prune", "bn fc_w mask fc_b ag_dw mask_seq threshold bound", "logits rate").add("Print", "rate", "")
    if is_fused:
        net.add("SoftmaxWithLoss", "logits label", "prob loss")
    else:
        net.add("Softmax", "logits", "prob").add("LabelCrossEntropy", "prob label", "xent")
        net.add("AveragedLoss", "xent", "loss")
    net.add("Accuracy", "prob label", "accuracy").add("ConstantFill", "loss", "loss_grad", value=1.0)
    net.add("ConvGradient", "data w loss_grad", "w_grad").add("Iter", "iter", "iter").add("LearningRate", "iter", "lr")
    net.add("Scale", "w", "decay", scale=0.1).add("WeightedSum", "w one w_grad lr decay lr", "w")
    net.outputs = ["loss", "accuracy"]
    net.setup.append(operator("XavierFill", "", "w", shape=[2, 3, 1, 1]))
    return net


@pytest.fixture(params=[False, True], ids=["softmax", "fused_loss"])
def paths(request, tmp_path):
    """The training net, the init net that started it, and the checkpoint."""
    return [*training_net(request.param).save(tmp_path), save_minidb(tmp_path / "checkpoint.minidb", WEIGHTS)]


def test_only_inference_is_left(paths, tmp_path):
    report = modelport.convert(paths, tmp_path / "out.onnx", inputs="pixels[-1,4,4,3]")
    assert report.parity.passed and any("test form" in note for note in report.notes)
    assert_close(run_onnx(tmp_path / "out.onnx", {"pixels": PIXELS}), {"prob": expected()})
    assert not {"Dropout", "BatchNormalization"} & modelport.load(paths).op_counts().keys()


def test_the_data_operators_result_is_the_input(paths):
    assert_close(converted(paths, {"pixels": PIXELS}, inputs=None), {"prob": expected()})


def test_the_interpreter_runs_from_any_tensor(paths):
    interpreter = runner(paths)
    steps = interpreter.steps(["floats"], ["prob"])
    assert [step.inputs for step in steps[1:]] == [step.outputs for step in steps[:-1]]
    inner = interpreter.run({"floats": np.float32(PIXELS)}, steps[4].outputs)
    assert_close(interpreter.run(inner, ["prob"]), {"prob": expected()})


def test_real_caffe2_runs_the_test_form(paths, caffe2_python):
    real = runner(paths, reference_python=caffe2_python)
    assert_close(real.run({"pixels": PIXELS}, ["prob"]), {"prob": expected()})
    assert_close(real.run(real.run({"pixels": PIXELS}, ["conv"]), ["prob"]), {"prob": expected()})


def test_what_only_training_reads_is_marked(paths):
    save_minidb(paths[2], WEIGHTS | {"iter": np.int64([250])})
    roles = {name: weight.role for name, weight in modelport.load_weights(paths).items()}
    assert (roles["w"], roles["mask"], roles["iter"]) == ("conv", "training", "training")


def test_a_loss_is_no_output(paths):
    with pytest.raises(UnsupportedError, match="loss"):
        modelport.load(paths, outputs="loss")


def test_of_several_replicas_the_first_is_taken(tmp_path):
    net = Net().given(**{"gpu_0/w": noise(2, 3), "gpu_0/b": noise(2)})
    for scope in ("gpu_0", "gpu_1"):
        net.add("FC", f"{scope}/data {scope}/w {scope}/b", f"{scope}/y")
        net.add("SquaredL2Distance", f"{scope}/y {scope}/target", f"{scope}/loss")
        net.add("FCGradient", f"{scope}/data {scope}/w {scope}/loss", f"{scope}/w_grad")
    actual = converted(net.save(tmp_path), {"gpu_0/data": noise(4, 3)}, inputs=None)
    assert_close(actual, {"gpu_0/y": noise(4, 3) @ noise(2, 3).T + noise(2)})


def dense_net():
    return Net().given(w=noise(2, 3), b=noise(2)).add("FC", "data w b", "y")


def with_backward_pass(net):
    return net.add("ConstantFill", "loss", "loss_autogen_grad", value=1.0).add("FCGradient", "data w y_grad", "w_grad")


def test_a_loss_in_plain_arithmetic_is_dropped(tmp_path):
    net = dense_net().add("Sub", "y target", "error").add("Sqr", "error", "square").add("ReduceMean", "square", "loss")
    actual = converted(with_backward_pass(net).save(tmp_path), {"data": noise(4, 3)}, inputs=None)
    assert actual.keys() == {"y"}
    assert_close(actual, {"y": noise(4, 3) @ noise(2, 3).T + noise(2)})


def test_a_metric_does_not_take_the_place_of_the_probabilities(tmp_path):
    net = dense_net().add("SoftmaxWithLoss", "y label", "prob loss")
    net.add("CopyGPUToCPU", "prob", "prob_host").add("Accuracy", "prob_host label", "top_5", top_k=5)
    assert list(modelport.load(with_backward_pass(net).save(tmp_path)).outputs) == ["prob"]


def test_statistics_that_devices_share_are_dropped(tmp_path):
    net = Net().given(**{name: WEIGHTS[name] for name in ("scale", "shift", "mean", "variance")})
    net.add("ChannelStats", "data", "sums squares")
    net.add("SpatialBN", "data scale shift mean variance sums squares", "y mean variance m v", num_batches=2)
    paths = net.add("NCCLBroadcast", "mean other_mean", "mean other_mean").save(tmp_path)
    x, w = noise(1, 2, 1, 1), WEIGHTS
    y = (x.ravel() - w["mean"]) / np.sqrt(w["variance"] + 1e-5) * w["scale"] + w["shift"]
    assert_close(converted(paths, {"data": x}), {"y": y.reshape(x.shape)})
    assert_close(runner(paths).run({"data": x}, ["y"]), {"y": y.reshape(x.shape)})


def test_statistics_that_were_not_saved_are_missed(tmp_path):
    net = training_net(is_fused=True)
    net.setup.append(operator("ConstantFill", "", "variance", shape=[2], value=1.0))
    saved = save_minidb(tmp_path / "saved.minidb", {name: WEIGHTS[name] for name in WEIGHTS if name != "variance"})
    with pytest.raises(InputError, match="no value is given for 'variance'"):
        modelport.load([*net.save(tmp_path), saved])
