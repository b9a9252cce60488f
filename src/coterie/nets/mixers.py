"""Mixers turn the agents' utilities into the team's value, for both off-policy learners.

A mixer is an Equinox module built as `Mixer(agents, state_size, rng)` and called on one example.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie._internal import plugins
from coterie.errors import InputError
from coterie.nets.layers import MLP, Linear

WIDTH = 64


class Sum(eqx.Module):
    """Q = Σ q (VDN)."""

    def __init__(self, agents: int, state_size: int, rng: np.random.Generator) -> None:
        pass

    def __call__(self, utilities: Float[Array, " agents"], state: Array) -> Float[Array, ""]:
        return utilities.sum()


class Hypernetwork(eqx.Module):
    """Q = ELU(qᵀ|W₁| + b₁)·|w₂| + V, where the state gives W₁, b₁, w₂ and V (QMIX).

    With the absolute values, Q never falls as a utility rises, so each agent's own best action
    is part of the team's best.
    """

    w1: MLP
    b1: Linear
    w2: MLP
    v: MLP
    monotonic: bool = eqx.field(static=True)

    def __init__(
        self,
        agents: int,
        state_size: int,
        rng: np.random.Generator,
        *,
        monotonic: bool = True,
        width: int = WIDTH,
    ) -> None:
        self.w1 = MLP((state_size, width, agents * width), rng)
        self.b1 = Linear(state_size, width, rng)
        self.w2 = MLP((state_size, width, width), rng)
        self.v = MLP((state_size, width, 1), rng)
        self.monotonic = monotonic

    def __call__(self, utilities: Float[Array, " agents"], state: Array) -> Float[Array, ""]:
        w1, w2 = self.w1(state).reshape(len(utilities), -1), self.w2(state)
        if self.monotonic:
            w1, w2 = jnp.abs(w1), jnp.abs(w2)
        hidden = jax.nn.elu((utilities[:, None] * w1).sum(0) + self.b1(state))
        return (hidden * w2).sum() + self.v(state)[0]


def build_mixer(
    name: str, agents: int, state_size: int, width: int, rng: np.random.Generator
) -> Callable[[Array, Array], Array]:
    """A built-in mixer, or a user's own named as `file.py:Class`."""
    if name == "sum":
        return Sum(agents, state_size, rng)
    if name in ("monotonic", "unconstrained"):
        return Hypernetwork(agents, state_size, rng, monotonic=name == "monotonic", width=width)
    mixer: Any = plugins.load(name)(agents, state_size, rng)
    if not all(eqx.is_inexact_array(leaf) for leaf in jax.tree.leaves(mixer)):
        raise InputError(
            f"The mixer {name} must be an Equinox module whose leaves are all float arrays. "
            "Mark sizes and functions with eqx.field(static=True)."
        )
    example = (np.zeros(size, np.float32) for size in (agents, state_size))
    if (shape := jax.eval_shape(lambda *given: mixer(*given), *example).shape) != ():
        raise InputError(f"The mixer {name} must return one number, not an array of shape {shape}.")
    return mixer


def mix(
    mixer: Any, utilities: Float[Array, "agents *batch"], state: Float[Array, "*batch size"]
) -> Float[Array, "*batch"]:
    rows = utilities.reshape(len(utilities), -1).T, state.reshape(-1, state.shape[-1])
    return jax.vmap(lambda q, s: mixer(q, s))(*rows).reshape(state.shape[:-1])
