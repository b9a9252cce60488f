"""From a group's observations, and perhaps its past, to one feature vector for each agent."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from coterie.nets.config import NetworkConfig
from coterie.nets.encoders.observations import ConcatEncoder
from coterie.nets.layers import GRU
from coterie.nets.per_agent import PerAgent
from coterie.spec import Group, Observation

Features = Float[Array, "agents ... features"]
GroupMemory = Float[Array, "agents ... memory"] | None  # the GRU's; None without memory


class FeatureExtractor(eqx.Module):
    """An encoder, and perhaps a GRU. The features are the encoder's, then the GRU's state."""

    encoder: ConcatEncoder | PerAgent
    gru: GRU | None
    group_index: int = eqx.field(static=True)
    size: int = eqx.field(static=True)
    memory_size: int = eqx.field(static=True)

    def __init__(self, group: Group, config: NetworkConfig) -> None:
        sharing, memory, zeros = config.sharing(group), config.memory_size, group.zeros()
        floats = zeros._replace(images=tuple(x.astype(np.float32) for x in zeros.images))
        example = jax.tree.map(lambda per_agent: per_agent[0], floats)
        self.encoder = config.encoder.for_group(group, example, config, sharing.without_identity)
        self.gru = GRU(self.encoder.size, memory, config.rng, sharing) if memory else None
        self.group_index = config.spec.groups.index(group)
        self.size, self.memory_size = self.encoder.size + memory, memory

    def step(self, observation: Observation, memory: GroupMemory) -> tuple[Features, GroupMemory]:
        """The features of one step, and the next memory."""
        encoded = self.encoder(observation)
        if self.gru is None or memory is None:
            return encoded, None
        memory = self.gru.cell(self.gru.project(encoded), memory)
        return jnp.concatenate([encoded, memory], axis=-1), memory

    def unroll(
        self, observation: Observation, memory: GroupMemory, keep: Bool[Array, "agents ..."]
    ) -> tuple[Features, GroupMemory]:
        """The same for a training batch, which with memory is shaped (agents, time, batch).

        `memory` is that before the first step, or None for zeros. It is cleared after each step
        where `keep` is false, so neither memory nor gradient crosses an episode's end.
        """
        encoded, gru = self.encoder(observation), self.gru
        if gru is None:
            return encoded, None
        if memory is None:
            memory = jnp.zeros((len(encoded), keep.shape[-1], self.memory_size))

        def step(memory: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            projected, kept = inputs
            memory = gru.cell(projected, memory)
            return memory * kept[..., None], memory

        by_time = (jnp.swapaxes(gru.project(encoded), 0, 1), jnp.swapaxes(keep, 0, 1))
        memories = jnp.swapaxes(jax.lax.scan(step, memory, by_time)[1], 0, 1)
        return jnp.concatenate([encoded, memories], axis=-1), memories

    def update_statistics(self, batch: Observation) -> Self:
        encoder = self.encoder.update_statistics(batch)
        return self if encoder is self.encoder else eqx.tree_at(lambda x: x.encoder, self, encoder)
