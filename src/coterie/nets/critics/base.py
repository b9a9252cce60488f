"""What a critic is given and must give, and the network around it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from coterie._internal.registry import hide_static, require_shape, restore_static
from coterie.losses import td_loss, team_mean
from coterie.nets.config import NetworkConfig
from coterie.nets.distributions import Action, AgentValues
from coterie.nets.encoders.extractor import FeatureExtractor, Features
from coterie.nets.layers import concatenate_agents
from coterie.nets.normalisation import CriticValues, PopArt
from coterie.spec import EnvSpec, View

Alive = Bool[Array, "agents ..."]


class CriticSizes(NamedTuple):
    """The last axis of each of `CriticInputs`."""

    features: Sequence[int]
    actions: Sequence[int]
    state: int


class CriticInputs(NamedTuple):
    """A batch. `features` and `actions` hold an array for each group of agents."""

    features: Sequence[Features]
    actions: Sequence[Action]  # of width 0 for PPO, whose critic is a state value
    state: Float[Array, "... state"]  # the global state, or without one every agent's features
    alive: Alive
    facts: Float[Array, "agents ... facts"] | None

    @classmethod
    def of(
        cls, view: View, features: Sequence[Features], actions: Sequence[Action]
    ) -> CriticInputs:
        return cls(features, actions, global_state(view, features), view.alive, view.facts)


def global_state(view: View, features: Sequence[Features]) -> Float[Array, "... state"]:
    if view.state is not None:
        return view.state
    return concatenate_agents(features) if features else jnp.zeros((*view.alive.shape[1:], 0))


def global_state_size(spec: EnvSpec, extractors: Sequence[FeatureExtractor]) -> int:
    return spec.state_size or sum(
        g.size * e.size for g, e in zip(spec.groups, extractors, strict=True)
    )


class Critic(eqx.Module):
    """A head for each agent's return or, with `team_reward`, one for that of their mean reward."""

    team_reward: ClassVar[bool] = False
    # True if a value reads other agents' actions, so that `for_actors` must block their gradient.
    holds_others_fixed: ClassVar[bool] = True
    reads_facts: ClassVar[bool] = True  # if not, replay need not store them
    # True if a value reads one agent's features alone. Where the policy has a channel, these then
    # include messages of the critic's own, or it could not tell what a message is worth.
    decentralised: ClassVar[bool] = False

    @abstractmethod
    def __init__(self, sizes: CriticSizes, config: NetworkConfig) -> None:
        """It builds the layers."""

    @abstractmethod
    def __call__(self, inputs: CriticInputs) -> CriticValues:
        """It returns values shaped (agents, *batch), or (1, *batch) with `team_reward`."""

    def loss(self, inputs: CriticInputs, target: CriticValues, valid: Array) -> Float[Array, ""]:
        """What training minimises. `valid` is false for the values of absent agents."""
        return td_loss(self(inputs), target, valid)

    def for_actors(self, inputs: CriticInputs, others: Sequence[Action]) -> CriticValues:
        """Q for the policy gradient. Head i sees agent i's action, and the rest from `others`."""
        if self.team_reward or not self.holds_others_fixed:
            return self(inputs)

        def value(agent: Array) -> Array:
            own = jnp.arange(len(inputs.alive)) == agent
            by_group = jnp.split(own, np.cumsum([len(group) for group in others[:-1]], dtype=int))
            actions = [
                jnp.where(jnp.expand_dims(is_own, range(1, new.ndim)), new, old)
                for is_own, new, old in zip(by_group, inputs.actions, others, strict=True)
            ]
            return self(inputs._replace(actions=actions))[agent]

        return jax.vmap(value)(jnp.arange(len(inputs.alive)))

    def aggregate(self, per_agent: AgentValues, alive: Alive) -> CriticValues:
        """From a number for each agent, such as its reward, to a number for each head."""
        return team_mean(per_agent, alive)[None] if self.team_reward else per_agent

    def rewards(self, reward: AgentValues, parts: AgentValues | None, alive: Alive) -> CriticValues:
        """The reward whose return each head predicts."""
        return self.aggregate(reward, alive)

    @classmethod
    def reads_observations(cls, spec: EnvSpec) -> bool:
        """If not, it gets no `features`, and none are computed."""
        return True

    @classmethod
    def incompatibility(cls, spec: EnvSpec) -> str | None:
        """Why it cannot serve an environment, as a phrase such as "needs discrete actions"."""
        return None


class CriticNetwork(eqx.Module):
    """A critic, with its own feature extractors before it and any PopArt layer after it."""

    extractors: tuple[FeatureExtractor, ...]
    critic: Critic  # with its static leaves hidden, so call `callable_critic`
    popart: PopArt | None
    head_count: int = eqx.field(static=True)

    def __init__(
        self,
        critic: type[Critic],
        config: NetworkConfig,
        *,
        reads_actions: bool = True,
        normalise_values: bool = False,
    ) -> None:
        spec, reads = config.spec, critic.reads_observations(config.spec)
        channel = replace(spec.channel, cost=0.0) if spec.channel and critic.decentralised else None
        own = replace(config, spec=replace(spec, channel=channel))
        self.extractors = tuple(FeatureExtractor(g, own) for g in spec.groups) if reads else ()
        sizes = CriticSizes(
            features=[extractor.size for extractor in self.extractors],
            actions=[group.action_size * reads_actions for group in spec.groups],
            state=global_state_size(spec, self.extractors) if reads else spec.state_size,
        )
        self.critic = hide_static(built := critic(sizes, config))
        everyone = np.ones(len(spec.agents), bool)
        self.head_count = len(jax.eval_shape(lambda x: built.aggregate(x, x), everyone))
        # PopArt is skipped if the critic overrides `loss`, which would bypass that layer.
        use_popart = normalise_values and critic.loss is Critic.loss
        self.popart = PopArt.identity(self.head_count) if use_popart else None

    @property
    def callable_critic(self) -> Critic:
        return restore_static(self.critic)

    def __call__(self, inputs: CriticInputs) -> CriticValues:
        return self._output(self.callable_critic(inputs), inputs)

    def for_actors(self, inputs: CriticInputs, others: Sequence[Action]) -> CriticValues:
        return self._output(self.callable_critic.for_actors(inputs, others), inputs)

    def loss(self, inputs: CriticInputs, target: CriticValues, valid: Array) -> Float[Array, ""]:
        if self.popart:
            return td_loss(self(inputs), target, valid)
        loss = self.callable_critic.loss(inputs, target, valid)
        return require_shape(self.critic, "loss", loss, (), "one number")

    def _output(self, values: CriticValues, inputs: CriticInputs) -> CriticValues:
        whose = "the team's value" if self.critic.team_reward else "each agent's value"
        shape = (self.head_count, *inputs.alive.shape[1:])
        require_shape(self.critic, "__call__", values, shape, f"{whose} for each example")
        return self.popart(values) if self.popart else values


def valid_heads(aggregate: Callable[[Array, Array], CriticValues], alive: Array) -> Array:
    """Which of a critic's heads concern an agent that is alive."""
    return aggregate(alive.astype(jnp.float32), alive) > 0
