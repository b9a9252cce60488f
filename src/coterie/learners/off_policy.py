"""What the learners with replay share: exploration, sampling, and target networks."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray
from pydantic import Field, model_validator

from coterie._internal.compilation import sample_flat
from coterie.learners.base import Learner
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import (
    Count,
    LearnerSettings,
    NonNegative,
    Proportion,
    Steps,
    first_agent,
    unused_unless,
)
from coterie.learners.state import LearnerState
from coterie.nets.critics.base import valid_heads
from coterie.nets.distributions import Action, ActionDistribution
from coterie.nets.mixers import MIXERS
from coterie.nets.normalisation import CriticValues
from coterie.spec import EnvSpec
from coterie.spec.actions import random_action


class OffPolicySettings(LearnerSettings):
    tau: Annotated[float, Field(gt=0, le=1)] = 0.01
    """How far target networks move towards the trained ones (Polyak averaging)."""
    target_every: Count = 1
    """Updates between moves of the target networks."""
    n_step: Annotated[int, Field(ge=1, le=100)] = 1
    """Rewards summed before bootstrapping (n-step returns)."""
    mixer: Annotated[str, MIXERS.validator("none")] = "monotonic"
    """`sum` (VDN), `monotonic` (QMIX), `unconstrained`, `file.py:Class`; Q-learner: also `none`."""
    mixer_width: Count = 64
    """Width of the built-in hypernetworks and of their mixing layer."""
    noise: NonNegative = 0.1
    """Standard deviation of the Gaussian exploration on moves, which span [-1, 1]."""
    epsilon: Proportion = 0.0
    """Chance that an agent takes a uniformly random action (ε-greedy)."""
    explore_half_life: Steps = 0
    """Steps in which `noise` and `epsilon` decay half way to their floor. 0: constant."""
    explore_floor: Proportion = 0.1
    """The share of `noise` and `epsilon` that never decays."""
    random_steps: Steps = 0
    """Steps of uniformly random actions at the start."""

    @model_validator(mode="after")
    def _memory_needs_one_step(self) -> OffPolicySettings:
        if self.effective_memory_size and self.n_step > 1:
            raise ValueError(f"learner.n_step = {self.n_step}: with memory it must be 1.")
        return self

    @property
    def sample_length(self) -> int:
        return max(super().sample_length, self.n_step)

    @property
    def fixed_noise(self) -> bool:
        """Whether `noise` sets the exploration, which some actors learn instead."""
        return True

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        hypernetwork = self.mixer in ("monotonic", "unconstrained")
        moves = first_agent(spec, discrete=False)
        decays = self.epsilon or (self.fixed_noise and moves)
        return {
            **super().unused(spec),
            **unused_unless(hypernetwork, "a hypernetwork as the mixer", "mixer_width"),
            **unused_unless(moves, "continuous actions", "noise"),
            **unused_unless(self.explore_half_life, "learner.explore_half_life", "explore_floor"),
            **unused_unless(
                decays, "fixed noise or learner.epsilon", "explore_half_life explore_floor"
            ),
        }


class TDInputs(NamedTuple):
    """What a TD update needs of a batch, for each of the critic's heads."""

    reward: CriticValues
    discount: CriticValues  # zero where the head's agent, or its whole team, has terminated
    valid: Bool[Array, "heads ..."]  # false where that agent or team was absent


class OffPolicyLearner[SettingsType: OffPolicySettings](Learner[SettingsType]):
    Settings = OffPolicySettings

    def exploration_decay(self, steps: Array) -> Array | float:
        """The share of `noise` and `epsilon` that is left (thesis §4.2.2)."""
        s = self.settings
        if not s.explore_half_life:
            return 1.0
        return s.explore_floor + (1 - s.explore_floor) * 0.5 ** (steps / s.explore_half_life)

    def epsilon_greedy(
        self, action: Action, distribution: ActionDistribution, steps: Array, key: PRNGKeyArray
    ) -> Action:
        """`action`, clipped; or a random legal one, at the start and with chance `epsilon`."""
        s, action = self.settings, jnp.clip(action, -1, 1)
        if not (s.random_steps or s.epsilon):
            return action
        random = steps < s.random_steps
        if s.epsilon:
            chance = s.epsilon * self.exploration_decay(steps)
            random |= jax.random.bernoulli(jax.random.fold_in(key, 1), chance, action.shape[:-1])
        uniform = 2 * sample_flat(jax.random.uniform, key, action.shape) - 1
        legal = random_action(distribution.branches, uniform, distribution.mask, jnp)
        return jnp.where(random[..., None], legal, action)

    def sample[StateType: LearnerState](
        self, state: StateType, experience: Experience, key: PRNGKeyArray
    ) -> tuple[StateType, Batch]:
        """A normalised batch from replay, and the state whose statistics have seen it."""
        s = self.settings
        if s.effective_memory_size:
            starts = experience.random_starts(
                key, max(s.batch_size // s.sample_length, 1), s.sample_length
            )
            batch = experience.sequences(*starts, s.sample_length, s.gamma)
        else:
            starts = experience.random_starts(key, s.batch_size, s.sample_length)
            batch = experience.transitions(*starts, s.n_step, s.gamma)
        return self.normalise(state, batch)

    def td_inputs[StateType: LearnerState](
        self,
        state: StateType,
        batch: Batch,
        reward: CriticValues,
        aggregate: Callable[[Array, Array], CriticValues],
    ) -> tuple[StateType, TDInputs]:
        """`aggregate(per_agent, alive)` turns a number for each agent into one for each head."""
        discount = batch.discount * valid_heads(aggregate, batch.next_view.alive)
        valid = valid_heads(aggregate, batch.view.alive)
        state, reward, _ = self.normalise_rewards(state, reward, discount, valid)
        return state, TDInputs(reward, discount, valid)

    def update_targets[StateType: LearnerState](self, state: StateType) -> StateType:
        """Move the target networks, if this is an update after which they are due."""
        s, updates = self.settings, state.updates + 1
        tau = s.tau if s.target_every == 1 else s.tau * (updates % s.target_every == 0)
        policy, critic = state.policy.polyak_update(tau), state.critic.polyak_update(tau)
        return state.replace(policy=policy, critic=critic)
