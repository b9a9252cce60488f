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


class Assignment(NamedTuple):
    """One value of a joint critic."""

    agent: int  # whose reward it predicts
    first: int  # the columns of the joint action that it trains, from `first` up to `end`
    end: int


class JointCritic(Critic):
    """An MLP for each of its assignments or, if it has none, one for the team."""

    reads_facts = False

    net: MLP
    assignments: tuple[Assignment, ...] = eqx.field(static=True)

    def __init__(self, sizes: CriticSizes, config: NetworkConfig) -> None:
        spec, assignments, width = config.spec, [], 0
        for agent, group in enumerate(g for g in spec.groups for _ in g.agents):
            assignments += self.assign(spec, agent, group, width)
            width += group.action_size
        self.assignments = tuple(assignments)
        self.net = config.mlp(sizes.state + width, 1, ParameterSharing(len(assignments)))

    @staticmethod
    def assign(spec: EnvSpec, agent: int, group: Group, first: int) -> list[Assignment]:
        """The values that train this agent, whose action starts at column `first`."""
        return []

    def __call__(self, inputs: CriticInputs) -> CriticValues:
        return self._values(inputs.state, concatenate_agents(inputs.actions)[None])

    def for_actors(self, inputs: CriticInputs, others: Sequence[Action]) -> CriticValues:
        """Each value has an MLP of its own, so one pass serves them all."""
        if not self.assignments:
            return self(inputs)
        joint = concatenate_agents(inputs.actions)
        columns = np.arange(joint.shape[-1])
        own = np.array([(first <= columns) & (columns < end) for _, first, end in self.assignments])
        own = np.expand_dims(own, tuple(range(1, joint.ndim)))
        return self._values(inputs.state, jnp.where(own, joint, concatenate_agents(others)))

    @classmethod
    def reads_observations(cls, spec: EnvSpec) -> bool:
        return not spec.state_size

    def _values(self, state: Array, joint: Float[Array, "values ... width"]) -> CriticValues:
        state = jnp.broadcast_to(state, (len(joint), *state.shape))
        return self.net(jnp.concatenate([state, joint], axis=-1))[..., 0]


class TeamCritic(JointCritic):
    """One critic, of the team's reward."""

    team_reward = True


class AgentCritic(JointCritic):
    """MADDPG's (Lowe et al. 2017): a critic for each agent, of that agent's reward."""

    @staticmethod
    def assign(spec: EnvSpec, agent: int, group: Group, first: int) -> list[Assignment]:
        return [Assignment(agent, first, first + group.action_size)]


class BranchCritic(JointCritic):
    """The thesis's decomposed critic: one for each action branch, of the reward that it earns."""

    @staticmethod
    def assign(spec: EnvSpec, agent: int, group: Group, first: int) -> list[Assignment]:
        assert spec.credit
        return [
            Assignment(part, first + branch.start, first + branch.columns.stop)
            for part, branch in zip(spec.credit[agent], group.branches, strict=True)
        ]

    def aggregate(self, per_agent: AgentValues, alive: Alive) -> CriticValues:
        return jnp.stack([per_agent[assignment.agent] for assignment in self.assignments])

    def rewards(self, reward: AgentValues, parts: AgentValues | None, alive: Alive) -> CriticValues:
        assert parts is not None
        return self.aggregate(parts, alive)

    @classmethod
    def incompatibility(cls, spec: EnvSpec) -> str | None:
        if not spec.credit:
            return "needs a reward that comes in parts, and this environment gives none"
        return None
