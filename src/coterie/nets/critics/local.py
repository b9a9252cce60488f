"""Critics that apply one small network to each agent, so that their cost is linear in agents."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie.nets.config import NetworkConfig
from coterie.nets.critics.base import Alive, Critic, CriticInputs, CriticSizes
from coterie.nets.critics.joint import BranchCritic
from coterie.nets.distributions import AgentValues
from coterie.nets.layers import MLP
from coterie.nets.mixers import Mixer, build_mixer, mix
from coterie.nets.normalisation import CriticValues
from coterie.spec import EnvSpec


class IndependentCritic(Critic):
    """Qᵢ(oᵢ, aᵢ): each agent alone, as in independent DDPG and IPPO."""

    holds_others_fixed = reads_facts = False
    decentralised = True

    nets: tuple[MLP, ...]

    def __init__(self, sizes: CriticSizes, config: NetworkConfig) -> None:
        groups = zip(config.spec.groups, sizes.features, sizes.actions, strict=True)
        self.nets = tuple(config.mlp(x + a, 1, config.sharing(group)) for group, x, a in groups)

    def __call__(self, inputs: CriticInputs) -> CriticValues:
        return self._values(inputs.features, inputs.actions)

    def _values(self, *inputs: Sequence[Float[Array, "agents ... size"]]) -> CriticValues:
        groups = zip(self.nets, *inputs, strict=True)
        return jnp.concatenate([net(jnp.concatenate(x, axis=-1))[..., 0] for net, *x in groups])


class CentralValueCritic(IndependentCritic):
    """MAPPO's Vᵢ(oᵢ, s) (Yu et al. 2022): an agent's own features, and the global state."""

    decentralised = False

    def __init__(self, sizes: CriticSizes, config: NetworkConfig) -> None:
        groups = zip(config.spec.groups, sizes.features, strict=True)
        self.nets = tuple(config.mlp(x + sizes.state, 1, config.sharing(g)) for g, x in groups)

    def __call__(self, inputs: CriticInputs) -> CriticValues:
        state = inputs.state
        tiled = [jnp.broadcast_to(state, (len(own), *state.shape)) for own in inputs.features]
        return self._values(inputs.features, tiled)


class FactoredCritic(IndependentCritic):
    """FacMADDPG's Q = mix(Q₁(o₁, a₁), …, Qₙ(oₙ, aₙ), s), of the team's reward."""

    team_reward = True

    mixer: Mixer

    def __init__(self, sizes: CriticSizes, config: NetworkConfig) -> None:
        super().__init__(sizes, config)
        agents = len(config.spec.agents)
        self.mixer = build_mixer(config.mixer, config.mixer_width, agents, sizes.state, config.rng)

    def __call__(self, inputs: CriticInputs) -> CriticValues:
        return mix(self.mixer, super().__call__(inputs) * inputs.alive, inputs.state)


class PartCritic(Critic):
    """Values each agent's part of the reward, from its facts and the actions that earn the part.

    Facts are the true state as seen from that agent's place, and `spec.credit` names the actions.
    """

    holds_others_fixed = False

    net: MLP
    # (start, stop, agents) for each branch. `agents[p]` is the one that earns reward part p.
    action_sources: tuple[tuple[int, int, tuple[int, ...]], ...] = eqx.field(static=True)

    def __init__(self, sizes: CriticSizes, config: NetworkConfig) -> None:
        spec, (group,) = config.spec, config.spec.groups
        self.action_sources = tuple(
            (branch.start, branch.columns.stop, tuple(np.argsort(parts).tolist()))
            for branch, parts in zip(group.branches, np.transpose(spec.credit or ()), strict=True)
        )
        self.net = config.mlp(spec.facts_size + group.action_size, 1)

    def __call__(self, inputs: CriticInputs) -> CriticValues:
        assert inputs.facts is not None
        (actions,) = inputs.actions
        earning = [
            actions[np.array(agents), ..., first:end] for first, end, agents in self.action_sources
        ]
        return self.net(jnp.concatenate([inputs.facts, *earning], axis=-1))[..., 0]

    def rewards(self, reward: AgentValues, parts: AgentValues | None, alive: Alive) -> CriticValues:
        assert parts is not None
        return parts

    @classmethod
    def reads_observations(cls, spec: EnvSpec) -> bool:
        return False

    @classmethod
    def incompatibility(cls, spec: EnvSpec) -> str | None:
        if reason := BranchCritic.incompatibility(spec):
            return reason
        if not (spec.facts_size and len(spec.groups) == 1):
            return "needs like agents and the facts of each, and this environment gives none"
        for branch, parts in enumerate(zip(*spec.credit or (), strict=True)):
            if sorted(parts) != list(range(len(spec.agents))):
                return (
                    "needs each part of the reward to be earned by one agent in each action "
                    f"branch, but spec.credit gives branch {branch} the parts {list(parts)}"
                )
        return None
