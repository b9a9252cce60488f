"""What the actor-critic learner and the Q-learner share: exploration, sampling and targets."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from coterie.learners.base import Learner, LearnerState
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import OffPolicySettings
from coterie.nets.heads import Action, Heads

Settings = TypeVar("Settings", bound=OffPolicySettings)


class Payoff(NamedTuple):
    """Each value head's side of Bellman's equation, shaped (heads, ...)."""

    reward: Array
    discount: Array  # zero where the head's agent, or its whole team, has terminated
    counts: Array  # false where it was absent


class OffPolicyLearner(Learner[Settings]):
    @property
    def moment(self) -> int:
        """Whether the policy is trained on each sample's `view` (0) or its `next_view` (1)."""
        return 0

    def decay(self, steps: Array) -> Any:
        """The share of `noise` and `epsilon` that is left (thesis §4.2.2)."""
        s = self.settings
        if not s.explore_half_life:
            return 1.0
        return s.explore_floor + (1 - s.explore_floor) * 0.5 ** (steps / s.explore_half_life)

    def or_random(self, action: Action, heads: Heads, steps: Array, key: PRNGKeyArray) -> Action:
        """`action` within its range; or any legal one, in the warm-up and with chance epsilon."""
        s, action = self.settings, jnp.clip(action, -1, 1)
        if not (s.random_steps or s.epsilon):
            return action
        random = steps < s.random_steps
        if s.epsilon:
            chance = s.epsilon * self.decay(steps)
            random |= jax.random.bernoulli(jax.random.fold_in(key, 1), chance, action.shape[:-1])
        return jnp.where(random[..., None], heads.uniform(key), action)

    def sample(
        self, state: LearnerState, experience: Experience, key: PRNGKeyArray
    ) -> tuple[LearnerState, Batch]:
        """A scaled batch, and the state whose statistics have seen it."""
        s = self.settings
        if s.memory == "gru":
            windows = experience.draw(key, max(s.batch_size // s.window, 1), s.window)
            batch = experience.sequences(*windows, s.window, s.gamma)
        else:
            batch = experience.steps(
                *experience.draw(key, s.batch_size, s.window), s.n_step, s.gamma
            )
        scales = self.absorb(state.scales, (batch.view, batch.next_view)[self.moment])
        batch = self.scaled(scales, batch)
        return self.calibrated(state._replace(scales=scales), batch), batch

    def payoff(
        self,
        state: LearnerState,
        batch: Batch,
        reward: Array,
        pool: Callable[[Array, Array], Array],
    ) -> tuple[LearnerState, Payoff]:
        """`pool` says what each head is due of a quantity that every agent has."""
        discount = batch.discount * present(pool, batch.next_view.alive)
        counts = present(pool, batch.view.alive)
        state, reward = self.critic_units(state, reward, discount, counts)
        return state, Payoff(reward, discount, counts)

    def advance(self, state: LearnerState) -> LearnerState:
        """Count the update, and move the targets if they are due."""
        s, updates = self.settings, state.updates + 1
        tau = s.tau if s.target_every == 1 else s.tau * (updates % s.target_every == 0)
        return state._replace(
            policy=state.policy.follow(tau), critic=state.critic.follow(tau), updates=updates
        )


def present(pool: Callable[[Array, Array], Array], alive: Array) -> Array:
    """Which heads have anyone alive."""
    return pool(alive.astype(jnp.float32), alive) > 0
