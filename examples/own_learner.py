"""HAPPO (Kuba et al. 2022): PPO in which the agents are updated one after another.

    coterie train spread --algo examples/own_learner.py:preset

MAPPO updates all agents at once, so changes that each help alone may clash. Here each agent's
advantage is weighted by the probability ratios of the agents that have already been updated.
"""

from functools import partial

import jax
import jax.numpy as jnp

import coterie
from coterie.learners.ppo import PPO, PPOSettings


class Settings(PPOSettings):
    random_order: bool = True
    """Draw a new order of the agents for each rollout, as the paper does."""

    def incompatibility(self, spec):
        if self.share:
            return "needs weights for each agent, but learner.share = true"
        return super().incompatibility(spec)


class HAPPO(PPO):
    Settings = Settings

    def train_epochs(self, state, experience, targets, steps, key):
        order_key, key = jax.random.split(key)
        order = jnp.arange(len(self.spec.agents))
        if self.settings.random_order:
            order = jax.random.permutation(order_key, order)
        train_all, critic = super().train_epochs, state.critic

        def update_agent(carry, agent):
            before, factor = carry
            # Like agents are one array, so all are trained, and only this one's change is kept.
            # The critic starts over each time, and so is in effect trained once.
            weighted = targets._replace(advantage=factor * targets.advantage)
            own_key = jax.random.fold_in(key, agent)
            after = train_all(before.replace(critic=critic), experience, weighted, steps, own_key)
            actors = self.keep_one(agent, after.policy.params, before.policy.params)
            after = after.replace(policy=after.policy._replace(params=actors))

            def log_prob(batch):
                return self.log_prob(after, batch), batch.view.alive

            (new, alive), _ = self.map_rollout(after, experience, log_prob)
            log_ratio = jnp.where(alive, new - targets.log_prob, 0)[agent]
            return (after, factor * jnp.exp(log_ratio)), None

        return jax.lax.scan(update_agent, (state, jnp.ones(targets.log_prob.shape[1:])), order)[0][
            0
        ]

    def keep_one(self, agent, new, old):
        """The new weights for one agent, and the old for the rest."""

        def choose(chosen, new, old):  # in a group of several, each array has a row for each agent
            return jnp.where(jnp.expand_dims(chosen, range(1, new.ndim)), new, old)

        chosen = jnp.arange(len(self.spec.agents)) == agent
        groups = zip(self.spec.slices, new, old, strict=True)
        return tuple(jax.tree.map(partial(choose, chosen[rows]), *pair) for rows, *pair in groups)


preset = coterie.Preset.named("mappo").vary("HAPPO", learner=HAPPO, share=False)
