"""An auxiliary prediction loss, after Shelhamer et al. (2017), for any algorithm.

    coterie train reference --set learner.extra_loss=examples/own_loss.py:Loss

From the torso's output and the action, a small network predicts how the agent's observation will
change, and its reward. So the torso gets a learning signal even while rewards are rare.
"""

import jax.numpy as jnp
import optax

import coterie
from coterie.nets.layers import MLP


class Loss(coterie.ExtraLoss):
    models: list[MLP]  # one for each group of like agents; only training needs them

    def __init__(self, networks, config):
        self.models = [
            config.mlp(
                network.hidden_size + group.action_size,
                group.vector_size + 1,
                config.sharing(group),
            )
            for network, group in zip(networks, config.spec.groups, strict=True)
        ]

    def __call__(self, networks, features, batch):
        # Arrays are shaped (agents, *batch, size). `batch.reward` has all groups on its first axis.
        losses, first = [], 0
        for g, (network, model) in enumerate(zip(networks, self.models, strict=True)):
            action = batch.actions[g]
            change = batch.next_view.observations[g].vector - batch.view.observations[g].vector
            reward = batch.reward[first : (first := first + len(action))]
            # A reward may be of any size, so its sign and order of magnitude are the target.
            target = jnp.concatenate([change, jnp.arcsinh(reward)[..., None]], -1)

            hidden = network.hidden(features.now[g], action)
            prediction = model(jnp.concatenate([hidden, action], -1))
            losses.append(optax.huber_loss(prediction, target).mean(-1))
        return jnp.concatenate(losses)
