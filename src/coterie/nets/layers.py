"""Dense layers that serve one agent, a group with shared weights, or a stack of agents."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie.nets.matrices import as_rows, product


class Owners(NamedTuple):
    """Whose layer this is. With neither field set, it is a plain layer that anyone may use."""

    weights: int = 0  # this many agents each have weights of their own
    identities: int = 0  # this many share weights, and are told apart by a one-hot input

    @property
    def anonymous(self) -> "Owners":
        """For the layers after the first, which learn who is asking from it."""
        return Owners(self.weights)


ANYONE = Owners()


class Linear(eqx.Module):
    weight: Array  # (inputs, outputs), or one such per agent
    bias: Array  # (outputs,), or one per agent, which is what a one-hot identity amounts to

    def __init__(
        self,
        inputs: int,
        outputs: int,
        rng: np.random.Generator,
        owners: Owners = ANYONE,
        bound: float = 0.0,
    ) -> None:
        bound = bound or max(inputs, 1) ** -0.5

        def draw(agents: int, *shape: int) -> Array:
            size = (agents, *shape) if agents else shape
            return jax.device_put(rng.uniform(-bound, bound, size).astype(np.float32))

        self.weight = draw(owners.weights, inputs, outputs)
        self.bias = draw(max(owners), outputs)

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        if x.ndim == 1:  # one example, under `vmap`
            return x @ self.weight + self.bias
        agents = self.weight.shape[:-2]
        x = jnp.broadcast_to(x, agents + x.shape[len(agents) :])
        y = product(as_rows(x, len(agents)), self.weight).reshape(*x.shape[:-1], -1)
        return (as_rows(y, self.bias.ndim - 1) + self.bias[..., None, :]).reshape(y.shape)


class MLP(eqx.Module):
    layers: tuple[Linear, ...]
    normalise: bool = eqx.field(static=True)
    activation: str = eqx.field(static=True)

    def __init__(
        self,
        sizes: Sequence[int],
        rng: np.random.Generator,
        owners: Owners = ANYONE,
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
                owners.anonymous if depth else owners,
                last_bound if depth == len(sizes) - 2 else 0.0,
            )
            for depth, (inputs, outputs) in enumerate(pairwise(sizes))
        )
        self.normalise, self.activation = normalise, activation

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        return self.finish(self.layers[0](x))

    def finish(self, x: Float[Array, "... width"]) -> Float[Array, "... outputs"]:
        """All that follows the first layer."""
        batch = x.shape[:-1]
        if batch:
            x = as_rows(x, self.layers[-1].weight.ndim - 2)
        for layer in self.layers[1:]:
            x = layer(getattr(jax.nn, self.activation)(rms_norm(x) if self.normalise else x))
        return x.reshape(*batch, -1)


class GRU(eqx.Module):
    entry: MLP
    recurrence: Linear

    def __init__(self, inputs: int, size: int, rng: np.random.Generator, owners: Owners) -> None:
        self.entry = MLP((inputs, size, 3 * size), rng, owners)
        self.recurrence = Linear(size, 3 * size, rng, owners.anonymous)

    def cell(self, entered: Array, memory: Float[Array, "agents ... size"]) -> Array:
        """The next memory, given `entry` of the input: that part needs no loop over time."""
        x_reset, x_keep, x_new = jnp.split(entered, 3, axis=-1)
        h_reset, h_keep, h_new = jnp.split(self.recurrence(memory), 3, axis=-1)
        keep = jax.nn.sigmoid(x_keep + h_keep + 1)  # inclined to remember from the start
        new = jnp.tanh(x_new + jax.nn.sigmoid(x_reset + h_reset) * h_new)
        return keep * memory + (1 - keep) * new


def rms_norm(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def side_by_side(groups: Sequence[Float[Array, "agents *batch size"]]) -> Array:
    """Every agent's vector in one, with the agent axis gone."""
    rows = [jnp.moveaxis(group, 0, -2) for group in groups]
    return jnp.concatenate([row.reshape(*row.shape[:-2], -1) for row in rows], axis=-1)
