"""Running statistics that bring observations and values of any size to order one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from coterie.nets.per_agent import agent_row
from coterie.spec import Group, Observation

CLIP = 10.0  # standard deviations; a rare outlier should not swamp a layer
OUTLIER_RATIO = 100.0  # of a batch's variance with its outliers to that without
PIXEL_MEAN, PIXEL_SCALE = 128.0, 64.0

CriticValues = Float[Array, "heads ..."]  # one row for each of a critic's heads
PerHead = Float[Array, "heads 1"]


def filled(shape: tuple[int, ...], value: float) -> Array:
    """Made with NumPy, since each eager JAX operation would be compiled."""
    return jax.device_put(np.full(shape, value, np.float32))


class RunningMeanVariance(NamedTuple):
    """Of all that has been seen. It has a row for each agent, or one row that pools them."""

    count: Float[Array, "rows 1"]  # type: ignore[assignment]  # hides tuple.count
    mean: Float[Array, "rows size"]
    variance: Float[Array, "rows size"]
    min_std: Float[Array, "rows 1"]

    @classmethod
    def init(cls, rows: int, size: int, min_std: float = 0.0) -> RunningMeanVariance:
        column, table = (rows, 1), (rows, size)
        return cls(filled(column, 0), filled(table, 0), filled(table, 1), filled(column, min_std))

    def update(
        self, x: Float[Array, "agents ... size"], mask: Shaped[Array, "agents ..."]
    ) -> RunningMeanVariance:
        x = x.reshape(len(self.mean), mask.size // len(self.mean), x.shape[-1])
        weight = mask.reshape(len(x), 1, -1).astype(x.dtype)
        count = self.count + weight.sum(-1)
        total = jnp.maximum(count, 1)
        mean = self.mean + (weight @ (x - self.mean[:, None]))[:, 0] / total
        earlier = self.count * (self.variance + (self.mean - mean) ** 2)
        variance = (earlier + (weight @ (x - mean[:, None]) ** 2)[:, 0]) / total
        return RunningMeanVariance(count, mean, jnp.where(count > 0, variance, 1), self.min_std)

    def update_robustly(
        self, x: Float[Array, "agents ... size"], mask: Shaped[Array, "agents ..."]
    ) -> RunningMeanVariance:
        """`update`, without the rare values that would swamp all the variation in a column."""
        x = x.reshape(len(self.mean), mask.size // len(self.mean), x.shape[-1])
        mask, new = mask.reshape(x.shape[:2]), self.update(x, mask)
        earlier = self.count * self.variance
        added = (new.count * new.variance - earlier) / jnp.maximum(new.count - self.count, 1)
        is_usual = ((added <= OUTLIER_RATIO / 4 * self.variance) & (self.count > 0)).all()
        return jax.lax.cond(
            is_usual, lambda: new, lambda: self.update(_without_outliers(x, mask), mask)
        )

    def standardise(self, x: Float[Array, "agents ... size"]) -> Array:
        # The small terms keep rounding errors in a constant input from being blown up.
        std = jnp.maximum(jnp.sqrt(self.variance), self.min_std) + 1e-5 * abs(self.mean) + 1e-12
        mean, gain = (jax.lax.expand_dims(v, range(1, x.ndim - 1)) for v in (self.mean, 1 / std))
        return jnp.clip((x - mean) * gain, -CLIP, CLIP)

    def for_agent(self, index: int) -> RunningMeanVariance:
        return RunningMeanVariance(*(agent_row(rows, index) for rows in self))


class ObservationNormaliser(NamedTuple):
    """Standardises a group's vectors and centres its images. By default, only images, on 128."""

    vector: RunningMeanVariance | None = None
    mean_images: tuple[Float[Array, "height width channels"], ...] = ()
    updates: Float[Array, ""] | None = None

    @classmethod
    def init(cls, group: Group, pooled: bool, min_std: float) -> ObservationNormaliser:
        vector = RunningMeanVariance.init(1 if pooled else group.size, group.vector_size, min_std)
        return cls(vector, tuple(filled(s, PIXEL_MEAN) for s in group.image_shapes), filled((), 0))

    def update(self, observation: Observation, alive: Array) -> ObservationNormaliser:
        if self.vector is None or self.updates is None:
            return self
        # One image from each batch soon gives a steady mean, at no cost.
        updates = self.updates + 1
        mean_images = tuple(
            mean + (images.reshape(-1, *mean.shape)[0] - mean) / updates
            for mean, images in zip(self.mean_images, observation.images, strict=True)
        )
        return ObservationNormaliser(
            self.vector.update_robustly(observation.vector, alive), mean_images, updates
        )

    def __call__(self, observation: Observation) -> Observation:
        vector, images, mask = observation
        means = self.mean_images or [np.full(x.shape[-3:], PIXEL_MEAN, np.float32) for x in images]
        return Observation(
            vector if self.vector is None else self.vector.standardise(vector),
            tuple(map(_centre_images, images, means, strict=True)),
            mask,
        )


class PopArt(NamedTuple):
    """A critic's last, affine layer, which keeps its predictions as their units change.

    This is the output-preserving half of PopArt (van Hasselt et al. 2016). It is a layer of its
    own so that it serves any critic. The gain stays positive, so the best action stays the best.
    """

    gain: PerHead
    shift: PerHead

    @classmethod
    def identity(cls, heads: int) -> PopArt:
        return cls(filled((heads, 1), 1), filled((heads, 1), 0))

    def __call__(self, values: CriticValues) -> CriticValues:
        return (abs(self.gain) * values.reshape(len(values), -1) + self.shift).reshape(values.shape)

    def compose(self, other: PopArt) -> PopArt:
        """The one layer that applies this one and then the other."""
        return PopArt(self.gain * other.gain, self.shift * other.gain + other.shift)


class ValueNormaliser(NamedTuple):
    """A critic outputs (Q − mean) / std, whatever the rewards' offset and size.

    mean = E[r] / E[1 − γ] is the constant that solves Bellman's equation on average, and
    std = √(Var[r − (1 − γ) mean] / E[1 − γ]) is about how far returns stray from it. Both come from
    one-step rewards, so neither depends on the critic.
    """

    reward_and_termination: RunningMeanVariance  # of the reward, and of 1 − discount
    residual: RunningMeanVariance  # of Bellman's equation, for a critic that predicts `mean`

    @classmethod
    def init(cls, heads: int) -> ValueNormaliser:
        return cls(RunningMeanVariance.init(heads, 2), RunningMeanVariance.init(heads, 1))

    def update(self, reward: CriticValues, discount: Array, mask: Array) -> ValueNormaliser:
        new = self._replace(
            reward_and_termination=self.reward_and_termination.update(
                jnp.stack([reward, 1 - discount], -1), mask
            )
        )
        residual = new._residual(reward, discount)
        return new._replace(residual=self.residual.update(residual[..., None], mask))

    @property
    def mean(self) -> PerHead:
        return self.reward_and_termination.mean[:, :1] / self._inverse_horizon

    @property
    def std(self) -> PerHead:
        return jnp.where(self._measured_std > 0, self._measured_std, 1)

    def normalise_reward(self, reward: CriticValues, discount: Array) -> CriticValues:
        """The reward for which Bellman's equation holds in the critic's own units."""
        return self._residual(reward, discount) / _broadcast_like(self.std, reward)

    def rescaling_to(self, new: ValueNormaliser, reward_scale: float) -> PopArt:
        """From a critic's outputs under these statistics, to the same values under the new ones."""
        known = (self.reward_and_termination.count > 0) & (
            self._measured_std > 0
        )  # until then, there are no units
        gain, shift = self.std / new.std, (self.mean - new.mean) / new.std * reward_scale
        return PopArt(jnp.where(known, gain, 1), jnp.where(known, shift, 0))

    @property
    def _inverse_horizon(self) -> PerHead:
        return jnp.maximum(self.reward_and_termination.mean[:, 1:], 1e-3)

    @property
    def _measured_std(self) -> PerHead:
        return jnp.sqrt(self.residual.variance / self._inverse_horizon) + 1e-4 * abs(self.mean)

    def _residual(self, reward: CriticValues, discount: Array) -> CriticValues:
        return reward - _broadcast_like(self.mean, reward) * (1 - discount)


def _without_outliers(
    x: Float[Array, "rows batch size"], mask: Shaped[Array, "rows batch"]
) -> Array:
    """Values beyond three deviations become the others' mean, if they make nearly all the variance.

    A column that is constant but for them keeps them, since they are all that it has to tell.
    """

    def moments(weight: Array) -> tuple[Array, Array]:
        total = jnp.maximum(weight.sum(1, keepdims=True), 1)
        mean = (weight * x).sum(1, keepdims=True) / total
        return mean, (weight * (x - mean) ** 2).sum(1, keepdims=True) / total

    present = jnp.broadcast_to(mask[..., None] > 0, x.shape)
    mean, variance = moments(present)
    inside = (x - mean) ** 2 <= 9 * variance
    usual_mean, usual_variance = moments(present & inside)
    varies = usual_variance > (1e-5 * usual_mean) ** 2
    return jnp.where(inside | ~varies | (variance < OUTLIER_RATIO * usual_variance), x, usual_mean)


def _broadcast_like(column: PerHead, values: CriticValues) -> Array:
    """`column`, shaped to broadcast against `values`."""
    return column.reshape(-1, *[1] * (values.ndim - 1))


def _centre_images(images: Array, mean: Array | np.ndarray) -> Array:
    rows = images.reshape(*images.shape[:-2], -1)  # three channels are too few to vectorise over
    return ((rows - mean.reshape(rows.shape[-2:])) * (1 / PIXEL_SCALE)).reshape(images.shape)
