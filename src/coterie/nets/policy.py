"""The decentralised policy of a whole team: all that is needed to act."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from coterie.nets.communicator import Delivery, Given
from coterie.nets.distributions import Action, ActionMask, move_columns
from coterie.nets.encoders.extractor import (
    FeatureExtractor,
    Features,
    TeamFeatures,
    extract_step,
    swap_axes,
)
from coterie.nets.normalisation import ObservationNormaliser, filled
from coterie.nets.per_agent import select_agent
from coterie.spec import Actions, EnvSpec, Group, Observation
from coterie.spec.channel import SILENCE, Messages

Memory = tuple[Float[Array, "copies agents size"] | None, ...]  # one for each group


class PolicyNetwork(eqx.Module):
    """What one group of agents acts with: an actor, or a Q-learner's utility."""

    extractor: eqx.AbstractVar[FeatureExtractor]

    @property
    @abstractmethod
    def hidden_size(self) -> int: ...

    @abstractmethod
    def greedy(self, features: Features, mask: ActionMask) -> Action: ...

    @property
    def can_sample(self) -> bool:
        """Whether `sampled` differs from `greedy`."""
        return False

    def sampled(self, features: Features, mask: ActionMask, noise: Action) -> Action:
        """The action that some `sample_noise` gives."""
        return self.greedy(features, mask)

    @abstractmethod
    def hidden(self, features: Features, action: Action) -> Float[Array, "agents ... hidden_size"]:
        """The torso's output, for extra losses. Only some utilities read the action."""


class JointPolicy(NamedTuple):
    """Each group's network and normaliser.

    Its arguments and results have the copies of the environment as their first axis.
    """

    networks: Sequence[PolicyNetwork]
    normalisers: Sequence[ObservationNormaliser]

    @property
    def memory_sizes(self) -> list[int]:
        return [network.extractor.memory_size for network in self.networks]

    @property
    def can_sample(self) -> bool:
        return any(network.can_sample for network in self.networks)

    def speak(self, observations: Sequence[Observation], memory: Memory) -> Messages:
        """What each agent sends on the channel, from its own observation and memory."""
        communicator = self.networks[0].extractor.communicator
        assert communicator
        channel, copies = communicator.channel, len(observations[0].vector)
        silence = jnp.full((len(channel.links), copies, channel.length), SILENCE)
        sent = self.extract_features(observations, memory, Given(silence)).sent
        assert sent
        return swap_axes(sent.messages)

    def act(
        self,
        observations: Sequence[Observation],
        memory: Memory,
        noise: Actions | None = None,
        messages: Messages | None = None,
    ) -> tuple[Actions, Memory]:
        """Greedy actions or, given `sample_noise`, sampled ones.

        With a channel, `messages` are those that arrived from each agent of the whole team.
        """
        deliver = None if messages is None else Given(swap_axes(messages))
        features, memory, _ = self.extract_features(observations, memory, deliver)
        masks = swap_axes([observation.mask for observation in observations])
        actions = tuple(
            network.greedy(features[g], masks[g])
            if noise is None
            else network.sampled(features[g], masks[g], swap_axes(noise[g]))
            for g, network in enumerate(self.networks)
        )
        return swap_axes((actions, memory))

    def extract_features(
        self, observations: Sequence[Observation], memory: Memory, deliver: Delivery | None
    ) -> TeamFeatures:
        """Its result, like `deliver`, has agents first."""
        observations, memory = swap_axes((observations, memory))
        groups = zip(self.normalisers, observations, strict=True)
        extractors = [network.extractor for network in self.networks]
        return extract_step(extractors, [normalise(x) for normalise, x in groups], memory, deliver)

    def single_agent(self, group: int, index: int) -> JointPolicy:
        """The policy of one agent, as a team of one."""
        return select_agent(JointPolicy((self.networks[group],), (self.normalisers[group],)), index)


def sample_noise(spec: EnvSpec, copies: int, rng: np.random.Generator) -> Actions:
    """Standard normal noise for each move, and Gumbel noise for each option of a choice."""

    def for_group(group: Group) -> np.ndarray:
        shape = (copies, group.size, group.action_size)
        normal, gumbel = rng.standard_normal(shape), rng.gumbel(size=shape)
        return np.where(move_columns(group.branches), normal, gumbel).astype(np.float32)

    return tuple(map(for_group, spec.groups))


def initial_memory(spec: EnvSpec, sizes: Sequence[int], copies: int) -> Memory:
    groups = zip(spec.groups, sizes, strict=True)
    return tuple(filled((copies, group.size, size), 0) if size else None for group, size in groups)


def reset_memory(memory: Memory, spec: EnvSpec, keep: Bool[Array, "copies agents"]) -> Memory:
    """Clear the memory of each agent for which `keep` is false."""
    return tuple(
        None if past is None else past * keep[:, agents, None]
        for past, agents in zip(memory, spec.slices, strict=True)
    )
