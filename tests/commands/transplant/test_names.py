import pytest

from modelport.commands.transplant.names import pair_names


def paired(sources, targets):
    return pair_names(*({name: [name] for name in names.split()} for names in (sources, targets)), {})


@pytest.mark.parametrize(
    ("sources", "targets"),
    [
        ("prelu1 conv4_1 conv41 batch_norm", "PReLU1 conv4-1 conv41 BatchNorm"),
        ("res1/conv1 res2/conv1", "/res1/conv1 /res2/conv1"),
        ("conv1 conv2 fc", "conv1_layer conv2_layer fc_layer"),
        ("state_dict/module.a.conv state_dict/module.a.bn state_dict/module.fc", "net/a_conv net/a_bn net/fc"),
        ("a/bn/cond/FusedBatchNormV3_1 b/bn/cond_1/FusedBatchNorm", "a/bn/FusedBatchNorm b/bn/FusedBatchNormV2"),
        ("net/a net/a/BatchNorm net/fc", "net/a/Conv2D net/a/BatchNorm/FusedBatchNorm net/fc/MatMul"),
        ("model/conv model/prelu model/fc1", "conv prelu fc1"),
        ("Conv conv", "Conv conv"),
        ("größe 层1", "GRÖSSE 层_1"),
    ],
)
def test_loose_matches(sources, targets):
    assert paired(sources, " ".join(reversed(targets.split()))) == dict(
        zip(targets.split(), sources.split(), strict=True)
    )


@pytest.mark.parametrize(
    ("sources", "targets"),
    [
        ("conv_a convA", "conva other"),
        ("conv1_1 a", "conv11 b"),
        ("fc1 fc2", "conv1 conv2"),
        ("model/a model/b ema/a ema/b", "a b"),
        ("aux.fc x y", "head.fc v w"),
    ],
)
def test_what_is_in_doubt_is_not_matched(sources, targets):
    assert paired(sources, targets) == {}


def test_a_prefix_that_only_the_variables_share():
    """In a SavedModel, a layer with a node of its own goes first by that node's long name."""
    sources = {f"call/net/{layer}/MatMul": [f"call/net/{layer}/MatMul", f"net/{layer}"] for layer in "abc"}
    pairs = pair_names(sources | {"net/norm": ["net/norm"]}, {name: [name] for name in ("a", "b", "c", "norm")}, {})
    assert pairs == {layer: f"call/net/{layer}/MatMul" for layer in "abc"} | {"norm": "net/norm"}
