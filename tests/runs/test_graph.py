"""A function that is saved as a graph gives JAX's results, both in JAX and as ONNX."""

import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax

import coterie
from coterie.exporting.translation import to_onnx
from coterie.runs.graph import run_graph, trace_graph

KEY = jax.random.key(0)
CONV = eqx.nn.Conv1d(4, 6, 3, stride=2, padding=((2, 1),), dilation=2, groups=2, key=KEY)
ATTENTION = eqx.nn.MultiheadAttention(2, 6, key=KEY)
ACTIVATIONS = "celu elu gelu hard_swish leaky_relu log_sigmoid log_softmax mish relu6 selu silu"
# Each takes a (4, 6) array.
FUNCTIONS = {
    **{
        name: getattr(jax.nn, name)
        for name in f"{ACTIVATIONS} softmax softplus standardize".split()
    },
    "exact gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "trigonometry": lambda x: jnp.sin(x) + jnp.cos(x) * jnp.arctan(x) + jnp.arcsinh(x),
    "powers": lambda x: x**3 + abs(x) ** 0.5 + jnp.log1p(x**2) + jnp.floor(x) + jnp.round(x),
    "reductions": lambda x: x.max(0) + x.min(0) * x.prod(0) + x.argmin(0) + (x > -1).all(0),
    "logsumexp": lambda x: jax.nn.logsumexp(x, axis=1),
    "rearranging": lambda x: jnp.tile(
        jnp.stack([x[::-1, 1:5:2], jnp.pad(x, 1)[:4, :2]]), (1, 2, 1)
    ),
    "indexing": lambda x: x[np.array([2, 0])] + x[x[:, 0].argmax()],
    "cumulative": lambda x: lax.cumsum(x, 1, reverse=True),
    "best": lambda x: lax.top_k(x, 2)[0],
    "einsum": lambda x: jnp.einsum("abc,adc->bda", x.reshape(2, 3, 4), x.reshape(2, 3, 4)),
    "attention": lambda x: ATTENTION(x, x, x),
    "jax's attention": lambda x: jax.nn.dot_product_attention(*[x.reshape(4, 2, 3)] * 3),
    "convolution": CONV,
    "mapped convolution": lambda x: jax.vmap(CONV)(jnp.stack([x, -x, 2 * x])),
    "pooling": lambda x: eqx.nn.MaxPool1d(3, 2, 1)(x) + eqx.nn.AvgPool1d(2, 2)(x),
    "scan": lambda x: lax.scan(lambda total, row: (total * 0.5 + row, total), x[0], x)[1],
    "checkpoint": jax.checkpoint(jnp.tanh),
}
BATCH = np.random.default_rng(0).normal(size=(3, 4, 6)).astype("float32")


def replayed(function):
    graph = json.loads(json.dumps(trace_graph(lambda x: [function(x)], BATCH[0])))
    return lambda x: run_graph(graph, x)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_gives_the_same_results(name):
    function, again = FUNCTIONS[name], replayed(FUNCTIONS[name])
    expected, (found,) = jax.jit(jax.vmap(lambda x: (function(x), again(x))))(BATCH)
    np.testing.assert_allclose(found, expected, atol=1e-6, rtol=1e-5, strict=True)

    model = to_onnx(again, {"x": jax.ShapeDtypeStruct((4, 6), "float32")}, ["y"])
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": BATCH})
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=1e-5, strict=True)


@given(
    st.lists(st.sampled_from([*ACTIVATIONS.split(), "cumulative", "scan"]), min_size=1, max_size=3)
)
def test_any_chain_of_them_does_too(names):
    def chain(x):
        for name in names:
            x = FUNCTIONS[name](x) - 0.3 * x
        return x

    np.testing.assert_allclose(replayed(chain)(BATCH[0])[0], chain(BATCH[0]), atol=1e-5, rtol=1e-5)


def test_a_graph_can_name_only_the_listed_operations():
    graph = {"inputs": ["float32"], "nodes": [["pure_callback", [0], []]], "outputs": [1]}
    with pytest.raises(coterie.InputError, match="pure_callback"):
        run_graph(graph, 1.0)
