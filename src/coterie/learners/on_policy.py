"""MAPPO and IPPO. One update is several passes over the rollout that has just filled replay."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from coterie.learners.base import Learner, LearnerState, Losses, Scales, encode, encoders_of
from coterie.learners.losses import advantages, clipped_surrogate, masked_mean, td_loss
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import OnPolicySettings
from coterie.nets.actor import Actor, decide
from coterie.nets.critics import StateValue
from coterie.nets.encoder import Features
from coterie.nets.heads import Action, Heads
from coterie.nets.scaling import PopArt


class Lessons(NamedTuple):
    """What the rollout teaches, shaped (agents, time, copies)."""

    log_prob: Array  # of each action when it was taken
    advantage: Array
    target: Array  # for the value


class OnPolicy(Learner[OnPolicySettings]):
    def brains(self, rng: np.random.Generator) -> tuple[Actor, ...]:
        plan = self.blueprint(rng, values=False)
        return tuple(Actor(g, plan, first_std=self.settings.noise) for g in self.spec.groups)

    def init(self, rng: np.random.Generator) -> LearnerState:
        actors = self.brains(rng)
        value = StateValue(self.blueprint(rng, values=True), self.settings.central)
        nets = actors, self.with_popart(value, len(self.spec.agents))
        policy, critic = (self.optimiser.start(net, target=False) for net in nets)
        losses = ["critic_loss", "actor_loss", "entropy", "saturation"]
        return self.fresh(policy, critic, len(self.spec.agents), losses)

    def explore(
        self, brain: Actor, features: Features, mask: Any, steps: Array, key: PRNGKeyArray
    ) -> Action:
        heads, (choice_key, noise_key) = brain(features, mask), jax.random.split(key)
        return heads.sample(choice_key, heads.noise(noise_key, None))

    def update(
        self, state: LearnerState, experience: Experience, steps: Array, key: PRNGKeyArray
    ) -> LearnerState:
        s, (rows, copies) = self.settings, (experience.replay.rows, experience.replay.copies)
        state, lessons, scales = self.review(state, experience)

        def learn(state: LearnerState, windows: Array) -> tuple[LearnerState, Losses]:
            start, copy = windows // copies * s.window, windows % copies
            batch = self.scaled(state.scales, self.read(experience, start, copy))
            taught = Lessons(*(x[:, start + np.arange(s.window)[:, None], copy] for x in lessons))
            nets = (state.policy.net, state.critic.net)
            (actors, critic), losses = jax.grad(self.loss, has_aux=True)(nets, batch, taught)
            state = state._replace(
                policy=self.optimiser.step(state.policy, actors, s.actor_lr, steps),
                critic=self.optimiser.step(state.critic, critic, s.critic_lr, steps),
            )
            return self.calibrated(state, batch), losses

        count = rows // s.window * copies
        size = int(np.clip(s.batch_size // s.window, 1, count))
        orders = jax.vmap(lambda k: jax.random.permutation(k, count))(
            jax.random.split(key, s.epochs)
        )
        state, losses = jax.lax.scan(
            learn, state, orders[:, : count // size * size].reshape(-1, size)
        )
        # The inputs' scales move only now, so that the passes start from the policy that acted.
        losses = jax.tree.map(jnp.mean, losses)
        return state._replace(scales=scales, losses=losses, updates=state.updates + 1)

    def review(
        self, state: LearnerState, experience: Experience
    ) -> tuple[LearnerState, Lessons, Scales]:
        """Go through the rollout once, a window at a time, with the networks that played it."""
        s, critic = self.settings, state.critic.net

        def look(scales: Scales, start: Array) -> tuple[Scales, tuple[Array, ...]]:
            copies = jnp.arange(experience.replay.copies)
            raw = self.read(experience, jnp.full_like(copies, start), copies)
            batch = self.scaled(state.scales, raw)
            now, following = encode(critic.encoders, batch)
            values = critic(now, batch.view), critic(following, batch.next_view)
            log_prob = log_probs(self.wishes(state.policy.net, batch), batch)
            discount = batch.discount * batch.next_view.alive
            done = jnp.broadcast_to(batch.done, discount.shape)
            found = (log_prob, *values, batch.reward, discount, done, batch.view.alive)
            return self.absorb(scales, raw.view), found

        starts = jnp.arange(0, experience.replay.rows, s.window)
        scales, found = jax.lax.scan(look, state.scales, starts)
        log_prob, value, next_value, reward, discount, done, alive = (
            jnp.swapaxes(x, 0, 1).reshape(x.shape[1], -1, x.shape[-1]) for x in found
        )
        before = state.scales.values
        state, reward = self.critic_units(state, reward, discount, alive)
        if before and state.scales.values:
            ratio, offset = before.conversion(state.scales.values)
            convert = PopArt(ratio, offset * s.reward_scale)
            value, next_value = convert(value), convert(next_value)
        errors = (reward + discount * next_value - value) * alive
        gae = jax.vmap(partial(advantages, gae_lambda=s.gae_lambda))(errors, discount, done)
        centred = gae - jax.vmap(masked_mean)(gae, alive)[:, None, None]
        deviation = jnp.sqrt(jax.vmap(masked_mean)(centred**2, alive))[:, None, None]
        lessons = Lessons(log_prob, centred / (deviation + 1e-8), value + gae)
        return state, lessons, scales._replace(values=state.scales.values)

    def loss(
        self, nets: tuple[Sequence[Actor], StateValue], batch: Batch, taught: Lessons
    ) -> tuple[Array, Losses]:
        s, (actors, critic), alive = self.settings, nets, batch.view.alive
        heads = self.wishes(actors, batch)
        log_ratio = log_probs(heads, batch) - taught.log_prob
        value = critic(encode(critic.encoders, batch)[0], batch.view)

        def entropy(of_choices: float, of_moves: float) -> Array:
            weighted = [
                sum(
                    (of_choices if branch.discrete else of_moves) * found
                    for branch, found in zip(h.branches, h.entropies(), strict=True)
                )
                for h in heads
            ]
            return masked_mean(jnp.concatenate(weighted), alive)

        losses = {
            "actor_loss": masked_mean(
                clipped_surrogate(log_ratio, taught.advantage, s.clip), alive
            ),
            "critic_loss": td_loss(value, taught.target, alive),
            "entropy": entropy(1, 1),
            "saturation": jnp.mean(jnp.stack([h.saturation() for h in heads])),
        }
        bonus = entropy(s.entropy_bonus, s.move_entropy_bonus)
        return losses["actor_loss"] + losses["critic_loss"] - bonus, losses

    def read(self, experience: Experience, start: Array, copy: Array) -> Batch:
        # A rollout fills the ring exactly, so its first step is always in row 0.
        return experience.sequences(start, copy, self.settings.window, self.settings.gamma)

    def wishes(self, actors: Sequence[Actor], batch: Batch) -> list[Heads]:
        features, _ = encode(encoders_of(actors), batch, acting=True)
        return decide(actors, features, batch.view)


def log_probs(heads: Sequence[Heads], batch: Batch) -> Array:
    return jnp.concatenate([h.log_prob(a) for h, a in zip(heads, batch.actions, strict=True)])
