"""From an observation in the environment's own space to what networks read."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from coterie.spec.spaces import assemble, choices, leaves, pick

MASK_KEY = "action_mask"
MIN_IMAGE_SIDE = 16  # smaller grids are read as plain numbers


class ObservationCodec:
    """Splits an observation into one float vector and its uint8 images.

    Numbers are flattened and choices become one-hot. `xp` is NumPy, or `jax.numpy` where the same
    steps are traced into an exported policy.
    """

    def __init__(self, space: Space, max_pixels: int) -> None:
        self.space, self.max_pixels = space, max_pixels
        fields = [(path, leaf) for path, leaf in leaves(space) if path[:1] != (MASK_KEY,)]
        self.image_fields = [(path, leaf) for path, leaf in fields if is_image(leaf)]
        self.vector_fields = [(path, leaf) for path, leaf in fields if not is_image(leaf)]
        self.size = sum(spaces.flatdim(leaf) for _, leaf in self.vector_fields)
        self.image_shapes = tuple(
            shrink(channels_last(leaf.low), max_pixels).shape for _, leaf in self.image_fields
        )

    def vector(self, observation: Any, xp: Any = np) -> Any:
        pieces = [_flatten(leaf, pick(observation, path), xp) for path, leaf in self.vector_fields]
        return pieces[0] if len(pieces) == 1 else xp.concatenate([xp.zeros(0, "float32"), *pieces])

    def images(self, observation: Any, xp: Any = np) -> tuple[Any, ...]:
        return tuple(
            shrink(channels_last(xp.asarray(pick(observation, path), "uint8")), self.max_pixels)
            for path, _ in self.image_fields
        )

    def decode(self, vector: np.ndarray, images: tuple[np.ndarray, ...]) -> Any:
        """The observation that `vector` and unscaled `images` stand for."""
        values = {path: image for (path, _), image in zip(self.image_fields, images, strict=True)}
        for path, leaf in self.vector_fields:
            width = spaces.flatdim(leaf)
            values[path], vector = spaces.unflatten(leaf, vector[:width]), vector[width:]
        return assemble(self.space, (values[path] for path, _ in leaves(self.space)))


def is_image(space: Any) -> bool:
    """Whether this is a uint8 picture: grey, or with its channels first or last."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or space.low.ndim not in (2, 3):
        return False
    return min(channels_last(space.low).shape[:2]) >= MIN_IMAGE_SIDE


def channels_last(image: Any) -> Any:
    if image.ndim == 2:
        return image[..., None]
    return image.transpose(1, 2, 0) if image.shape[0] < min(image.shape[1:]) else image


def shrink(image: Any, max_pixels: int) -> Any:
    """Average square blocks of pixels, in whole numbers so that every backend agrees."""
    height, width, channels = image.shape
    side = min(math.ceil(math.sqrt(height * width / max_pixels)), height, width)
    if side <= 1:
        return image
    rows, columns = height // side, width // side
    strips = image[: rows * side].reshape(rows, side, -1).sum(1, dtype="int32")
    strips = strips.reshape(rows, width, channels)
    blocks = sum(strips[:, offset : columns * side : side] for offset in range(side))
    return (blocks // side**2).astype("uint8")


def _flatten(space: Any, value: Any, xp: Any) -> Any:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return xp.asarray(value, "float32").reshape(-1)
    starts, counts = choices(space)
    meanings = np.concatenate([s + np.arange(n) for s, n in zip(starts, counts, strict=True)])
    spread = xp.asarray(value).reshape(-1)[np.repeat(np.arange(len(counts)), counts)]
    return (spread == meanings).astype("float32")
