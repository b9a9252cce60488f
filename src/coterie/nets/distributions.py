"""The distribution of actions: tanh for moves, Gumbel-softmax for choices (thesis §4.2)."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from coterie._internal.compilation import sample_flat
from coterie.spec import Branch

MASKED_LOGIT = -1e30  # below any other, yet safe to multiply by zero
SATURATED = 0.99

Action = Float[Array, "agents ... width"]
ActionMask = Bool[Array, "agents ... width"] | None
AgentValues = Float[Array, "agents ..."]


class ActionDistribution(NamedTuple):
    """An actor's outputs. A continuous branch of an action is a move, a discrete one a choice."""

    branches: Sequence[Branch]
    outputs: Action  # moves before their tanh, and logits
    mask: ActionMask = None
    log_std: Action | None = None  # from actors that learn their own noise

    @property
    def continuous(self) -> Bool[np.ndarray, " width"]:
        return move_columns(tuple(self.branches))

    def mode(self) -> Action:
        """The greedy action."""
        return self._by_branch(lambda b: one_hot_argmax(self._logits(b)), self._mean)

    def with_noise(self, noise: Action, *, squashed: bool = False) -> Action:
        """A sample, given Gumbel noise for choices and standard normal noise for moves.

        `squashed` puts a move's noise inside its tanh, as SAC does.
        """
        offset = noise * (0.0 if self.log_std is None else jnp.exp(self.log_std))
        noisy = self._replace(outputs=self.outputs + noise)

        def move(branch: Branch) -> Array:
            shift = offset[..., branch.columns]
            if squashed:
                return jnp.tanh(self._outputs(branch) + shift)
            return jnp.clip(self._mean(branch) + shift, -1, 1)

        return self._by_branch(lambda b: one_hot_argmax(noisy._logits(b)), move)

    def sample(self, key: PRNGKeyArray, noise: Action | None = None) -> Action:
        """Choices by Gumbel-softmax; moves plus `noise`, unclipped. Both are differentiable."""

        def choice(branch: Branch) -> Array:
            logits, own_key = self._logits(branch), jax.random.fold_in(key, branch.start)
            return straight_through(logits + sample_flat(jax.random.gumbel, own_key, logits.shape))

        def move(branch: Branch) -> Array:
            mean = self._mean(branch)
            return mean if noise is None else mean + noise[..., branch.columns]

        return self._by_branch(choice, move)

    def noise(self, key: PRNGKeyArray, std: Array | float = 0.0) -> Action:
        """Gaussian noise, of the learned standard deviation if there is one, else of `std`."""
        scale = std if self.log_std is None else jnp.exp(self.log_std)
        return scale * sample_flat(jax.random.normal, key, self.outputs.shape)

    def squashed_sample(
        self, key: PRNGKeyArray
    ) -> tuple[Action, Float[Array, "branches agents ..."]]:
        """SAC's sample, with the noise inside the tanh, and each branch's entropy."""
        noise_key, choice_key = jax.random.split(key)
        noisy = self.outputs + self.noise(noise_key)
        outputs = self._by_branch(self._outputs, lambda b: noisy[..., b.columns])
        log_slope = 2 * (jnp.log(2.0) - noisy - jax.nn.softplus(-2 * noisy))  # of the tanh
        entropies = [
            entropy if branch.discrete else entropy + log_slope[..., branch.columns].sum(-1)
            for branch, entropy in zip(self.branches, self.entropies(), strict=True)
        ]
        return self._replace(outputs=outputs).sample(choice_key), jnp.stack(entropies)

    def log_prob(self, action: Action) -> AgentValues:
        """Of an action that `sample` gave with the learned noise."""

        def choice(branch: Branch) -> Array:
            return jnp.where(
                branch.select(action) > 0.5, jax.nn.log_softmax(self._logits(branch)), 0
            )

        def move(branch: Branch) -> Array:
            mean, std = self._mean(branch), jnp.exp(self._log_std(branch))
            return jax.scipy.stats.norm.logpdf(action[..., branch.columns], mean, std)

        return self._by_branch(choice, move).sum(-1)

    def entropies(self) -> list[AgentValues]:
        """One for each branch."""

        def entropy(branch: Branch) -> Array:
            if branch.discrete:
                log_p = jax.nn.log_softmax(self._logits(branch))
                return -(jnp.exp(log_p) * log_p).sum((-2, -1))
            return (self._log_std(branch) + 0.5 * jnp.log(2 * jnp.pi * jnp.e)).sum(-1)

        return [entropy(branch) for branch in self.branches]

    def saturation(self) -> Float[Array, ""]:
        """The share of outputs that sit so near a limit that little gradient passes."""

        def choice(branch: Branch) -> Array:
            p = jax.nn.softmax(self._logits(branch))
            return jnp.broadcast_to(p.max(-1, keepdims=True), p.shape)

        return jnp.mean(self._by_branch(choice, lambda b: abs(self._mean(b))) > SATURATED)

    def _outputs(self, branch: Branch) -> Array:
        return self.outputs[..., branch.columns]

    def _mean(self, branch: Branch) -> Array:
        return jnp.tanh(self._outputs(branch))

    def _log_std(self, branch: Branch) -> Array:
        assert self.log_std is not None, "only an actor that learns its noise has a density"
        return self.log_std[..., branch.columns]

    def _logits(self, branch: Branch) -> Float[Array, "agents ... count size"]:
        logits = self._outputs(branch)
        if self.mask is not None:
            logits = jnp.where(self.mask[..., branch.columns], logits, MASKED_LOGIT)
        return logits.reshape(*logits.shape[:-1], branch.count, branch.size)

    def _by_branch(
        self, choice: Callable[[Branch], Array], move: Callable[[Branch], Array]
    ) -> Action:
        pieces = [(choice if branch.discrete else move)(branch) for branch in self.branches]
        return jnp.concatenate([x.reshape(*self.outputs.shape[:-1], -1) for x in pieces], axis=-1)


@functools.cache
def move_columns(branches: tuple[Branch, ...]) -> Bool[np.ndarray, " width"]:
    return np.concatenate([np.full(b.size * b.count, not b.discrete) for b in branches])


def one_hot_argmax(logits: Array) -> Array:
    return jax.nn.one_hot(logits.argmax(-1), logits.shape[-1], dtype=logits.dtype)


def straight_through(logits: Array) -> Array:
    """Exactly one-hot going forward, and softmax at temperature 1 going back."""
    soft = jax.nn.softmax(logits)
    return one_hot_argmax(logits) + (soft - jax.lax.stop_gradient(soft))
