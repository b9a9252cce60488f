"""Running statistics that bring inputs and values of any size to order one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie.spec import Group, Observation

CLIP = 10.0  # deviations; a rare outlier should not swamp a layer
PIXEL_RANGE = 64.0


class Moments(NamedTuple):
    """Mean and variance of all that has been seen, by agent or by head."""

    count: Any
    mean: Any
    variance: Any
    floor: Any  # the least deviation to divide by

    @classmethod
    def blank(cls, owners: int, size: int, floor: float = 0.0) -> "Moments":
        """With one owner, all agents are pooled."""
        count, mean = np.zeros((owners, 1), np.float32), np.zeros((owners, size), np.float32)
        return cls(count, mean, np.ones_like(mean), np.full_like(count, floor))

    def absorb(self, x: Float[Array, "agents ... size"], weight: Float[Array, "agents ..."]) -> Any:
        x = x.reshape(len(self.mean), weight.size // len(self.mean), x.shape[-1])
        weight = weight.reshape(len(x), 1, -1).astype(x.dtype)
        count = self.count + weight.sum(-1)
        total = jnp.maximum(count, 1)
        mean = self.mean + (weight @ (x - self.mean[:, None]))[:, 0] / total
        earlier = self.count * (self.variance + (self.mean - mean) ** 2)
        variance = (earlier + (weight @ (x - mean[:, None]) ** 2)[:, 0]) / total
        return Moments(count, mean, jnp.where(count > 0, variance, 1), self.floor)

    def standardise(self, x: Float[Array, "agents ... size"]) -> Array:
        # The small terms keep rounding errors in a constant input from being blown up.
        deviation = jnp.maximum(jnp.sqrt(self.variance), self.floor) + 1e-5 * abs(self.mean) + 1e-12
        mean, gain = (per_agent(value, x) for value in (self.mean, 1 / deviation))
        return jnp.clip((x - mean) * gain, -CLIP, CLIP)


class InputScale(NamedTuple):
    """How one group's observations are scaled. It is saved with the policy."""

    vector: Moments | None
    backgrounds: tuple[Any, ...] | None  # the mean picture, which is subtracted
    batches: Any = None  # that the backgrounds have seen

    @classmethod
    def blank(cls, group: Group, learned: bool, pooled: bool, floor: float) -> "InputScale":
        if not learned:
            return cls(None, None)
        backgrounds = tuple(np.full(shape, 128, np.float32) for shape in group.image_shapes)
        moments = Moments.blank(1 if pooled else group.size, group.vector_size, floor)
        return cls(moments, backgrounds, np.zeros((), np.float32))

    def absorb(self, observation: Observation, alive: Array) -> "InputScale":
        if self.vector is None or self.backgrounds is None:
            return self
        # One picture a batch soon gives a steady mean, at no cost.
        backgrounds = tuple(
            mean + (images.reshape(-1, *mean.shape)[0] - mean) / (self.batches + 1)
            for mean, images in zip(self.backgrounds, observation.images, strict=True)
        )
        moments = self.vector.absorb(observation.vector, alive)
        return InputScale(moments, backgrounds, self.batches + 1)

    def __call__(self, observation: Observation) -> Observation:
        vector, images, mask = observation
        backgrounds = self.backgrounds or [np.full(x.shape[-3:], 128, np.float32) for x in images]
        return Observation(
            vector if self.vector is None else self.vector.standardise(vector),
            tuple(map(foreground, images, backgrounds)),
            mask,
        )


class ValueScale(NamedTuple):
    """A critic's head outputs (Q − level) / unit, whatever the rewards' offset and size.

    `level` is the constant that solves Bellman's equation on average, and `unit` is about how
    far returns stray from it.
    """

    terms: Moments  # of the reward, and of 1 − discount
    residual: Moments

    @classmethod
    def blank(cls, heads: int) -> "ValueScale":
        return cls(Moments.blank(heads, 2), Moments.blank(heads, 1))

    def absorb(self, reward: Array, discount: Array, weight: Array) -> "ValueScale":
        seen = self._replace(terms=self.terms.absorb(jnp.stack([reward, 1 - discount], -1), weight))
        residual = reward - per_agent(seen.level, reward[..., None])[..., 0] * (1 - discount)
        return seen._replace(residual=self.residual.absorb(residual[..., None], weight))

    @property
    def level(self) -> Float[Array, "heads 1"]:
        return self.terms.mean[:, :1] / self._leak

    @property
    def unit(self) -> Float[Array, "heads 1"]:
        return jnp.where(self._spread > 0, self._spread, 1)

    @property
    def _spread(self) -> Float[Array, "heads 1"]:
        return jnp.sqrt(self.residual.variance / self._leak) + 1e-4 * abs(self.level)

    def conversion(self, new: "ValueScale") -> tuple[Array, Array]:
        """The ratio and offset that take a value from these units to the new ones."""
        known = (self.terms.count > 0) & (self._spread > 0)  # until then, values mean nothing
        ratio, offset = self.unit / new.unit, (self.level - new.level) / new.unit
        return jnp.where(known, ratio, 1), jnp.where(known, offset, 0)

    @property
    def _leak(self) -> Float[Array, "heads 1"]:
        return jnp.maximum(self.terms.mean[:, 1:], 1e-3)

    def rescale(self, reward: Array, discount: Array) -> Array:
        """The reward for which Bellman's equation holds in the critic's own units."""
        level, unit = (per_agent(x, reward[..., None])[..., 0] for x in (self.level, self.unit))
        return (reward - level * (1 - discount)) / unit


class PopArt(NamedTuple):
    """A critic's last, affine layer, which takes up changes of units (van Hasselt et al. 2016)."""

    gain: Any
    shift: Any

    @classmethod
    def identity(cls, heads: int) -> "PopArt":
        return cls(np.ones((heads, 1), np.float32), np.zeros((heads, 1), np.float32))

    def converted(self, ratio: Array, offset: Array) -> "PopArt":
        return PopArt(self.gain * ratio, self.shift * ratio + offset)

    def __call__(self, values: Float[Array, "heads ..."]) -> Array:
        rows = values.reshape(len(values), -1)
        return (abs(self.gain) * rows + self.shift).reshape(values.shape)


def foreground(images: Array, background: Any) -> Array:
    rows = images.reshape(*images.shape[:-2], -1)  # three channels are too few to vectorise over
    return ((rows - background.reshape(rows.shape[-2:])) * (1 / PIXEL_RANGE)).reshape(images.shape)


def per_agent(values: Float[Array, "agents size"], like: Array) -> Array:
    """`values` with room for the batch axes of `like`."""
    return jax.lax.expand_dims(values, range(1, like.ndim - 1))
