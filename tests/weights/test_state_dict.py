import numpy as np

from modelport.core.arrays import LazyArray
from modelport.weights import Weight, Weights
from modelport.weights.state_dict import as_state_dict


def test_a_scale_is_not_given_to_the_batch_norm_of_another_branch():
    roles = {"bn": ("mean", "variance", "factor"), "scale": ("gamma", "beta")}
    weights = {
        f"{layer}/{index}": Weight(LazyArray.of(np.full(1 if role == "factor" else 2, at + 1.0)), role=role)
        for at, layer in enumerate(["bn_a", "bn_b", "scale_a", "scale_b", "bn_c", "scale_c"])
        for index, role in enumerate(roles[layer[:-2]])
    }
    state = as_state_dict(Weights(weights.items(), framework="caffe"))
    gammas = {name: weight.numpy()[0] for name, weight in state.items() if weight.role == "gamma"}
    assert gammas == {"scale_a.weight": 3, "scale_b.weight": 4, "bn_c.weight": 6}
