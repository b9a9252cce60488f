"""From a team's observations, its past and its messages to one feature vector for each agent."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from coterie.nets.communicator import Communicator, Delivery, Sent, heard_size
from coterie.nets.config import NetworkConfig
from coterie.nets.encoders.observations import ConcatEncoder
from coterie.nets.layers import GRU, Linear
from coterie.nets.per_agent import PerAgent
from coterie.spec import Group, Observation

Features = Float[Array, "agents ... features"]
# The GRU's state, then what was last heard on any channel. None without a GRU.
GroupMemory = Float[Array, "agents ... memory"] | None


class Encoded(NamedTuple):
    """All that can be computed for many steps at once."""

    features: Features
    gru_inputs: Array | None


class FeatureExtractor(eqx.Module):
    """One group's encoder, and perhaps a GRU and an end of the channel.

    The features are the encoder's, then the GRU's state, then what the agent has just heard.
    """

    encoder: ConcatEncoder | PerAgent
    gru: GRU | None
    communicator: Communicator | None
    heard_to_gru: Linear | None
    group_index: int = eqx.field(static=True)
    size: int = eqx.field(static=True)
    memory_size: int = eqx.field(static=True)

    def __init__(self, group: Group, config: NetworkConfig) -> None:
        sharing, state, zeros = config.sharing(group), config.memory_size, group.zeros()
        floats = zeros._replace(images=tuple(x.astype(np.float32) for x in zeros.images))
        example = jax.tree.map(lambda per_agent: per_agent[0], floats)
        self.encoder = config.encoder.for_group(group, example, config, sharing.without_identity)
        self.gru = GRU(self.encoder.size, state, config.rng, sharing) if state else None
        own, heard = self.encoder.size + state, heard_size(config.spec.channel)
        self.communicator = Communicator(own, group, config) if heard else None
        self.heard_to_gru = None
        if state and heard:
            self.heard_to_gru = Linear(heard, 3 * state, config.rng, sharing.without_identity)
        self.group_index = config.spec.groups.index(group)
        self.size, self.memory_size = own + heard, state and state + heard

    def encode(self, observation: Observation) -> Encoded:
        features = self.encoder(observation)
        return Encoded(features, self.gru.project(features) if self.gru else None)

    def recur(self, encoded: Encoded, memory: GroupMemory) -> Array | None:
        """The GRU's next state."""
        if self.gru is None or memory is None or encoded.gru_inputs is None:
            return None
        if self.heard_to_gru is None:
            return self.gru.cell(encoded.gru_inputs, memory)
        state, heard = jnp.split(memory, [encoded.gru_inputs.shape[-1] // 3], axis=-1)
        return self.gru.cell(encoded.gru_inputs + self.heard_to_gru(heard), state)

    def update_statistics(self, batch: Observation) -> Self:
        encoder = self.encoder.update_statistics(batch)
        return self if encoder is self.encoder else eqx.tree_at(lambda x: x.encoder, self, encoder)


class TeamFeatures(NamedTuple):
    features: list[Features]  # for each group
    memory: tuple[GroupMemory, ...]  # after each step
    sent: Sent | None  # by all agents, if there is a channel


def extract_step(
    extractors: Sequence[FeatureExtractor],
    observations: Sequence[Observation],
    memory: Sequence[GroupMemory],
    deliver: Delivery | None,
) -> TeamFeatures:
    """The features of one step. Agents affect each other only through `deliver`."""
    encoded = [*map(FeatureExtractor.encode, extractors, observations, strict=True)]
    return _team_features(extractors, encoded, *_exchange(extractors, encoded, memory, deliver))


def extract_sequence(
    extractors: Sequence[FeatureExtractor],
    observations: Sequence[Observation],
    memory: Sequence[GroupMemory],
    keep: Bool[Array, "agents time batch"],
    deliver: Delivery | None,
) -> TeamFeatures:
    """The same with memory, for arrays shaped (agents, time, batch), as those in `deliver` are.

    `memory` is that before the first step, or None for zeros. It is cleared after each step where
    `keep` is false, so neither memory nor gradient crosses an episode's end.
    """
    encoded = [*map(FeatureExtractor.encode, extractors, observations, strict=True)]
    sizes = [len(observation.vector) for observation in observations]
    memory = [
        jnp.zeros((agents, keep.shape[-1], extractor.memory_size)) if past is None else past
        for extractor, agents, past in zip(extractors, sizes, memory, strict=True)
    ]

    def step(memory: list[Array], inputs: tuple) -> tuple[list[Array], tuple]:
        encoded, keep, deliver = inputs
        added, sent = _exchange(extractors, encoded, memory, deliver)
        kept = jnp.split(keep[..., None], np.cumsum(sizes[:-1], dtype=int))
        return jax.tree.map(jnp.multiply, added, kept), (added, sent)

    _, by_time = jax.lax.scan(step, memory, swap_axes((encoded, keep, deliver)))  # type: ignore[arg-type]
    return _team_features(extractors, encoded, *swap_axes(by_time))


def swap_axes[Tree](tree: Tree) -> Tree:
    """Between (copies or time, agents, ...) and the networks' (agents, copies or time, ...)."""
    return jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), tree)


def _exchange(
    extractors: Sequence[FeatureExtractor],
    encoded: Sequence[Encoded],
    memory: Sequence[GroupMemory],
    deliver: Delivery | None,
) -> tuple[list[Array | None], Sent | None]:
    """Each agent updates its memory, speaks and listens. Gives what that adds to its features."""
    states = [*map(FeatureExtractor.recur, extractors, encoded, memory, strict=True)]
    ends = [extractor.communicator for extractor in extractors if extractor.communicator]
    if not ends:
        return states, None
    assert deliver
    own = [_join(x.features, state) for x, state in zip(encoded, states, strict=True)]
    hidden = [*map(Communicator.hidden, ends, own, strict=True)]
    sent = jax.tree.map(
        lambda *groups: jnp.concatenate(groups), *map(Communicator.send, ends, hidden, strict=True)
    )
    signal = deliver(ends[0].channel, sent)
    heard = [end.receive(x, signal) for end, x in zip(ends, hidden, strict=True)]
    return [*map(_join, states, heard, strict=True)], sent


def _team_features(
    extractors: Sequence[FeatureExtractor],
    encoded: Sequence[Encoded],
    added: Sequence[Array | None],
    sent: Sent | None,
) -> TeamFeatures:
    features = [_join(x.features, more) for x, more in zip(encoded, added, strict=True)]
    memory = tuple(x if each.gru else None for each, x in zip(extractors, added, strict=True))
    return TeamFeatures(features, memory, sent)


def _join(*parts: Array | None) -> Array:
    return jnp.concatenate([part for part in parts if part is not None], axis=-1)
