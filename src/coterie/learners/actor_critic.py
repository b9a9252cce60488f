"""DDPG and its descendants: critics learn Q from replay, and actors climb them."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from coterie._internal.compilation import drawn
from coterie.learners.base import (
    LearnerState,
    Losses,
    encode,
    encoders_of,
    per_agent_mean,
)
from coterie.learners.losses import masked_mean, pessimistic, td_loss, td_target
from coterie.learners.off_policy import OffPolicyLearner, Payoff, present
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import ActorCriticSettings
from coterie.nets.actor import Actor, decide
from coterie.nets.blueprint import Blueprint
from coterie.nets.critics import Critic, FactoredCritic, JointCritic, OwnCritic, PartCritic
from coterie.nets.encoder import Features
from coterie.nets.heads import Action, Heads
from coterie.spec import Branch

Entropies = list[list[Array]]  # per group and branch: (agents, ...)


class ActorCritic(OffPolicyLearner[ActorCriticSettings]):
    """`state.critic.net` is a tuple of twin critics, which may be just one."""

    def brains(self, rng: np.random.Generator) -> tuple[Actor, ...]:
        s, plan = self.settings, self.blueprint(rng, values=False)
        first_std = {"fixed": 0.0, "learned": s.noise, "entropy": 0.5}[s.exploration]
        return tuple(
            Actor(group, plan, per_branch=s.critic == "branch", first_std=first_std)
            for group in self.spec.groups
        )

    def build_critic(self, plan: Blueprint) -> Critic:
        match self.settings.critic:
            case "own":
                return OwnCritic(plan)
            case "part":
                return PartCritic(plan)
            case "factored":
                return FactoredCritic(plan, self.settings.mixer, self.settings.mixer_width)
            case per:
                return JointCritic(plan, per)

    def init(self, rng: np.random.Generator) -> LearnerState:
        s, start = self.settings, self.optimiser.start
        actors = start(self.brains(rng), target=s.target_actor)
        twins = tuple(self.build_critic(self.blueprint(rng, values=True)) for _ in range(s.twins))
        everyone = np.ones(len(self.spec.agents), bool)
        heads = len(jax.eval_shape(twins[0].pool, everyone, everyone))
        twins = tuple(self.with_popart(twin, heads) for twin in twins)
        losses = ["critic_loss", "actor_loss", "saturation"]
        losses += ["fact_loss"] * bool(s.fact_weight) + ["entropy"] * self.soft
        state = self.fresh(actors, start(twins, target=True), heads, losses)
        if not self.soft:
            return state
        first = math.log(s.temperature)
        logs = [np.full(len(group.branches), first, np.float32) for group in self.spec.groups]
        return state._replace(temperature=start(logs, target=False))

    @property
    def moment(self) -> int:
        return int(self.settings.actor_at == "next")

    @property
    def soft(self) -> bool:
        return self.settings.exploration == "entropy"

    def explore(
        self, brain: Actor, features: Features, mask: Any, steps: Array, key: PRNGKeyArray
    ) -> Action:
        heads, keys = brain(features, mask), jax.random.split(key, 3)
        if self.soft:
            action, _ = heads.squashed_sample(keys[0])
        else:
            noise = heads.noise(keys[1], self.settings.noise * self.decay(steps))
            action = heads.sample(keys[0], noise)
        return self.or_random(action, heads, steps, keys[2])

    def update(
        self, state: LearnerState, experience: Experience, steps: Array, key: PRNGKeyArray
    ) -> LearnerState:
        keys, every = jax.random.split(key, 3), self.settings.actor_every
        state, batch = self.sample(state, experience, keys[0])
        state = self.train_critics(state, batch, steps, keys[1])

        def with_actors(state: LearnerState) -> LearnerState:
            return self.train_actors(state, batch, steps, keys[2])

        if every == 1:
            return self.advance(with_actors(state))
        due = state.updates % every == 0
        return self.advance(jax.lax.cond(due, with_actors, lambda state: state, state))

    def train_critics(
        self, state: LearnerState, batch: Batch, steps: Array, key: PRNGKeyArray
    ) -> LearnerState:
        critic = state.critic.net[0]
        reward = critic.rewards(batch.reward, batch.parts, batch.view.alive)
        state, payoff = self.payoff(state, batch, reward, critic.pool)
        reward = payoff.reward
        if self.soft and batch.between:
            reward += critic.pool(self.bonus_between(state, batch, key), batch.view.alive)
        target = td_target(reward, payoff.discount, self.next_value(state, batch, key))
        loss, gradient = jax.value_and_grad(critic_loss)(state.critic.net, batch, target, payoff)
        return state._replace(
            critic=self.optimiser.step(state.critic, gradient, self.settings.critic_lr, steps),
            losses={**state.losses, "critic_loss": loss},
        )

    def next_value(self, state: LearnerState, batch: Batch, key: PRNGKeyArray) -> Array:
        """Q′(s′, μ′(o′)), plus the entropy's worth for SAC."""
        s, view = self.settings, batch.next_view
        actors = state.policy.target if s.target_actor else state.policy.net
        _, features = encode(encoders_of(actors), batch, acting=True)
        heads = decide(actors, features, view)
        if self.soft:
            actions, entropies = self.draw(heads, key)
        else:
            actions = [self.smoothed(h, jax.random.fold_in(key, g)) for g, h in enumerate(heads)]
        joint = self.living(actions, view.alive)
        twins = [
            q.value(encode(q.encoders, batch)[1], view, joint, None) for q in state.critic.target
        ]
        value = pessimistic(jnp.stack(twins), s.pessimism)
        if self.soft:
            value += state.critic.net[0].pool(self.bonus(state, entropies), view.alive)
        return value

    def bonus_between(self, state: LearnerState, batch: Batch, key: PRNGKeyArray) -> Array:
        """Σ γᵏ α H at the steps inside an n-step sample."""
        actors = state.policy.target if self.settings.target_actor else state.policy.net
        pairs = zip(actors, batch.between.observations, strict=True)
        features = [actor.encoder.step(seen, None)[0] for actor, seen in pairs]
        _, entropies = self.draw(
            decide(actors, features, batch.between), jax.random.fold_in(key, 2**16)
        )
        return (self.bonus(state, entropies) * batch.between_discount).sum(1)

    def smoothed(self, heads: Heads, key: PRNGKeyArray) -> Action:
        """The greedy action, with TD3's clipped noise on its moves."""
        action, deviation = heads.greedy(), self.settings.target_noise
        if not deviation:
            return action
        noise = deviation * jnp.clip(drawn(jax.random.normal, key, action.shape), -2.5, 2.5)
        return jnp.clip(action + noise * heads.moves, -1, 1)

    def train_actors(
        self, state: LearnerState, batch: Batch, steps: Array, key: PRNGKeyArray
    ) -> LearnerState:
        s, climb = self.settings, jax.grad(self.actor_loss, has_aux=True)
        gradient, (losses, entropies) = climb(state.policy.net, state, batch, key)
        state = state._replace(
            policy=self.optimiser.step(state.policy, gradient, s.actor_lr, steps),
            losses={**state.losses, **losses},
        )
        if state.temperature is None:
            return state
        # A branch's temperature falls while its entropy is above the aim, and rises below it.
        excess = [
            jnp.stack([now - self.aim(b) for now, b in zip(found, group.branches, strict=True)])
            for found, group in zip(entropies, self.spec.groups, strict=True)
        ]
        temperature = self.optimiser.step(state.temperature, excess, s.actor_lr, steps)
        bounded = [jnp.clip(log, -20, 2) for log in temperature.net]  # an aim may be out of reach
        return state._replace(temperature=temperature._replace(net=bounded))

    def actor_loss(
        self, actors: Sequence[Actor], state: LearnerState, batch: Batch, key: PRNGKeyArray
    ) -> tuple[Array, tuple[Losses, Entropies]]:
        """−Q(s, a₁, …, μᵢ(oᵢ), …, aₙ) (thesis eq. 4.5), plus the remedies for saturation."""
        s = self.settings
        view = (batch.view, batch.next_view)[self.moment]
        features = encode(encoders_of(actors), batch, acting=True)[self.moment]
        heads = decide(actors, features, view)
        actions, entropies = self.draw(heads, key)

        critic = state.critic.net[0]
        seen, joint = encode(critic.encoders, batch)[self.moment], self.living(actions, view.alive)
        others = batch.actions if s.others == "replay" else jax.lax.stop_gradient(joint)
        q = critic.value(seen, view, joint, others)
        losses = {"actor_loss": -masked_mean(q, present(critic.pool, view.alive))}

        weights = [np.where(h.moves, s.raw_penalty, s.logit_penalty) for h in heads]
        costs = per_agent_mean([h.raw**2 * w for w, h in zip(weights, heads, strict=True)])
        if s.action_penalty:
            costs += s.action_penalty * per_agent_mean([action**2 for action in actions])
        if s.fact_weight:
            visible = self.spec.visible_facts
            guesses = jnp.concatenate([group[..., :visible] for group in features])
            error = jnp.mean((guesses - view.facts[..., :visible]) ** 2, axis=-1)
            costs, losses["fact_loss"] = costs + s.fact_weight * error, error.mean()
        if self.soft:
            costs -= self.bonus(state, entropies)
            losses["entropy"] = jnp.concatenate([sum(group) for group in entropies]).mean()
            entropies = [
                [masked_mean(entropy, view.alive[agents]) for entropy in group]
                for group, agents in zip(entropies, self.spec.slices, strict=True)
            ]
        losses["saturation"] = jnp.mean(jnp.stack([h.saturation() for h in heads]))
        return losses["actor_loss"] + masked_mean(costs, view.alive), (losses, entropies)

    def draw(self, heads: Sequence[Heads], key: PRNGKeyArray) -> tuple[list[Action], Entropies]:
        """Differentiable actions, with noise only where the actors learn it."""
        actions, entropies = [], []
        for g, wishes in enumerate(heads):
            choice_key, noise_key = jax.random.split(jax.random.fold_in(key, g))
            if self.soft:
                action, entropy = wishes.squashed_sample(choice_key)
                entropies.append(entropy)
            elif wishes.log_std is None:
                action = wishes.sample(choice_key)
            else:
                action = wishes.sample(choice_key, wishes.noise(noise_key, None))
                action = jnp.where(wishes.moves, jnp.clip(action, -1, 1), action)
            actions.append(action)
        return actions, entropies

    def bonus(self, state: LearnerState, entropies: Entropies) -> Array:
        """Σ α H over each agent's branches."""
        assert state.temperature is not None
        weighted = [
            jnp.tensordot(jnp.exp(logs), jnp.stack(group), axes=1)
            for logs, group in zip(state.temperature.net, entropies, strict=True)
        ]
        return jnp.concatenate(weighted)

    def aim(self, branch: Branch) -> float:
        if branch.discrete:
            return self.settings.choice_entropy * branch.count * math.log(branch.size)
        return self.settings.move_entropy * branch.size


def critic_loss(twins: Sequence[Critic], batch: Batch, target: Array, payoff: Payoff) -> Array:
    values = [q.value(encode(q.encoders, batch)[0], batch.view, batch.actions, None) for q in twins]
    return jnp.stack([td_loss(value, target, payoff.counts) for value in values]).mean()
