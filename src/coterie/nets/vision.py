"""Image encoders. Pictures arrive as floats of order one, shaped (agents, ..., H, W, C)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie.nets.layers import MLP, Linear, Owners

FEATURES = 16


class Patches(eqx.Module):
    """Convolutions that do not overlap, which on a CPU are plain and fast matrix products."""

    convolutions: tuple[Linear, ...]
    head: MLP
    stride: int = eqx.field(static=True)
    sides: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator, owners: Owners) -> None:
        # Memory traffic is the cost, so a large picture is read at every second pixel or so.
        self.stride = max(int(np.sqrt(shape[0] * shape[1]) // 64), 1)
        height, width, channels = -(-shape[0] // self.stride), -(-shape[1] // self.stride), shape[2]
        first = max(round(np.sqrt(height * width) / 16), 2)
        self.sides = (first, 2)
        self.convolutions = (
            Linear(first * first * channels, 16, rng, owners),
            Linear(2 * 2 * 16, 32, rng, owners),
        )
        cells = -(-height // (2 * first)) * -(-width // (2 * first))
        self.head = MLP((cells * 32, 64, FEATURES), rng, owners, normalise=True)

    def __call__(self, x: Array) -> Float[Array, "agents ... features"]:
        x = x[..., :: self.stride, :: self.stride, :]
        for side, convolution in zip(self.sides, self.convolutions, strict=True):
            x = jax.nn.relu(convolution(patches(x, side)))
        return self.head(x.reshape(*x.shape[:-3], -1))

    def calibrated(self, x: Array) -> "Patches":
        return self


class Convolutions(eqx.Module):
    """The thesis's encoder: three convolutions of 32 channels, each with batch normalisation."""

    convolutions: tuple[Linear, ...]
    statistics: tuple[tuple[Array, Array], ...]  # running mean and variance
    head: Linear

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator, owners: Owners) -> None:
        height, width, channels = shape
        self.convolutions = tuple(Linear(9 * c, 32, rng, owners) for c in (channels, 32, 32))
        size = (owners.weights or 1, 32)
        self.statistics = tuple((jnp.zeros(size), jnp.ones(size)) for _ in self.convolutions)
        self.head = Linear(-(-height // 8) * -(-width // 8) * 32, FEATURES, rng, owners)

    def __call__(self, x: Array) -> Float[Array, "agents ... features"]:
        x, _ = self._convolve(x, update=False)
        return self.head(x.reshape(*x.shape[:-3], -1))

    def calibrated(self, x: Array) -> "Convolutions":
        """With the running statistics moved towards this batch's."""
        return eqx.tree_at(lambda net: net.statistics, self, self._convolve(x, update=True)[1])

    def _convolve(self, x: Array, update: bool) -> tuple[Array, tuple[tuple[Array, Array], ...]]:
        statistics = []
        for convolution, (mean, variance) in zip(self.convolutions, self.statistics, strict=True):
            y = convolution(neighbourhoods(x))
            rows = y.reshape(len(mean), -1, y.shape[-1])
            if update:
                mean = 0.9 * mean + 0.1 * rows.mean(1)
                variance = 0.9 * variance + 0.1 * rows.var(1)
            statistics.append((mean, variance))
            x = jax.nn.relu(batch_renorm(rows, mean[:, None], variance[:, None]).reshape(y.shape))
        return x, tuple(statistics)


@jax.custom_jvp
def batch_renorm(x: Array, mean: Array, variance: Array) -> Array:
    """Batch renormalisation (Ioffe 2017): running statistics forward, the batch's backward."""
    return (x - mean) * jax.lax.rsqrt(variance + 1e-5)


@batch_renorm.defjvp
def _(inputs: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    (x, _, variance), dx = inputs, tangents[0]
    z = jax.nn.standardize(x, axis=-2, epsilon=1e-5, algorithm="stable")
    free = dx - dx.mean(-2, keepdims=True) - z * (z * dx).mean(-2, keepdims=True)
    return batch_renorm(*inputs), free * jax.lax.rsqrt(variance + 1e-5)


IMAGE_ENCODERS: dict[str, type[Patches | Convolutions]] = {
    "patches": Patches,
    "convolutions": Convolutions,
}


def patches(image: Array, side: int) -> Array:
    """Each `side` by `side` block as one pixel with more channels."""
    *batch, height, width, channels = image.shape
    image = _pad(image, (0, -height % side), (0, -width % side))
    rows, columns = image.shape[-3] // side, image.shape[-2] // side
    blocks = image.reshape(*batch, rows, side, columns, side * channels)
    return jnp.swapaxes(blocks, -3, -2).reshape(*batch, rows, columns, -1)


def neighbourhoods(image: Array) -> Array:
    """The 3 by 3 surroundings of every second pixel, as channels."""
    height, width = image.shape[-3:-1]
    image = _pad(image, (1, 1), (1, 1))
    shifts = [image[..., y : y + height : 2, x : x + width : 2, :] for y, x in np.ndindex(3, 3)]
    return jnp.concatenate(shifts, axis=-1)


def _pad(image: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
    return jnp.pad(image, [(0, 0)] * (image.ndim - 3) + [rows, columns, (0, 0)])
