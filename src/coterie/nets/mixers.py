"""Mixers, which turn the agents' utilities into the team's value."""

from abc import abstractmethod
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie._internal.registry import Registry, hide_static, require_shape, restore_static
from coterie.nets.layers import MLP, Linear


class Mixer(eqx.Module):
    """Written for one example. Coterie maps it over the batch."""

    def __init__(self, agents: int, state_size: int, rng: np.random.Generator) -> None:
        """It builds the layers, if there are any."""

    @abstractmethod
    def __call__(self, utilities: Float[Array, " agents"], state: Array) -> Float[Array, ""]:
        """It returns the team's value: one number."""


class VDNMixer(Mixer):
    """Q = Σ q (Sunehag et al. 2018)."""

    def __call__(self, utilities: Float[Array, " agents"], state: Array) -> Float[Array, ""]:
        return utilities.sum()


class QMixer(Mixer):
    """Q = ELU(qᵀ|W₁| + b₁)·|w₂| + V, where the state gives W₁, b₁, w₂ and V (Rashid et al. 2018).

    With the absolute values, Q never falls as a utility rises, so each agent's own best action
    is part of the team's best.
    """

    monotonic: ClassVar[bool] = True

    w1: MLP
    b1: Linear
    w2: MLP
    v: MLP

    def __init__(
        self, agents: int, state_size: int, rng: np.random.Generator, width: int = 64
    ) -> None:
        self.w1 = MLP((state_size, width, agents * width), rng)
        self.b1 = Linear(state_size, width, rng)
        self.w2 = MLP((state_size, width, width), rng)
        self.v = MLP((state_size, width, 1), rng)

    def __call__(self, utilities: Float[Array, " agents"], state: Array) -> Float[Array, ""]:
        w1, w2 = self.w1(state).reshape(len(utilities), -1), self.w2(state)
        if self.monotonic:
            w1, w2 = jnp.abs(w1), jnp.abs(w2)
        hidden = jax.nn.elu((utilities[:, None] * w1).sum(0) + self.b1(state))
        return (hidden * w2).sum() + self.v(state)[0]


class UnconstrainedMixer(QMixer):
    """The same without the absolute values."""

    monotonic = False


MIXERS = Registry[Mixer](
    "mixer",
    Mixer,
    {"sum": VDNMixer, "monotonic": QMixer, "unconstrained": UnconstrainedMixer},
    base=eqx.Module,
)


def build_mixer(
    name: str, width: int, agents: int, state_size: int, rng: np.random.Generator
) -> Mixer:
    mixer = MIXERS.resolve(name)
    sized = {"width": width} if mixer in (QMixer, UnconstrainedMixer) else {}
    return hide_static(mixer(agents, state_size, rng, **sized))


def mix(
    mixer: Mixer, utilities: Float[Array, "agents *batch"], state: Float[Array, "*batch size"]
) -> Float[Array, "1 *batch"]:
    """The team's value for each example in a batch."""
    mixer = restore_static(mixer)

    def one(utilities: Array, state: Array) -> Array:
        return require_shape(mixer, "__call__", mixer(utilities, state), (), "one number")

    rows = utilities.reshape(len(utilities), -1).T, state.reshape(-1, state.shape[-1])
    return jax.vmap(one)(*rows).reshape(1, *state.shape[:-1])
