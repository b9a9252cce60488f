"""From a group's observations, and perhaps its past, to one feature vector per agent."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from coterie.nets.blueprint import Blueprint
from coterie.nets.layers import GRU
from coterie.nets.vision import FEATURES, IMAGE_ENCODERS, Convolutions, Patches
from coterie.spec import Group, Observation

Features = Float[Array, "agents ... features"]


class Encoder(eqx.Module):
    """Features are those of the images, then the vector, then the memory.

    With no images and no memory, it has no weights and passes the vector through.
    """

    eyes: tuple[Patches | Convolutions, ...]
    gru: GRU | None
    size: int = eqx.field(static=True)
    memory_size: int = eqx.field(static=True)

    def __init__(self, group: Group, plan: Blueprint) -> None:
        owners, build = plan.owners(group), IMAGE_ENCODERS[plan.image_encoder]
        self.eyes = tuple(build(s, plan.rng, owners.anonymous) for s in group.image_shapes)
        sensed = FEATURES * len(self.eyes) + group.vector_size
        self.gru = GRU(sensed, plan.memory, plan.rng, owners) if plan.memory else None
        self.size, self.memory_size = sensed + plan.memory, plan.memory

    def step(self, observation: Observation, memory: Any) -> tuple[Features, Any]:
        """Features of one moment, and the memory to carry on."""
        sensed = self._sense(observation)
        if self.gru is None:
            return sensed, None
        memory = self.gru.cell(self.gru.entry(sensed), memory)
        return jnp.concatenate([sensed, memory], axis=-1), memory

    def unroll(
        self, observation: Observation, memory: Any, keep: Bool[Array, "agents ..."]
    ) -> tuple[Features, Any]:
        """The same for a training batch, which with memory is shaped (agents, time, batch).

        `memory` is that before the first step, or None for a blank one. It is cleared after each
        step where `keep` is false, so neither memory nor gradient crosses an episode's end.
        """
        sensed, gru = self._sense(observation), self.gru
        if gru is None:
            return sensed, None
        if memory is None:
            memory = jnp.zeros((len(sensed), keep.shape[-1], self.memory_size))

        def tick(memory: Array, moment: tuple[Array, Array]) -> tuple[Array, Array]:
            entered, kept = moment
            memory = gru.cell(entered, memory)
            return memory * kept[..., None], memory

        moments = (jnp.swapaxes(gru.entry(sensed), 0, 1), jnp.swapaxes(keep, 0, 1))
        memories = jnp.swapaxes(jax.lax.scan(tick, memory, moments)[1], 0, 1)
        return jnp.concatenate([sensed, memories], axis=-1), memories

    def calibrated(self, observation: Observation) -> "Encoder":
        """With any batch normalisation's running statistics brought up to date."""
        eyes = [eye.calibrated(x) for eye, x in zip(self.eyes, observation.images, strict=True)]
        return eqx.tree_at(lambda net: net.eyes, self, tuple(eyes)) if eyes else self

    def _sense(self, observation: Observation) -> Features:
        seen = [eye(x) for eye, x in zip(self.eyes, observation.images, strict=True)]
        return jnp.concatenate([*seen, observation.vector], axis=-1)
