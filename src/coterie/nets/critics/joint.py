"""Centralised critics Q(s, a₁, …, aₙ), on the global state and every agent's action."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie.nets.config import NetworkConfig
from coterie.nets.critics.base import Alive, Critic, CriticInputs, CriticSizes
from coterie.nets.distributions import Action, AgentValues
from coterie.nets.layers import MLP, ParameterSharing, concatenate_agents
from coterie.nets.normalisation import CriticValues
from coterie.spec import EnvSpec, Group


class Head(NamedTuple):
    """One output of a joint critic."""

    reward_index: int  # the agent whose reward, or part of the reward, it predicts
    action_start: int  # the columns of the joint action that it trains
    action_stop: int


class JointCritic(Critic):
    """An MLP for each of its heads or, if it has none, one for the team."""

    reads_facts = False

    net: MLP
    heads: tuple[Head, ...] = eqx.field(static=True)

    def __init__(self, sizes: CriticSizes, config: NetworkConfig) -> None:
        spec, heads, width = config.spec, [], 0
        for agent, group in enumerate(g for g in spec.groups for _ in g.agents):
            heads += self.heads_for(spec, agent, group, width)
            width += group.action_size
        self.heads = tuple(heads)
        self.net = config.mlp(sizes.state + width, 1, ParameterSharing(weight_sets=len(heads)))

    @staticmethod
    def heads_for(spec: EnvSpec, agent: int, group: Group, first: int) -> list[Head]:
        """The heads that train this agent, whose action starts at column `first`."""
        return []

    def __call__(self, inputs: CriticInputs) -> CriticValues:
        return self._values(inputs.state, concatenate_agents(inputs.actions)[None])

    def for_actors(self, inputs: CriticInputs, others: Sequence[Action]) -> CriticValues:
        """Each head has an MLP of its own, so one pass serves them all."""
        if not self.heads:
            return self(inputs)
        joint = concatenate_agents(inputs.actions)
        columns = np.arange(joint.shape[-1])
        own = np.array([(first <= columns) & (columns < end) for _, first, end in self.heads])
        own = np.expand_dims(own, tuple(range(1, joint.ndim)))
        return self._values(inputs.state, jnp.where(own, joint, concatenate_agents(others)))

    @classmethod
    def reads_observations(cls, spec: EnvSpec) -> bool:
        return not spec.state_size

    def _values(self, state: Array, joint: Float[Array, "heads ... width"]) -> CriticValues:
        state = jnp.broadcast_to(state, (len(joint), *state.shape))
        return self.net(jnp.concatenate([state, joint], axis=-1))[..., 0]


class TeamCritic(JointCritic):
    """One critic, of the team's reward."""

    team_reward = True


class AgentCritic(JointCritic):
    """MADDPG's (Lowe et al. 2017): a critic for each agent, of that agent's reward."""

    @staticmethod
    def heads_for(spec: EnvSpec, agent: int, group: Group, first: int) -> list[Head]:
        return [Head(agent, first, first + group.action_size)]


class BranchCritic(JointCritic):
    """The thesis's decomposed critic: one for each action branch, of the reward that it earns.

    The world splits its reward into parts, and `spec.credit` names the part that each branch earns.
    """

    @staticmethod
    def heads_for(spec: EnvSpec, agent: int, group: Group, first: int) -> list[Head]:
        assert spec.credit
        return [
            Head(part, first + branch.start, first + branch.columns.stop)
            for part, branch in zip(spec.credit[agent], group.branches, strict=True)
        ]

    def aggregate(self, per_agent: AgentValues, alive: Alive) -> CriticValues:
        return jnp.stack([per_agent[head.reward_index] for head in self.heads])

    def rewards(self, reward: AgentValues, parts: AgentValues | None, alive: Alive) -> CriticValues:
        assert parts is not None
        return self.aggregate(parts, alive)

    @classmethod
    def incompatibility(cls, spec: EnvSpec) -> str | None:
        if not spec.credit:
            return "needs a reward that comes in parts, and this environment gives none"
        return None
