"""Critics. Each gives one or more values, its heads, and says which reward each head predicts."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from coterie.nets.blueprint import Blueprint
from coterie.nets.encoder import Encoder, Features
from coterie.nets.layers import ANYONE, MLP, Owners, side_by_side
from coterie.nets.mixers import build_mixer, mix
from coterie.spec import Actions, EnvSpec, View

Values = Float[Array, "heads ..."]
Alive = Bool[Array, "agents ..."]


class Critic(eqx.Module):
    encoders: eqx.AbstractVar[tuple[Encoder, ...]]  # empty if the critic reads no observations
    popart: Any = eqx.field(default=None, kw_only=True)

    def value(self, *inputs: Any) -> Values:
        return self(*inputs) if self.popart is None else self.popart(self(*inputs))

    @abstractmethod
    def __call__(
        self, features: Sequence[Features], view: View, actions: Actions, others: Actions | None
    ) -> Values:
        """If `others` is given, a head takes from `actions` only what its own actor controls."""

    def pool(self, values: Float[Array, "agents ..."], alive: Alive) -> Values:
        """What each head is due of a quantity that every agent gets, such as its reward."""
        return values

    def rewards(self, reward: Array, parts: Any, alive: Alive) -> Values:
        return self.pool(reward, alive)


def team_mean(values: Float[Array, "agents ..."], alive: Alive) -> Float[Array, "1 ..."]:
    return (values * alive).sum(0, keepdims=True) / jnp.maximum(alive.sum(0), 1)


def overview(features: Sequence[Features], view: View) -> Array:
    """What centralised training knows: the state, or without one every agent's features."""
    return side_by_side(features) if view.state is None else view.state


def overview_size(spec: EnvSpec, encoders: Sequence[Encoder]) -> int:
    return spec.state_size or sum(
        group.size * encoder.size for group, encoder in zip(spec.groups, encoders, strict=True)
    )


class OwnCritic(Critic):
    """Qᵢ(oᵢ, aᵢ): each agent alone."""

    encoders: tuple[Encoder, ...]
    nets: tuple[MLP, ...]

    def __init__(self, plan: Blueprint) -> None:
        self.encoders = tuple(Encoder(group, plan) for group in plan.spec.groups)
        self.nets = tuple(
            plan.mlp(encoder.size + group.action_size, 1, plan.owners(group))
            for group, encoder in zip(plan.spec.groups, self.encoders, strict=True)
        )

    def __call__(
        self, features: Sequence[Features], view: View, actions: Actions, others: Actions | None
    ) -> Values:
        inputs = [jnp.concatenate(pair, axis=-1) for pair in zip(features, actions, strict=True)]
        return jnp.concatenate([net(x)[..., 0] for net, x in zip(self.nets, inputs, strict=True)])


class Mixing(eqx.Module):
    """A mixer, fed the living agents' utilities and the overview."""

    mixer: Any  # None leaves the utilities apart
    popart: Any = None

    def __init__(self, plan: Blueprint, encoders: Sequence[Encoder], name: str, width: int) -> None:
        agents, size = len(plan.spec.agents), overview_size(plan.spec, encoders)
        self.mixer = None if name == "none" else build_mixer(name, agents, size, width, plan.rng)

    def __call__(self, values: Array, features: Sequence[Features], view: View) -> Values:
        if self.mixer is not None:
            values = mix(self.mixer, values * view.alive, overview(features, view))[None]
        return values if self.popart is None else self.popart(values)


class FactoredCritic(OwnCritic):
    """Q = mix(Q₁(o₁, a₁), …, Qₙ(oₙ, aₙ), s), on the team's reward (FacMADDPG)."""

    mixing: Mixing

    def __init__(self, plan: Blueprint, mixer: str, width: int) -> None:
        super().__init__(plan)
        self.mixing = Mixing(plan, self.encoders, mixer, width)

    def __call__(
        self, features: Sequence[Features], view: View, actions: Actions, others: Actions | None
    ) -> Values:
        return self.mixing(super().__call__(features, view, actions, None), features, view)

    def pool(self, values: Array, alive: Alive) -> Values:
        return team_mean(values, alive)


class JointCritic(Critic):
    """Q(s, a₁, …, aₙ): one for the `team`, one per `agent`, or one per action `branch`."""

    encoders: tuple[Encoder, ...]
    net: MLP
    per: str = eqx.field(static=True)
    # For each head: the agent whose reward it predicts, and the columns that its actor controls.
    heads: tuple[tuple[int, int, int], ...] = eqx.field(static=True)

    def __init__(self, plan: Blueprint, per: str) -> None:
        spec, heads, start = plan.spec, [], 0
        for agent, group in enumerate(g for g in spec.groups for _ in g.agents):
            if per == "agent":
                heads.append((agent, start, start + group.action_size))
            elif per == "branch" and spec.credit:
                for part, branch in zip(spec.credit[agent], group.branches, strict=True):
                    heads.append((part, start + branch.start, start + branch.columns.stop))
            start += group.action_size
        self.per, self.heads = per, tuple(heads)
        self.encoders = () if spec.state_size else tuple(Encoder(g, plan) for g in spec.groups)
        self.net = plan.mlp(overview_size(spec, self.encoders) + start, 1, Owners(len(heads)))

    def __call__(
        self, features: Sequence[Features], view: View, actions: Actions, others: Actions | None
    ) -> Values:
        joint = side_by_side(actions)[None]
        if others is not None and self.heads:
            columns = np.arange(joint.shape[-1])
            own = np.array([(first <= columns) & (columns < end) for _, first, end in self.heads])
            own = own.reshape(len(own), *[1] * (joint.ndim - 2), -1)
            joint = jnp.where(own, joint, side_by_side(others))
        known = overview(features, view)
        known = jnp.broadcast_to(known, (len(joint), *known.shape))
        return self.net(jnp.concatenate([known, joint], axis=-1))[..., 0]

    def pool(self, values: Array, alive: Alive) -> Values:
        if self.per == "branch":
            return jnp.stack([values[part] for part, _, _ in self.heads])
        return team_mean(values, alive) if self.per == "team" else values

    def rewards(self, reward: Array, parts: Any, alive: Alive) -> Values:
        return self.pool(parts if self.per == "branch" else reward, alive)


class PartCritic(Critic):
    """One network values each part of the reward, from the facts and the actions that earn it.

    Its input does not grow with the team, so its cost is linear in the number of agents.
    """

    encoders: tuple[Encoder, ...]
    net: MLP
    # For each branch: its columns, and for each part the agent whose branch earns it.
    earners: tuple[tuple[int, int, tuple[int, ...]], ...] = eqx.field(static=True)

    def __init__(self, plan: Blueprint) -> None:
        spec, (group,) = plan.spec, plan.spec.groups
        self.encoders = ()
        self.earners = tuple(
            (branch.start, branch.columns.stop, tuple(np.argsort(parts).tolist()))
            for branch, parts in zip(group.branches, np.transpose(spec.credit or ()), strict=True)
        )
        self.net = plan.mlp(spec.facts_size + group.action_size, 1, ANYONE)

    def __call__(
        self, features: Sequence[Features], view: View, actions: Actions, others: Actions | None
    ) -> Values:
        earning = [actions[0][np.array(who), ..., first:end] for first, end, who in self.earners]
        return self.net(jnp.concatenate([view.facts, *earning], axis=-1))[..., 0]

    def rewards(self, reward: Array, parts: Any, alive: Alive) -> Values:
        return parts


class StateValue(eqx.Module):
    """Vᵢ, for the on-policy learner: from an agent's own features, and if `central` the state."""

    encoders: tuple[Encoder, ...]
    nets: tuple[MLP, ...]
    central: bool = eqx.field(static=True)
    popart: Any = None

    def __init__(self, plan: Blueprint, central: bool) -> None:
        spec, self.central = plan.spec, central
        self.encoders = tuple(Encoder(group, plan) for group in spec.groups)
        shared = central * overview_size(spec, self.encoders)
        self.nets = tuple(
            plan.mlp(encoder.size + shared, 1, plan.owners(group))
            for group, encoder in zip(spec.groups, self.encoders, strict=True)
        )

    def __call__(self, features: Sequence[Features], view: View) -> Values:
        if self.central:
            state = overview(features, view)
            tiled = [jnp.broadcast_to(state, (len(own), *state.shape)) for own in features]
            features = [jnp.concatenate(pair, -1) for pair in zip(features, tiled, strict=True)]
        pairs = zip(self.nets, features, strict=True)
        values = jnp.concatenate([net(x)[..., 0] for net, x in pairs])
        return values if self.popart is None else self.popart(values)
