"""MAPPO and IPPO (Yu et al. 2022). One update is several epochs over the latest rollout."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from coterie import losses
from coterie.learners.base import Learner, Loss
from coterie.learners.features import BatchFeatures, critic_inputs, distributions, policy_features
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import (
    Count,
    LearnerSettings,
    NonNegative,
    Positive,
    Proportion,
    first_agent,
    unused_unless,
)
from coterie.learners.state import LearnerState, Metrics, Normalisers
from coterie.nets.actor import Actor
from coterie.nets.communicator import Sent
from coterie.nets.critics.base import Critic, CriticInputs, CriticNetwork, valid_heads
from coterie.nets.critics.local import CentralValueCritic, IndependentCritic
from coterie.nets.critics.registry import VALUE_CRITICS
from coterie.nets.distributions import Action, ActionDistribution, ActionMask, AgentValues
from coterie.nets.encoders.extractor import Features
from coterie.spec import EnvSpec


class PPOSettings(LearnerSettings):
    central: bool = True
    """Values see the global state as well as the agent's own observation (MAPPO, not IPPO)."""
    critic: Annotated[str, VALUE_CRITICS.validator()] | None = None
    """A state-value critic of your own, as `file.py:Class`. Unset: as `central` says."""
    epochs: Count = 4
    """Passes over each rollout, whose length is `run.steps_per_update`."""
    gae_lambda: Proportion = 0.95
    """How far advantages look ahead (GAE's λ)."""
    clip: Positive = 0.2
    """How far a probability ratio may move from 1."""
    entropy_bonus: NonNegative = 0.01
    """Weight of the entropy of choices."""
    move_entropy_bonus: NonNegative = 0.0
    """Weight of the entropy of moves."""
    entropy_decay_steps: Count | None = None
    """Steps over which both weights fall linearly to a tenth. Unset: constant."""
    noise: Annotated[float, Field(ge=0.01, le=2)] = 0.5
    """Where the learned standard deviation of moves starts."""

    def unused(self, spec: EnvSpec) -> dict[str, str]:
        moves, choices = (first_agent(spec, discrete=discrete) for discrete in (False, True))
        return {
            **super().unused(spec),
            **unused_unless(not self.critic, "the built-in critic", "central"),
            **unused_unless(moves, "continuous actions", "noise move_entropy_bonus"),
            **unused_unless(choices, "discrete actions", "entropy_bonus"),
        }

    def incompatibility(self, spec: EnvSpec) -> str | None:
        return VALUE_CRITICS.resolve(self.critic).incompatibility(spec) if self.critic else None


class PPOTargets(NamedTuple):
    """Computed once from a rollout, before its epochs."""

    log_prob: Float[Array, "agents time batch"]  # of each action when it was taken
    advantage: Float[Array, "agents time batch"]  # standardised
    value: Float[Array, "heads time batch"]  # the λ-return


class PPO(Learner[PPOSettings]):
    kind = "on-policy"
    Settings = PPOSettings
    metrics = ("critic_loss", "actor_loss", "entropy", "saturation")

    @cached_property
    def critic_class(self) -> type[Critic]:
        s = self.settings
        built_in = CentralValueCritic if s.central else IndependentCritic
        return VALUE_CRITICS.resolve(s.critic) if s.critic else built_in

    def policy_networks(self, rng: np.random.Generator) -> tuple[Actor, ...]:
        config = self.network_config(rng)
        return tuple(Actor(g, config, initial_std=self.settings.noise) for g in self.spec.groups)

    def init(self, rng: np.random.Generator) -> LearnerState:
        actors, config = self.policy_networks(rng), self.network_config(rng, for_critic=True)
        critic = CriticNetwork(
            self.critic_class,
            config,
            reads_actions=False,
            normalise_values=self.settings.normalise_values,
        )
        trained = self.optimiser.init(actors), self.optimiser.init(critic)
        return self.initial_state(*trained, critic.head_count, rng)

    def explore(
        self, network: Actor, features: Features, mask: ActionMask, steps: Array, key: PRNGKeyArray
    ) -> Action:
        dist, (choice_key, noise_key) = network(features, mask), jax.random.split(key)
        return dist.sample(choice_key, dist.noise(noise_key))

    def update(
        self, state: LearnerState, experience: Experience, steps: Array, key: PRNGKeyArray
    ) -> LearnerState:
        state, targets, normalisers = self.targets(state, experience)
        state = self.train_epochs(state, experience, targets, steps, key)
        # The normalisers move only now, so that the epochs start from the policy that acted.
        return state.replace(normalisers=normalisers)

    def targets(
        self, state: LearnerState, experience: Experience
    ) -> tuple[LearnerState, PPOTargets, Normalisers]:
        """Also gives the normalisers after they have seen the rollout."""
        network, critic = state.critic.params, state.critic.params.callable_critic

        def read(batch: Batch) -> tuple[Array, ...]:
            values = [network(_value_inputs(network, batch, at_next)) for at_next in (False, True)]
            reward = critic.rewards(batch.reward, batch.parts, batch.view.alive)
            discount = batch.discount * valid_heads(critic.aggregate, batch.next_view.alive)
            done = jnp.broadcast_to(batch.done, discount.shape)
            return self.log_prob(state, batch), batch.view.alive, *values, reward, discount, done

        rollout, normalisers = self.map_rollout(state, experience, read)
        log_prob, alive, value, next_value, reward, discount, done = rollout
        valid = valid_heads(critic.aggregate, alive)
        state, reward, rescale = self.normalise_rewards(state, reward, discount, valid)
        if rescale:
            value, next_value = rescale(value), rescale(next_value)
        td_errors = (reward + discount * next_value - value) * valid
        gae = partial(losses.generalised_advantages, gae_lambda=self.settings.gae_lambda)
        advantage = jax.vmap(gae)(td_errors, discount, done)
        standard = jax.vmap(losses.standardise_advantages)(advantage, valid)
        targets = PPOTargets(log_prob, jnp.broadcast_to(standard, alive.shape), value + advantage)
        return state, targets, normalisers._replace(values=state.normalisers.values)

    def train_epochs(
        self,
        state: LearnerState,
        experience: Experience,
        targets: PPOTargets,
        steps: Array,
        key: PRNGKeyArray,
    ) -> LearnerState:
        """`train_minibatch` on each minibatch of each epoch. The metrics are their means."""
        s, copies = self.settings, experience.buffer.copies

        def train(state: LearnerState, ids: Array) -> tuple[LearnerState, Metrics]:
            start, copy = ids // copies * s.sample_length, ids % copies
            batch = state.normalisers.normalise_inputs(
                self._read_sequences(experience, start, copy)
            )
            times = start + np.arange(s.sample_length)[:, None]
            picked = PPOTargets(*(x[:, times, copy] for x in targets))
            state = self.train_minibatch(state, batch, picked, steps).update_batch_statistics(batch)
            return state, state.metrics

        count = experience.buffer.rows // s.sample_length * copies
        size = int(np.clip(s.batch_size // s.sample_length, 1, count))
        keys = jax.random.split(key, s.epochs)
        orders = jax.vmap(lambda key: jax.random.permutation(key, count))(keys)
        minibatches = orders[:, : count // size * size].reshape(-1, size)
        state, metrics = jax.lax.scan(train, state, minibatches)
        return state.replace(metrics=jax.tree.map(jnp.mean, metrics))

    def train_minibatch(
        self, state: LearnerState, batch: Batch, targets: PPOTargets, steps: Array
    ) -> LearnerState:
        s, loss = self.settings, partial(self.loss, batch=batch, targets=targets, steps=steps)
        return self.train_policy(state, batch, loss, steps, policy=s.actor_lr, critic=s.critic_lr)

    def loss(
        self,
        state: LearnerState,
        features: BatchFeatures,
        batch: Batch,
        targets: PPOTargets,
        steps: Array | int = 0,
    ) -> Loss:
        """The clipped surrogate, plus the value loss, less the entropy bonus."""
        s, critic, alive = self.settings, state.critic.params, batch.view.alive
        dists = distributions(state.policy.params, features.now, batch.view)
        log_ratio = _log_prob(dists, batch) - targets.log_prob
        surrogate = losses.clipped_surrogate_loss(log_ratio, targets.advantage, s.clip)
        actor_loss = losses.masked_mean(surrogate, alive)
        valid = valid_heads(critic.callable_critic.aggregate, alive)
        critic_loss = critic.loss(_value_inputs(critic, batch), targets.value, valid)
        bonus = losses.masked_mean(_entropy(dists, s.entropy_bonus, s.move_entropy_bonus), alive)
        bonus *= optax.linear_schedule(1.0, 0.1, s.entropy_decay_steps or 0)(steps)
        if features.sent and self.spec.channel and self.spec.channel.cost:
            bonus += _worth_of_speaking(features.sent, batch, targets.advantage)
        return actor_loss + critic_loss - bonus, {
            "actor_loss": actor_loss,
            "critic_loss": critic_loss,
            "entropy": losses.masked_mean(_entropy(dists, 1, 1), alive),
            "saturation": jnp.stack([dist.saturation() for dist in dists]).mean(),
        }

    def log_prob(self, state: LearnerState, batch: Batch) -> AgentValues:
        """Of the batch's actions, under the state's actors."""
        features = policy_features(state.policy.params, batch).now
        return _log_prob(distributions(state.policy.params, features, batch.view), batch)

    def map_rollout[Tree](
        self, state: LearnerState, experience: Experience, function: Callable[[Batch], Tree]
    ) -> tuple[Tree, Normalisers]:
        """`function` of the whole rollout, as arrays shaped (agents, time, copies).

        It goes a sequence at a time, to bound memory. Also gives the normalisers after the rollout.
        """
        copies = jnp.arange(experience.buffer.copies)

        def step(normalisers: Normalisers, start: Array) -> tuple[Normalisers, Tree]:
            raw = self._read_sequences(experience, jnp.full_like(copies, start), copies)
            result = function(state.normalisers.normalise_inputs(raw))
            return normalisers.update_inputs(self.spec, raw.view), result

        starts = jnp.arange(0, experience.buffer.rows, self.settings.sample_length)
        normalisers, results = jax.lax.scan(step, state.normalisers, starts)
        return jax.tree.map(_join_sequences, results), normalisers

    def _read_sequences(
        self, experience: Experience, start: Int[Array, " batch"], copy: Array
    ) -> Batch:
        # A rollout fills the buffer exactly, so its first step is always in row 0.
        return experience.sequences(start, copy, self.settings.sample_length, self.settings.gamma)


def _value_inputs(critic: CriticNetwork, batch: Batch, at_next: bool = False) -> CriticInputs:
    return critic_inputs(critic, batch, [a[..., :0] for a in batch.actions], at_next=at_next)


def _worth_of_speaking(sent: Sent, batch: Batch, advantage: AgentValues) -> Array:
    """A sure listener passes no gradient, so speaking is credited with the team's advantage."""
    alive, (spoke, chance) = batch.view.alive, sent.explored(batch.view.interference)
    worth = losses.bernoulli_effect((advantage * alive).sum(0), spoke[..., 0], chance[..., 0])
    return losses.masked_mean(worth * sent.speaks[..., 0], alive)


def _log_prob(dists: Sequence[ActionDistribution], batch: Batch) -> AgentValues:
    return jnp.concatenate([*map(ActionDistribution.log_prob, dists, batch.actions, strict=True)])


def _entropy(dists: Sequence[ActionDistribution], of_choices: float, of_moves: float) -> Array:
    """Each agent's entropy, with these weights on its two kinds of branch."""

    def weighted(dist: ActionDistribution) -> Array:
        weights = [of_choices if branch.discrete else of_moves for branch in dist.branches]
        return jnp.stack([w * h for w, h in zip(weights, dist.entropies(), strict=True)]).sum(0)

    return jnp.concatenate([weighted(dist) for dist in dists])


def _join_sequences(x: Float[Array, "sequences agents steps copies"]) -> Array:
    """As (agents, time, copies)."""
    return jnp.swapaxes(x, 0, 1).reshape(x.shape[1], -1, x.shape[-1])
