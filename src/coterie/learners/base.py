"""What the three learners have in common: their state, their scales and their encoders."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import cycle
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from coterie.learners.optimiser import Optimiser, Trained
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import LearnerSettings
from coterie.nets.blueprint import Blueprint
from coterie.nets.encoder import Encoder, Features
from coterie.nets.heads import Action
from coterie.nets.scaling import InputScale, Moments, PopArt, ValueScale
from coterie.nets.team import Memory, Team, swap
from coterie.spec import Actions, EnvSpec, View

Settings = TypeVar("Settings", bound=LearnerSettings)
Losses = dict[str, Array]


class Scales(NamedTuple):
    inputs: tuple[InputScale, ...]
    state: Moments | None
    values: ValueScale | None


class LearnerState(NamedTuple):
    policy: Trained  # the actors or utilities: one brain per group
    critic: Trained  # whatever only training needs
    scales: Scales
    losses: Losses  # the latest of each
    updates: Any
    temperature: Trained | None = None

    @property
    def team(self) -> Team:
        return Team(self.policy.net, self.scales.inputs)


class Learner(ABC, Generic[Settings]):
    """Holds settings only. All that changes is in a `LearnerState`."""

    def __init__(self, spec: EnvSpec, settings: Settings) -> None:
        self.spec, self.settings, self.optimiser = spec, settings, Optimiser(settings)

    @abstractmethod
    def brains(self, rng: np.random.Generator) -> tuple[Any, ...]:
        """Each group's actor or utility."""

    @abstractmethod
    def init(self, rng: np.random.Generator) -> LearnerState: ...

    @abstractmethod
    def explore(
        self, brain: Any, features: Features, mask: Any, steps: Array, key: PRNGKeyArray
    ) -> Action:
        """One group's action in training."""

    @abstractmethod
    def update(
        self, state: LearnerState, experience: Experience, steps: Array, key: PRNGKeyArray
    ) -> LearnerState: ...

    def blank_team(self) -> Team:
        """A team of the right shape, for saved weights to be put into."""
        return Team(self.brains(np.random.default_rng(0)), self.blank_scales(1).inputs)

    def act(
        self, team: Team, view: View, memory: Memory, steps: Array, key: PRNGKeyArray
    ) -> tuple[Actions, Memory]:
        features, masks, memory = team.perceive(view.observations, memory)
        actions = tuple(
            self.explore(brain, features[g], masks[g], steps, jax.random.fold_in(key, g))
            for g, brain in enumerate(team.brains)
        )
        return swap(self.living(actions, view.alive.T)), memory

    def living(self, actions: Sequence[Action], alive: Array) -> Actions:
        """Absent agents do nothing."""
        return tuple(
            a * alive[g, ..., None] for a, g in zip(actions, self.spec.slices, strict=True)
        )

    def blueprint(self, rng: np.random.Generator, *, values: bool) -> Blueprint:
        """For the networks that give values, or for those that give actions."""
        s = self.settings
        return Blueprint(
            self.spec,
            rng,
            hidden=(values and s.critic_hidden) or s.hidden,
            share=s.share,
            normalise=s.layer_norm if values else s.actor_layer_norm,
            last_bound=s.last_layer_init,
            memory=s.memory_size if s.memory == "gru" else 0,
            image_encoder=s.image_encoder,
        )

    def fresh(
        self, policy: Trained, critic: Trained, heads: int, losses: Sequence[str]
    ) -> LearnerState:
        blank: dict[str, Any] = {name: np.zeros((), np.float32) for name in losses}
        return LearnerState(policy, critic, self.blank_scales(heads), blank, np.zeros((), np.int32))

    def blank_scales(self, heads: int) -> Scales:
        s, spec = self.settings, self.spec
        learned, floor = s.normalise_observations, s.min_deviation
        return Scales(
            tuple(InputScale.blank(group, learned, s.share, floor) for group in spec.groups),
            Moments.blank(1, spec.state_size, floor) if learned and spec.state_size else None,
            ValueScale.blank(heads) if s.normalise_values else None,
        )

    def absorb(self, scales: Scales, view: View) -> Scales:
        """Bring the statistics of observations and state up to date."""
        groups = zip(scales.inputs, view.observations, self.spec.slices, strict=True)
        return scales._replace(
            inputs=tuple(scale.absorb(seen, view.alive[agents]) for scale, seen, agents in groups),
            state=scales.state and scales.state.absorb(view.state[None], view.alive.any(0)[None]),
        )

    def scaled(self, scales: Scales, batch: Batch) -> Batch:
        def scale(view: View) -> View:
            seen = zip(scales.inputs, view.observations, strict=True)
            state = scales.state.standardise(view.state[None])[0] if scales.state else view.state
            return view._replace(observations=tuple(fit(x) for fit, x in seen), state=state)

        between = batch.between and scale(batch.between)
        return batch._replace(
            view=scale(batch.view), next_view=scale(batch.next_view), between=between
        )

    def critic_units(
        self, state: LearnerState, reward: Array, discount: Array, counts: Array
    ) -> tuple[LearnerState, Array]:
        """Rewards on the scale that critics work in, with that scale brought up to date."""
        if old := state.scales.values:
            new = old.absorb(reward, discount, counts)
            ratio, offset = old.conversion(new)
            offset *= self.settings.reward_scale

            def preserve(node: Any) -> Any:
                return node.converted(ratio, offset) if isinstance(node, PopArt) else node

            nets = jax.tree.map(preserve, state.critic[:2], is_leaf=lambda n: isinstance(n, PopArt))
            critic, scales = Trained(*nets, state.critic.moments), state.scales._replace(values=new)
            state, reward = (
                state._replace(critic=critic, scales=scales),
                new.rescale(reward, discount),
            )
        return state, self.settings.reward_scale * reward

    def with_popart(self, critic: Any, heads: int) -> Any:
        if not self.settings.normalise_values:
            return critic
        object.__setattr__(critic, "popart", PopArt.identity(heads))
        return critic

    def calibrated(self, state: LearnerState, batch: Batch) -> LearnerState:
        """Every network's batch normalisation, if it has any, has seen this batch."""

        def update(tree: Any) -> Any:
            leaves, structure = jax.tree.flatten(tree, is_leaf=lambda n: isinstance(n, Encoder))
            seen = cycle(batch.view.observations)  # encoders come a group at a time
            leaves = [x.calibrated(next(seen)) if isinstance(x, Encoder) else x for x in leaves]
            return jax.tree.unflatten(structure, leaves)

        policy, critic = (Trained(*update(t[:2]), t.moments) for t in (state.policy, state.critic))
        return state._replace(policy=policy, critic=critic)


def encoders_of(brains: Sequence[Any]) -> list[Encoder]:
    return [brain.encoder for brain in brains]


def encode(
    encoders: Sequence[Encoder], batch: Batch, *, acting: bool = False
) -> tuple[list[Features], list[Features]]:
    """Features of `view` and of `next_view`. The compiler drops whichever goes unused.

    The networks that were `acting` start from the memory that they had, and others from none.
    """
    now, following, keep = [], [], batch.view.alive & ~batch.done
    for g, encoder in enumerate(encoders):
        start = batch.memory[g] if acting and batch.memory else None
        observation = batch.view.observations[g]
        own, keep = jnp.split(keep, [len(observation.vector)])
        features, memory = encoder.unroll(observation, start, own)
        now.append(features)
        following.append(encoder.step(batch.next_view.observations[g], memory)[0])
    return now, following


def per_agent_mean(groups: Sequence[Array]) -> Array:
    """The mean over each agent's last axis, on one axis over all agents."""
    return jnp.concatenate([group.mean(-1) for group in groups])
