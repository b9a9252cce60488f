"""Parts as users would write them, with `eqx.nn` layers, plain attributes and state."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import coterie
from coterie.learners.ppo import PPO


class StockTorso(coterie.Torso):
    mlp: eqx.nn.MLP
    repeats: int

    def __init__(self, inputs, config):
        self.mlp, self.repeats = eqx.nn.MLP(inputs, 16, 16, 1, jax.nn.gelu, key=config.key()), 2

    def __call__(self, x):
        return jax.lax.fori_loop(0, self.repeats, lambda _, h: h + jnp.sin(h), self.mlp(x))


class AttentionEncoder(coterie.Encoder):
    """Each number of the vector is a token."""

    embedding: jax.Array
    attention: eqx.nn.MultiheadAttention

    def __init__(self, group, config):
        self.embedding = config.rng.normal(size=(group.vector_size, 4))
        self.attention = eqx.nn.MultiheadAttention(2, 4, key=config.key())

    def __call__(self, observation):
        tokens = observation.vector[:, None] * self.embedding
        return (tokens + self.attention(tokens, tokens, tokens)).ravel()


class PoolingEncoder(coterie.ImageEncoder):
    """A convolution and pooling, centred by a running mean."""

    convolution: eqx.nn.Conv2d
    mean: jax.Array

    def __init__(self, shape, config):
        self.convolution = eqx.nn.Conv2d(shape[-1], 8, 3, stride=2, padding=1, key=config.key())
        self.mean = np.zeros(8)

    def __call__(self, image):
        return self.uncentred(image) - jax.lax.stop_gradient(self.mean)

    def uncentred(self, image):
        maps = self.convolution(image.transpose(2, 0, 1))
        return eqx.nn.MaxPool2d(2, 2)(maps).mean((1, 2))

    def update_statistics(self, batch):
        mean = 0.5 * self.mean + 0.5 * jax.vmap(self.uncentred)(batch).mean(0)
        return eqx.tree_at(lambda encoder: encoder.mean, self, mean)


class CategoricalCritic(coterie.Critic):
    """The team's return as a distribution over atoms, trained by cross-entropy."""

    team_reward = True
    atoms: ClassVar = np.linspace(-6, 6, 25, dtype=np.float32)
    net: eqx.Module

    def __init__(self, sizes, config):
        actions = sum(
            g.size * width for g, width in zip(config.spec.groups, sizes.actions, strict=True)
        )
        self.net = config.mlp(sizes.state + actions, len(self.atoms))

    def logits(self, inputs):
        actions = [action for group in inputs.actions for action in group]
        return self.net(jnp.concatenate([inputs.state, *actions], -1))[None]

    def __call__(self, inputs):
        return jax.nn.softmax(self.logits(inputs)) @ self.atoms

    def loss(self, inputs, target, mask):
        two_hot = jax.nn.relu(1 - 2 * abs(target.clip(-6, 6)[..., None] - self.atoms))
        return (optax.softmax_cross_entropy(self.logits(inputs), two_hot) * mask).mean()


class Adagrad(coterie.Optimiser):
    """Its state does not start at zero."""

    def transformation(self):
        return optax.adagrad(1.0, initial_accumulator_value=0.25)


class Counting(PPO):
    """A learner with a metric of its own."""

    metrics = (*PPO.metrics, "doubled")

    def loss(self, *arguments, **named):
        value, metrics = super().loss(*arguments, **named)
        return value, metrics | {"doubled": 2 * metrics["entropy"]}
