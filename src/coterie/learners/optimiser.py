"""Networks in training: their weights, Adam's state and their slowly moving targets."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from coterie.learners.settings import LearnerSettings


class Trained(NamedTuple):
    net: Any
    target: Any  # None where there is no use for one
    moments: Any  # Adam's

    def follow(self, tau: Any) -> "Trained":
        """θ′ ← τ θ + (1 − τ) θ′ (thesis eq. 4.6)."""
        if self.target is None:
            return self
        return self._replace(target=optax.incremental_update(self.net, self.target, tau))


class Optimiser:
    def __init__(self, settings: LearnerSettings) -> None:
        self.settings = settings
        self.adam = optax.scale_by_adam(eps=settings.adam_eps)

    def start(self, net: Any, *, target: bool) -> Trained:
        # Made with NumPy, since each eager JAX operation would be compiled. All start at zero.
        shapes = jax.eval_shape(self.adam.init, net)
        moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return Trained(net, jax.tree.map(np.array, net) if target else None, moments)

    def step(self, trained: Trained, gradient: Any, rate: Any, steps: Array) -> Trained:
        """One step of Adam. `rate` is a number, or a prefix of the net's tree of numbers."""
        settings, net = self.settings, trained.net
        if settings.weight_decay:
            gradient = jax.tree.map_with_path(self._decay, gradient, net)
        if settings.grad_clip:
            shrink = settings.grad_clip / jnp.maximum(optax.tree.norm(gradient), settings.grad_clip)
            gradient = optax.tree.scale(shrink, gradient)
        direction, moments = self.adam.update(gradient, trained.moments)
        pace = 1.0
        if settings.lr_decay_steps:
            pace = optax.linear_schedule(1.0, 0.1, settings.lr_decay_steps)(steps)
        change = jax.tree.map(lambda r, part: optax.tree.scale(-r * pace, part), rate, direction)
        return Trained(optax.apply_updates(net, change), trained.target, moments)

    def _decay(self, path: tuple[Any, ...], gradient: Array, value: Array) -> Array:
        is_weight = bool(path) and getattr(path[-1], "name", None) == "weight"
        return gradient + self.settings.weight_decay * value if is_weight else gradient
