"""An attention critic, after MAAC (Iqbal and Sha 2019), for DDPG's family, SAC or PPO.

    coterie train spread --algo maddpg --set learner.critic=examples/own_critic.py:Critic

Each agent's value reads its own features and action, and attends over every agent's. So, unlike
MADDPG's critic, it has no layer whose width grows with the team.
"""

import jax
import jax.numpy as jnp

import coterie
from coterie.nets.layers import MLP, Linear, rms_norm

HEADS, HEAD_SIZE = 4, 8


class Critic(coterie.Critic):
    """Qᵢ = f(eᵢ, Σⱼ αᵢⱼ vⱼ), where eᵢ embeds (oᵢ, aᵢ), and αᵢ is a softmax over the agents j."""

    embed: list[MLP]  # one for each group of like agents
    query_key_value: Linear
    output: MLP

    def __init__(self, sizes, config):
        width, attended = config.hidden[0], HEADS * HEAD_SIZE
        groups = zip(config.spec.groups, sizes.features, sizes.actions, strict=True)
        self.embed = [
            MLP((features + actions, width, width), config.rng, config.sharing(group))
            for group, features, actions in groups
        ]
        self.query_key_value = Linear(width, 3 * attended, config.rng)
        self.output = config.mlp(width + attended, 1)

    def __call__(self, inputs):
        # Arrays are shaped (agents, *batch, size).
        groups = zip(self.embed, inputs.features, inputs.actions, strict=True)
        embedded = [embed(jnp.concatenate([x, action], -1)) for embed, x, action in groups]
        own = rms_norm(jnp.concatenate(embedded))

        heads = self.query_key_value(own).reshape(*own.shape[:-1], HEADS, 3 * HEAD_SIZE)
        query, key, value = jnp.split(heads, 3, axis=-1)
        # Sums of products, since a CPU is slow at many tiny matrix products.
        scores = (query[:, None] * key).sum(-1) / HEAD_SIZE**0.5  # (i, j, *batch, heads)
        weights = jax.nn.softmax(jnp.where(inputs.alive[..., None], scores, -1e9), axis=1)
        attended = (weights[..., None] * value).sum(1).reshape(*own.shape[:-1], -1)

        return self.output(jnp.concatenate([own, attended], -1))[..., 0]
