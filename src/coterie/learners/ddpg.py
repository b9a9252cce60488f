"""DDPG (Lillicrap et al. 2016) and its family: MADDPG, TD3 and FacMADDPG differ in critics."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from coterie._internal.compilation import sample_flat
from coterie.learners.actor_critic import ActorCritic, ActorCriticSettings
from coterie.learners.base import Loss
from coterie.learners.features import BatchFeatures
from coterie.learners.off_policy import TDInputs
from coterie.learners.replay import Batch
from coterie.learners.settings import NonNegative, first_agent, unused_unless
from coterie.learners.state import LearnerState
from coterie.losses import td_target
from coterie.nets.actor import Actor
from coterie.nets.distributions import Action, ActionDistribution, ActionMask
from coterie.nets.encoders.extractor import Features
from coterie.nets.normalisation import CriticValues
from coterie.spec import EnvSpec


class DDPGSettings(ActorCriticSettings):
    exploration: Literal["fixed", "learned"] = "fixed"
    """Noise of a set standard deviation, or of a learned one. With `entropy`, SAC is used."""
    target_noise: NonNegative = 0.0
    """Standard deviation of the noise on next moves (target policy smoothing), cut at ±2.5σ."""

    @property
    def fixed_noise(self) -> bool:
        return self.exploration == "fixed"

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        moves = first_agent(spec, discrete=False)
        return super().unused(spec) | unused_unless(moves, "continuous actions", "target_noise")

    def incompatibility(self, spec: EnvSpec) -> str | None:
        if self.exploration == "learned" and not 0.01 <= self.noise <= 2:
            return f"starts its learned deviation at learner.noise = {self.noise}, not in [0.01, 2]"
        return super().incompatibility(spec)


class DDPG(ActorCritic[DDPGSettings]):
    Settings = DDPGSettings

    @property
    def initial_std(self) -> float:
        return 0.0 if self.settings.fixed_noise else self.settings.noise

    def explore(
        self, network: Actor, features: Features, mask: ActionMask, steps: Array, key: PRNGKeyArray
    ) -> Action:
        dist, keys = network(features, mask), jax.random.split(key, 3)
        noise = dist.noise(keys[1], self.settings.noise * self.exploration_decay(steps))
        return self.epsilon_greedy(dist.sample(keys[0], noise), dist, steps, keys[2])

    def target(
        self, state: LearnerState, batch: Batch, td: TDInputs, key: PRNGKeyArray
    ) -> CriticValues:
        """y = r + γ Q′(s′, μ′(o′))."""
        dists = enumerate(self.next_distributions(state, batch))
        actions = [self._smoothed(dist, jax.random.fold_in(key, g)) for g, dist in dists]
        return td_target(td.reward, td.discount, self.next_q(state, batch, actions))

    def actor_loss(
        self, state: LearnerState, features: BatchFeatures, batch: Batch, key: PRNGKeyArray
    ) -> Loss:
        """−Q(s, μ(o))."""
        dists = self.actor_distributions(state, features, batch)
        actions = [
            _reparameterised_action(p, jax.random.fold_in(key, g)) for g, p in enumerate(dists)
        ]
        return self.regularised_dpg_loss(state, batch, dists, actions)

    def _smoothed(self, dist: ActionDistribution, key: PRNGKeyArray) -> Action:
        """The greedy action, with TD3's clipped noise on its moves (Fujimoto et al. 2018)."""
        action, std = dist.mode(), self.settings.target_noise
        if not std:
            return action
        noise = std * jnp.clip(sample_flat(jax.random.normal, key, action.shape), -2.5, 2.5)
        return jnp.clip(action + noise * dist.continuous, -1, 1)


def _reparameterised_action(dist: ActionDistribution, key: PRNGKeyArray) -> Action:
    """An action for the critic. Moves have noise only if it is learned, clipped as in replay."""
    choice_key, noise_key = jax.random.split(key)
    if dist.log_std is None:
        return dist.sample(choice_key)
    action = dist.sample(choice_key, dist.noise(noise_key))
    return jnp.where(dist.continuous, jnp.clip(action, -1, 1), action)
