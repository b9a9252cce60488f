"""Action heads: tanh for moves, Gumbel-softmax for choices (thesis §4.2.1 and §4.2.3)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from coterie._internal.compilation import drawn
from coterie.spec import Branch

ILLEGAL = -1e30  # the logit of a masked choice: below any other, yet safe to multiply by zero
SATURATED = 0.99

Action = Float[Array, "agents ... width"]
PerAgent = Float[Array, "agents ..."]


class Heads(NamedTuple):
    """What an actor wants to do, before any squashing or sampling."""

    branches: Sequence[Branch]
    raw: Action  # pre-activations
    mask: Any = None
    log_std: Any = None  # from actors that learn their own noise; shaped like `raw`

    @classmethod
    def of_moves(cls, raw: Action) -> "Heads":
        return cls((Branch(discrete=False, size=raw.shape[-1], start=0),), raw)

    @property
    def moves(self) -> np.ndarray:
        """Which columns are continuous."""
        return np.concatenate([np.full(b.size * b.count, not b.discrete) for b in self.branches])

    def greedy(self) -> Action:
        return self._join(lambda b: hard(self._logits(b)), lambda b: jnp.tanh(self._raw(b)))

    def sample(self, key: PRNGKeyArray, noise: Any = None) -> Action:
        """Choices by Gumbel-softmax; moves plus `noise`, unclipped. Both are differentiable."""

        def choose(branch: Branch) -> Array:
            logits = self._logits(branch)
            gumbel = drawn(jax.random.gumbel, jax.random.fold_in(key, branch.start), logits.shape)
            return straight_through(logits + gumbel)

        def move(branch: Branch) -> Array:
            mean = jnp.tanh(self._raw(branch))
            return mean if noise is None else mean + noise[..., branch.columns]

        return self._join(choose, move)

    def noise(self, key: PRNGKeyArray, deviation: Any) -> Action:
        """Gaussian noise of the learned deviation if there is one, else of the given one."""
        scale = deviation if self.log_std is None else jnp.exp(self.log_std)
        return scale * drawn(jax.random.normal, key, self.raw.shape)

    def uniform(self, key: PRNGKeyArray) -> Action:
        """Any legal action, each as likely as the next."""
        lots = self._replace(raw=2 * drawn(jax.random.uniform, key, self.raw.shape) - 1)
        return self._join(lambda b: hard(lots._logits(b)), lots._raw)

    def squashed_sample(self, key: PRNGKeyArray) -> tuple[Action, list[PerAgent]]:
        """SAC's sample, with noise inside the tanh, and each branch's entropy."""
        noise_key, choice_key = jax.random.split(key)
        moved = self.raw + self.noise(noise_key, None)
        raw = self._join(self._raw, lambda b: moved[..., b.columns])
        log_slope = 2 * (jnp.log(2.0) - moved - jax.nn.softplus(-2 * moved))  # of the tanh
        entropies = [
            entropy if branch.discrete else entropy + log_slope[..., branch.columns].sum(-1)
            for branch, entropy in zip(self.branches, self.entropies(), strict=True)
        ]
        return self._replace(raw=raw).sample(choice_key), entropies

    def log_prob(self, action: Action) -> PerAgent:
        """Of an action that `sample` drew with the learned noise."""

        def choose(branch: Branch) -> Array:
            taken = action[..., branch.columns].reshape(self._logits(branch).shape)
            return jnp.where(taken > 0.5, jax.nn.log_softmax(self._logits(branch)), 0)

        def move(branch: Branch) -> Array:
            mean, log_std = jnp.tanh(self._raw(branch)), self.log_std[..., branch.columns]
            return jax.scipy.stats.norm.logpdf(action[..., branch.columns], mean, jnp.exp(log_std))

        return self._join(choose, move).sum(-1)

    def entropies(self) -> list[PerAgent]:
        def of(branch: Branch) -> Array:
            if branch.discrete:
                log_p = jax.nn.log_softmax(self._logits(branch))
                return -(jnp.exp(log_p) * log_p).sum((-2, -1))
            return (self.log_std[..., branch.columns] + 0.5 * jnp.log(2 * jnp.pi * jnp.e)).sum(-1)

        return [of(branch) for branch in self.branches]

    def saturation(self) -> Float[Array, ""]:
        """The share of outputs that sit so near a limit that little gradient passes."""

        def choose(branch: Branch) -> Array:
            p = jax.nn.softmax(self._logits(branch))
            return jnp.broadcast_to(p.max(-1, keepdims=True), p.shape)

        return jnp.mean(self._join(choose, lambda b: abs(jnp.tanh(self._raw(b)))) > SATURATED)

    def _raw(self, branch: Branch) -> Array:
        return self.raw[..., branch.columns]

    def _logits(self, branch: Branch) -> Float[Array, "agents ... count size"]:
        logits = self._raw(branch)
        if self.mask is not None:
            logits = jnp.where(self.mask[..., branch.columns], logits, ILLEGAL)
        return logits.reshape(*logits.shape[:-1], branch.count, branch.size)

    def _join(self, choose: Callable[[Branch], Array], move: Callable[[Branch], Array]) -> Action:
        parts = [(choose if branch.discrete else move)(branch) for branch in self.branches]
        return jnp.concatenate([part.reshape(*self.raw.shape[:-1], -1) for part in parts], axis=-1)


def hard(logits: Array) -> Array:
    return jax.nn.one_hot(logits.argmax(-1), logits.shape[-1], dtype=logits.dtype)


def straight_through(logits: Array) -> Array:
    """Exactly one-hot going forward, and softmax at temperature 1 going back."""
    soft = jax.nn.softmax(logits)
    return hard(logits) + (soft - jax.lax.stop_gradient(soft))
