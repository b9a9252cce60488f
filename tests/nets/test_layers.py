import jax
import numpy as np
import pytest

from coterie.nets.layers import SHARED, Linear, ParameterSharing


@pytest.mark.parametrize(
    "sharing", [SHARED, ParameterSharing(weight_sets=2), ParameterSharing(agent_ids=2)]
)
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 5), (5, 3)])
def test_a_layer_and_its_gradients_are_those_of_the_formula(sharing, inputs, outputs):
    rng = np.random.default_rng(0)
    layer = Linear(inputs, outputs, rng, sharing)
    x, dy = (rng.standard_normal((2, 4, 6, n)).astype("float32") for n in (inputs, outputs))

    @jax.jit
    def both_ways(layer, x):
        y, backward = jax.vjp(Linear.__call__, layer, x)
        return y, *backward(dy)

    y, gradient, dx = both_ways(layer, x)
    weight = np.broadcast_to(layer.weight, (2, inputs, outputs))
    bias = np.broadcast_to(layer.bias, (2, outputs))[:, None, None]
    weights, biases = np.einsum("atbi,atbo->aio", x, dy), dy.sum((1, 2))
    for found, expected in [
        (y, np.einsum("atbi,aio->atbo", x, weight) + bias),
        (dx, np.einsum("atbo,aio->atbi", dy, weight)),
        (gradient.weight, weights if sharing.weight_sets else weights.sum(0)),
        (gradient.bias, biases if any(sharing) else biases.sum(0)),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-5)
