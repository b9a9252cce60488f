"""Soft actor-critic (Haarnoja et al. 2018), with a learned temperature for each action branch."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from coterie.learners.actor_critic import ActorCritic, ActorCriticSettings
from coterie.learners.base import Loss
from coterie.learners.features import BatchFeatures, distributions, over_channel
from coterie.learners.off_policy import TDInputs
from coterie.learners.optimisers import TrainState
from coterie.learners.replay import Batch
from coterie.learners.settings import Positive, Proportion, first_agent, unused_unless
from coterie.learners.state import LearnerState
from coterie.losses import entropy_bonus, masked_mean, n_step_reward, td_target, temperature_loss
from coterie.nets.actor import Actor
from coterie.nets.distributions import Action, ActionDistribution, ActionMask, AgentValues
from coterie.nets.encoders.extractor import Features, extract_step
from coterie.nets.normalisation import CriticValues, filled
from coterie.spec import Branch, EnvSpec

LOG_TEMPERATURE_RANGE = (-20, 2)  # a target entropy may be out of reach
INTERMEDIATE_KEY = 2**16  # keeps the keys for the steps on the way apart from the groups'

Entropies = Sequence[Float[Array, "branches agents ..."]]  # one for each group


class SACSettings(ActorCriticSettings):
    exploration: Literal["entropy"] = "entropy"
    """Exploration comes from the entropy bonus."""
    temperature: Positive = 0.01
    """Where the entropy's weight α starts."""
    move_entropy: float = -1.0
    """Target entropy of each continuous channel, in nats."""
    choice_entropy: Proportion = 0.2
    """Target entropy of each choice, as a share of its maximum."""

    @property
    def fixed_noise(self) -> bool:
        return False

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        return {
            **super().unused(spec),
            "noise": "an algorithm that adds noise to its moves",
            **unused_unless(
                first_agent(spec, discrete=False), "continuous actions", "move_entropy"
            ),
            **unused_unless(first_agent(spec, discrete=True), "discrete actions", "choice_entropy"),
        }

    def target_entropy(self, branch: Branch) -> float:
        if branch.discrete:
            return self.choice_entropy * branch.count * math.log(branch.size)
        return self.move_entropy * branch.size


class SACState(LearnerState):
    log_temperature: TrainState[list[Float[Array, " branches"]]]  # one for each group


class SAC(ActorCritic[SACSettings]):
    Settings = SACSettings
    metrics = (*ActorCritic.metrics, "entropy")
    initial_std = 0.5
    squashed = stochastic = True

    def init(self, rng: np.random.Generator) -> SACState:
        start = math.log(self.settings.temperature)
        logs = [filled((len(group.branches),), start) for group in self.spec.groups]
        return SACState(**vars(super().init(rng)), log_temperature=self.optimiser.init(logs))

    def explore(
        self, network: Actor, features: Features, mask: ActionMask, steps: Array, key: PRNGKeyArray
    ) -> Action:
        dist, keys = network(features, mask), jax.random.split(key, 3)
        return self.epsilon_greedy(dist.squashed_sample(keys[0])[0], dist, steps, keys[2])

    def target(
        self, state: SACState, batch: Batch, td: TDInputs, key: PRNGKeyArray
    ) -> CriticValues:
        """y = r + γ (Q′(s′, a′) + α H(π(·|o′))), where an n-step r includes the α H on the way."""
        aggregate, reward = state.critic.params[0].callable_critic.aggregate, td.reward
        if batch.intermediate_views:
            bonus = self._intermediate_bonus(
                state, batch, jax.random.fold_in(key, INTERMEDIATE_KEY)
            )
            reward += aggregate(bonus, batch.view.alive)
        actions, entropies = _sample(self.next_distributions(state, batch), key)
        bonus = aggregate(_bonus(state, entropies), batch.next_view.alive)
        return td_target(reward, td.discount, self.next_q(state, batch, actions) + bonus)

    def actor_loss(
        self, state: SACState, features: BatchFeatures, batch: Batch, key: PRNGKeyArray
    ) -> Loss:
        """−Q(s, a) − α H for the actors, plus the temperatures' own loss."""
        alive = self.policy_view(batch).alive
        dists = self.actor_distributions(state, features, batch)
        actions, entropies = _sample(dists, key)
        loss, metrics = self.regularised_dpg_loss(state, batch, dists, actions)
        loss -= masked_mean(_bonus(state, entropies), alive)
        for g, (group, agents) in enumerate(zip(self.spec.groups, self.spec.slices, strict=True)):
            entropy = jax.vmap(masked_mean, (0, None))(entropies[g], alive[agents])
            target = jnp.array([*map(self.settings.target_entropy, group.branches)])
            loss += temperature_loss(state.log_temperature.params[g], entropy, target)
        return loss, metrics | {
            "entropy": masked_mean(jnp.concatenate([h.sum(0) for h in entropies]), alive)
        }

    def train_actors(  # type: ignore[override]
        self, state: SACState, batch: Batch, steps: Array, key: PRNGKeyArray
    ) -> SACState:
        loss, rate = partial(self.actor_loss, batch=batch, key=key), self.settings.actor_lr
        state = self.train_policy(state, batch, loss, steps, policy=rate, log_temperature=rate)
        bounded = [jnp.clip(log, *LOG_TEMPERATURE_RANGE) for log in state.log_temperature.params]
        return state.replace(log_temperature=state.log_temperature._replace(params=bounded))

    def _intermediate_bonus(self, state: SACState, batch: Batch, key: PRNGKeyArray) -> AgentValues:
        """Σₖ γᵏ α H over the steps between a sample's two views."""
        actors, views = self.target_actors(state), batch.intermediate_views
        assert views and batch.intermediate_discounts is not None
        extractors, memory = [actor.extractor for actor in actors], [None] * len(actors)
        features = extract_step(
            extractors, views.observations, memory, over_channel(views)
        ).features
        _, entropies = _sample(distributions(actors, features, views), key)
        by_step = _bonus(state, entropies).swapaxes(0, 1)
        return n_step_reward(by_step, batch.intermediate_discounts[:, None])


def _sample(
    dists: Sequence[ActionDistribution], key: PRNGKeyArray
) -> tuple[Sequence[Action], Entropies]:
    keys = [jax.random.split(jax.random.fold_in(key, g))[0] for g in range(len(dists))]
    actions, entropies = zip(
        *map(ActionDistribution.squashed_sample, dists, keys, strict=True), strict=True
    )
    return actions, entropies


def _bonus(state: SACState, entropies: Entropies) -> AgentValues:
    return jnp.concatenate(
        [*map(entropy_bonus, state.log_temperature.params, entropies, strict=True)]
    )
