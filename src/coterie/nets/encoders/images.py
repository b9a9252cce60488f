"""Image encoders. Images arrive as floats of order one, with their channels last."""

from abc import abstractmethod
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie._internal.registry import Registry
from coterie.nets.config import NetworkConfig
from coterie.nets.layers import MLP, SHARED, Linear, ParameterSharing, batch_renorm
from coterie.nets.per_agent import FeatureNetwork, agent_row

FEATURES = 16

Images = Float[Array, "... height width channels"]


class ImageEncoder(FeatureNetwork):
    """Written for one agent and one image. Coterie maps it."""

    @abstractmethod
    def __init__(self, shape: tuple[int, ...], config: NetworkConfig) -> None:
        """It builds the layers, for images of this height, width and number of channels."""

    @abstractmethod
    def __call__(self, image: Images) -> Float[Array, " features"]:
        """It returns the image's features: one vector, of any length."""


class PatchEncoder(ImageEncoder):
    """Convolutions that do not overlap, which on a CPU are plain and fast matrix products."""

    batched, size = True, FEATURES

    convolutions: tuple[Linear, ...]
    head: MLP
    stride: int = eqx.field(static=True)
    patch_sizes: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self, shape: tuple[int, ...], config: NetworkConfig, sharing: ParameterSharing = SHARED
    ) -> None:
        # Memory traffic is the cost, so a large image is read at every second pixel or so.
        self.stride = max(int(np.sqrt(shape[0] * shape[1]) // 64), 1)
        height, width, channels = -(-shape[0] // self.stride), -(-shape[1] // self.stride), shape[2]
        first = max(round(np.sqrt(height * width) / 16), 2)
        self.patch_sizes = (first, 2)
        self.convolutions = (
            Linear(first * first * channels, 16, config.rng, sharing),
            Linear(2 * 2 * 16, 32, config.rng, sharing),
        )
        cells = -(-height // (2 * first)) * -(-width // (2 * first))
        self.head = MLP((cells * 32, 64, FEATURES), config.rng, sharing, normalise=True)

    def __call__(self, image: Images) -> Float[Array, "... features"]:
        x = image[..., :: self.stride, :: self.stride, :]
        for side, convolution in zip(self.patch_sizes, self.convolutions, strict=True):
            x = jax.nn.relu(convolution(patches(x, side)))
        return self.head(x.reshape(*x.shape[:-3], -1))


class BatchStatistics(NamedTuple):
    """Moving averages, with a row for each set of weights."""

    mean: Float[Array, "agents channels"]
    variance: Float[Array, "agents channels"]

    def update(self, x: Float[Array, "agents rows channels"]) -> BatchStatistics:
        return BatchStatistics(
            0.9 * self.mean + 0.1 * x.mean(1), 0.9 * self.variance + 0.1 * x.var(1)
        )

    def for_agent(self, index: int) -> BatchStatistics:
        return BatchStatistics(*(agent_row(rows, index) for rows in self))


class ConvEncoder(ImageEncoder):
    """The thesis's encoder: three convolutions of 32 channels, each with batch normalisation."""

    batched, size = True, FEATURES

    convolutions: tuple[Linear, ...]
    statistics: tuple[BatchStatistics, ...]
    head: Linear

    def __init__(
        self, shape: tuple[int, ...], config: NetworkConfig, sharing: ParameterSharing = SHARED
    ) -> None:
        (height, width, channels), rng = shape, config.rng
        self.convolutions = tuple(Linear(9 * c, 32, rng, sharing) for c in (channels, 32, 32))
        size = (sharing.weight_sets or 1, 32)
        self.statistics = tuple(BatchStatistics(jnp.zeros(size), jnp.ones(size)) for _ in range(3))
        self.head = Linear(-(-height // 8) * -(-width // 8) * 32, FEATURES, rng, sharing)

    def __call__(self, image: Images) -> Float[Array, "... features"]:
        x, _ = self._convolve(image, update=False)
        return self.head(x.reshape(*x.shape[:-3], -1))

    def update_statistics(self, batch: Images) -> Self:
        return eqx.tree_at(lambda net: net.statistics, self, self._convolve(batch, update=True)[1])

    def _convolve(self, x: Images, update: bool) -> tuple[Images, tuple[BatchStatistics, ...]]:
        used = []
        for convolution, statistics in zip(self.convolutions, self.statistics, strict=True):
            y = convolution(neighbourhoods(x))
            rows = y.reshape(len(statistics.mean), -1, y.shape[-1])
            used.append(statistics.update(rows) if update else statistics)
            rows = batch_renorm(rows, used[-1].mean[:, None], used[-1].variance[:, None])
            x = jax.nn.relu(rows.reshape(y.shape))
        return x, tuple(used)


IMAGE_ENCODERS = Registry[ImageEncoder](
    "image encoder", ImageEncoder, {"patches": PatchEncoder, "convolutions": ConvEncoder}
)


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
