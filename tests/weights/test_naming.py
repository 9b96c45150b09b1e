import pytest

from modelport.weights.naming import framework_by_names, split_name


@pytest.mark.parametrize(
    ("name", "layer", "parameter"),
    [
        ("block/conv/kernel:0", "block/conv", "kernel"),
        ("features.0.running_mean", "features.0", "running_mean"),
        ("rnn.weight_ih_l0", "rnn", "weight_ih_l0"),
        ("rnn/recurrent_kernel", "rnn", "recurrent_kernel"),
        ("blobs/res2_0_bn_s", "blobs/res2_0_bn", "s"),
        ("bn0_moving_mean", "bn0", "moving_mean"),
        ("net/bias/.ATTRIBUTES/VARIABLE_VALUE", "net", "bias"),
        ("conv1.1/0", "conv1.1", "0"),
        ("weights", "", "weights"),
        ("class_ids", "", "class_ids"),
    ],
)
def test_a_name_splits_into_layer_and_parameter(name, layer, parameter):
    assert split_name(name) == (layer, parameter)


@pytest.mark.parametrize(
    ("names", "framework"),
    [("fc.weight fc.bias", "pytorch"), ("fc/W fc/b", "chainer"), ("fc/0 fc/1", None), ("a/W:0 b/W", None)],
)
def test_names_tell_the_framework_only_if_they_agree(names, framework):
    assert framework_by_names(names.split()) == framework
