"""COMIX and its relatives: each agent maximises its own utility, and a mixer joins them."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from coterie.learners.base import LearnerState, encode, encoders_of
from coterie.learners.losses import masked_mean, td_loss, td_target
from coterie.learners.off_policy import OffPolicyLearner, Payoff
from coterie.learners.replay import Batch, Experience
from coterie.learners.settings import QSettings
from coterie.nets.critics import Mixing, team_mean
from coterie.nets.encoder import Features
from coterie.nets.heads import Action, Heads
from coterie.nets.utilities import Proposed, Quadratic, Searched, Tabulated, Utility
from coterie.spec import Group, View

PROPOSAL_SHARE = 0.25

Nets = tuple[Sequence[Utility], Mixing]


class QLearner(OffPolicyLearner[QSettings]):
    """`state.policy.net` holds the utilities, and `state.critic.net` the mixer, if any."""

    def brains(self, rng: np.random.Generator) -> tuple[Utility, ...]:
        return tuple(self.build_utility(group, rng) for group in self.spec.groups)

    def build_utility(self, group: Group, rng: np.random.Generator) -> Utility:
        s, plan = self.settings, self.blueprint(rng, values=True)
        match s.maximiser:
            case "cem":
                return Searched(group, plan, s.cem_iterations, s.cem_samples, s.cem_elites)
            case "amortised":
                proposer = self.blueprint(rng, values=False)
                return Proposed(group, plan, proposer, s.proposal_samples, s.proposal_spread)
            case "naf":
                return Quadratic(group, plan)
            case "enumerate":
                return Tabulated(group, plan)

    def init(self, rng: np.random.Generator) -> LearnerState:
        s, utilities, plan = self.settings, self.brains(rng), self.blueprint(rng, values=True)
        heads = 1 if s.team_reward else len(self.spec.agents)
        mixing = Mixing(plan, encoders_of(utilities), s.mixer, s.mixer_width)
        nets = utilities, self.with_popart(mixing, heads)
        policy, critic = (self.optimiser.start(net, target=True) for net in nets)
        return self.fresh(policy, critic, heads, ["critic_loss"])

    def explore(
        self, brain: Utility, features: Features, mask: Any, steps: Array, key: PRNGKeyArray
    ) -> Action:
        keys = jax.random.split(key, 3)
        action = brain.best(features, mask, keys[0])
        if isinstance(brain, Tabulated):
            return self.or_random(action, Heads(brain.branches, action, mask), steps, keys[1])
        heads = Heads.of_moves(action)
        action += heads.noise(keys[2], self.settings.noise * self.decay(steps))
        return self.or_random(action, heads, steps, keys[1])

    def update(
        self, state: LearnerState, experience: Experience, steps: Array, key: PRNGKeyArray
    ) -> LearnerState:
        s, (sample_key, search_key) = self.settings, jax.random.split(key)
        state, batch = self.sample(state, experience, sample_key)
        pool = team_mean if s.team_reward else lambda values, alive: values
        state, payoff = self.payoff(state, batch, pool(batch.reward, batch.view.alive), pool)
        target = td_target(
            payoff.reward, payoff.discount, self.next_value(state, batch, search_key)
        )

        nets = (state.policy.net, state.critic.net)
        (utilities, mixing), loss = jax.grad(q_loss, has_aux=True)(nets, batch, target, payoff)
        rates = jax.tree.map_with_path(self.rate, utilities)
        state = state._replace(
            policy=self.optimiser.step(state.policy, utilities, rates, steps),
            critic=self.optimiser.step(state.critic, mixing, s.critic_lr, steps),
            losses={"critic_loss": loss},
        )
        return self.advance(state)

    def next_value(self, state: LearnerState, batch: Batch, key: PRNGKeyArray) -> Array:
        """Mix′(max Q′₁, …, max Q′ₙ, s′): the joint maximum, if the mixer is monotonic."""
        targets, view = state.policy.target, batch.next_view
        choosers = state.policy.net if self.settings.double_q else targets
        _, features = encode(encoders_of(choosers), batch, acting=True)
        actions = [
            utility.best(own, observation.mask, key)
            for utility, own, observation in zip(choosers, features, view.observations, strict=True)
        ]
        _, features = encode(encoders_of(targets), batch, acting=True)
        return team_value((targets, state.critic.target), features, actions, view)

    def rate(self, path: tuple[Any, ...], _: Array) -> float:
        proposes = any(getattr(step, "name", None) == "proposal" for step in path)
        return self.settings.actor_lr if proposes else self.settings.critic_lr


def team_value(
    nets: Nets, features: Sequence[Features], actions: Sequence[Action], view: View
) -> Array:
    utilities, mixing = nets
    values = [utility.value(*x) for utility, *x in zip(utilities, features, actions, strict=True)]
    return mixing(jnp.concatenate(values), features, view)


def q_loss(nets: Nets, batch: Batch, target: Array, payoff: Payoff) -> tuple[Array, Array]:
    """What is minimised, and the TD error's part of it."""
    features, _ = encode(encoders_of(nets[0]), batch, acting=True)
    loss = td_loss(team_value(nets, features, batch.actions, batch.view), target, payoff.counts)
    # A proposal has only to keep up with its utility, for which part of the batch is enough.
    few = slice(math.ceil(batch.done.shape[-1] * PROPOSAL_SHARE))
    search = [u.search_loss(x[..., few, :]) for u, x in zip(nets[0], features, strict=True)]
    return loss + masked_mean(jnp.concatenate(search), batch.view.alive[..., few]), loss
