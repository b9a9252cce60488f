"""Layers that serve one example, a group of agents with shared weights, or each with its own."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie.nets.matmul import as_rows, matmul

BATCH_NORM_EPSILON = 1e-5


class ParameterSharing(NamedTuple):
    """How a group's agents share a layer. With neither field set, they share all of it."""

    weight_sets: int = 0  # this many agents each have weights of their own
    agent_ids: int = 0  # this many share weights, and are told apart by a one-hot input

    @property
    def without_identity(self) -> ParameterSharing:
        """For the layers after the first, which has taken in the agent's identity."""
        return ParameterSharing(self.weight_sets)


SHARED = ParameterSharing()


class Linear(eqx.Module):
    """x W + b. Both start uniform within ±`bound`, which by default is 1 / √inputs."""

    weight: Float[Array, "*agents inputs outputs"]
    # A one-hot identity as an input comes to the same as a bias for each agent.
    bias: Float[Array, "... outputs"]

    def __init__(
        self,
        inputs: int,
        outputs: int,
        rng: np.random.Generator,
        sharing: ParameterSharing = SHARED,
        bound: float = 0.0,
    ) -> None:
        bound = bound or max(inputs, 1) ** -0.5

        def uniform(agents: int, *shape: int) -> Array:
            size = (agents, *shape) if agents else shape
            return jax.device_put(rng.uniform(-bound, bound, size).astype(np.float32))

        self.weight = uniform(sharing.weight_sets, inputs, outputs)
        self.bias = uniform(sharing.weight_sets or sharing.agent_ids, outputs)

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        if x.ndim == 1:  # one example, under `vmap`
            return x @ self.weight + self.bias
        agents = self.weight.shape[:-2]
        x = jnp.broadcast_to(x, agents + x.shape[len(agents) :])
        y = matmul(as_rows(x, len(agents)), self.weight).reshape(*x.shape[:-1], -1)
        return (as_rows(y, self.bias.ndim - 1) + self.bias[..., None, :]).reshape(y.shape)

    def for_agent(self, index: int) -> Self:
        """Without the other agents' weights."""
        if self.bias.ndim == 1:
            return self
        own = (self.weight[index] if self.weight.ndim == 3 else self.weight, self.bias[index])
        return eqx.tree_at(lambda layer: (layer.weight, layer.bias), self, own)


class MLP(eqx.Module):
    """A multi-layer perceptron. `sizes` are its inputs, its hidden widths and its outputs."""

    layers: tuple[Linear, ...]
    normalise: bool = eqx.field(static=True)  # RMS-normalise before each activation
    activation: str = eqx.field(static=True)  # a function in `jax.nn`

    def __init__(
        self,
        sizes: Sequence[int],
        rng: np.random.Generator,
        sharing: ParameterSharing = SHARED,
        *,
        last_bound: float = 0.0,
        normalise: bool = False,
        activation: str = "relu",
    ) -> None:
        self.layers = tuple(
            Linear(
                inputs,
                outputs,
                rng,
                sharing.without_identity if depth else sharing,
                last_bound if depth == len(sizes) - 2 else 0.0,
            )
            for depth, (inputs, outputs) in enumerate(pairwise(sizes))
        )
        self.normalise, self.activation = normalise, activation

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        return self.after_first_layer(self.layers[0](x))

    def after_first_layer(self, x: Array, *, activate_last: bool = False) -> Array:
        batch = x.shape[:-1]
        if batch:
            x = as_rows(x, self.layers[-1].weight.ndim - 2)
        for layer in self.layers[1:]:
            x = layer(self._activate(x))
        return (self._activate(x) if activate_last else x).reshape(*batch, -1)

    def _activate(self, x: Array) -> Array:
        return getattr(jax.nn, self.activation)(rms_norm(x) if self.normalise else x)


class GRU(eqx.Module):
    """A gated recurrent unit (Cho et al. 2014), with a hidden layer on its input."""

    project: MLP  # gives the gates' input terms, for all time steps at once
    recurrence: Linear

    def __init__(
        self, inputs: int, size: int, rng: np.random.Generator, sharing: ParameterSharing
    ) -> None:
        self.project = MLP((inputs, size, 3 * size), rng, sharing)
        self.recurrence = Linear(size, 3 * size, rng, sharing.without_identity)

    def cell(self, projected: Array, memory: Float[Array, "agents ... size"]) -> Array:
        """The next memory, given the result of `project`."""
        x_reset, x_keep, x_new = jnp.split(projected, 3, axis=-1)
        h_reset, h_keep, h_new = jnp.split(self.recurrence(memory), 3, axis=-1)
        keep = jax.nn.sigmoid(x_keep + h_keep + 1)  # biased towards remembering
        new = jnp.tanh(x_new + jax.nn.sigmoid(x_reset + h_reset) * h_new)
        return keep * memory + (1 - keep) * new


def rms_norm(x: Array) -> Array:
    """Divide the last axis by its root mean square."""
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


@jax.custom_jvp
def batch_renorm(x: Float[Array, "... rows channels"], mean: Array, variance: Array) -> Array:
    """Batch renormalisation (Ioffe 2017), unclipped.

    The result uses the running `mean` and `variance`, so it is the same in training as in acting.
    The gradient is that of batch normalisation over the rows.
    """
    return (x - mean) * jax.lax.rsqrt(variance + BATCH_NORM_EPSILON)


@batch_renorm.defjvp
def _batch_renorm_jvp(inputs: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    (x, _, variance), dx = inputs, tangents[0]
    centred = x - x.mean(-2, keepdims=True)
    z = centred * jax.lax.rsqrt(x.var(-2, keepdims=True) + BATCH_NORM_EPSILON)
    dz = dx - dx.mean(-2, keepdims=True) - z * (z * dx).mean(-2, keepdims=True)
    return batch_renorm(*inputs), dz * jax.lax.rsqrt(variance + BATCH_NORM_EPSILON)


def concatenate_agents(groups: Sequence[Float[Array, "agents *batch size"]]) -> Array:
    """Every agent's vector end to end, with the agent axis gone."""
    rows = [jnp.moveaxis(group, 0, -2) for group in groups]
    return jnp.concatenate([row.reshape(*row.shape[:-2], -1) for row in rows], axis=-1)
