"""From an observation in the environment's own space to what networks read."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from coterie.spec.spaces import Path, SpaceMismatch, assemble, choices, field_name, leaves, pick

MASK_KEY = "action_mask"
WRAPPED_KEY = "observation"
MIN_IMAGE_SIDE = 16  # smaller grids are read as plain numbers


class ObservationCodec:
    """Splits an observation into one float vector and its uint8 images.

    Numbers are flattened and choices become one-hot. `xp` is NumPy, or `jax.numpy` where the same
    steps are traced into an exported policy. An unreadable observation raises `SpaceMismatch`.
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
        self._pictures = [_Picture(path, leaf) for path, leaf in self.image_fields]
        self._pieces = [
            (_Numbers if isinstance(leaf, spaces.Box | spaces.MultiBinary) else _OneHot)(path, leaf)
            for path, leaf in self.vector_fields
        ]
        self._declares_wrapper = isinstance(space, spaces.Dict) and WRAPPED_KEY in space.spaces

    def unwrap(self, observation: Any) -> Any:
        """Many environments wrap an observation with its mask, and declare only the inside."""
        if isinstance(observation, dict) and not self._declares_wrapper:
            return observation.get(WRAPPED_KEY, observation)
        return observation

    def vector(self, observation: Any, xp: Any = np) -> Any:
        """The float32 vector, which may share the observation's memory."""
        observation = self.unwrap(observation)
        if len(self._pieces) == 1:
            return self._pieces[0].flatten(observation, xp)
        pieces = [piece.flatten(observation, xp) for piece in self._pieces]
        return xp.concatenate(pieces) if pieces else xp.zeros(0, "float32")

    def images(self, observation: Any, xp: Any = np) -> tuple[Any, ...]:
        observation = self.unwrap(observation)
        return tuple(
            shrink(channels_last(picture.pixels(observation, xp)), self.max_pixels)
            for picture in self._pictures
        )

    def name_of(self, column: int | np.integer) -> str:
        """The field that fills this column of the vector."""
        ends = np.cumsum([spaces.flatdim(leaf) for _, leaf in self.vector_fields])
        return self._pieces[np.searchsorted(ends, column, side="right")].name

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
    blocks: Any = sum(strips[:, offset : columns * side : side] for offset in range(side))
    return (blocks // side**2).astype("uint8")


class _Field:
    """One plain space inside an observation."""

    def __init__(self, path: Path, space: Any) -> None:
        self.path, self.space, self.shape = path, space, space.shape
        self.name = field_name("observation", path)

    def read(self, observation: Any, xp: Any, dtype: Any = None) -> Any:
        try:
            value = xp.asarray(pick(observation, self.path) if self.path else observation, dtype)
        except (LookupError, TypeError, ValueError):
            raise SpaceMismatch(f"{self.name} is missing, or is not an array of numbers") from None
        # A lone number may come with or without an axis.
        if value.shape != self.shape and {value.shape, self.shape} != {(), (1,)}:
            raise SpaceMismatch(
                f"{self.name} has shape {value.shape}, but its space has {self.shape}"
            )
        return value


class _Numbers(_Field):
    def flatten(self, observation: Any, xp: Any) -> Any:
        return self.read(observation, xp, np.float32).ravel()


class _OneHot(_Field):
    def __init__(self, path: Path, space: Any) -> None:
        super().__init__(path, space)
        starts, counts = choices(space)
        self.owners = np.repeat(np.arange(len(counts)), counts)  # the choice behind each column
        self.meanings = np.concatenate([np.arange(n) for n in counts]) + starts[self.owners]

    def flatten(self, observation: Any, xp: Any) -> Any:
        value = self.read(observation, xp)
        hot = value.ravel()[self.owners] == self.meanings
        if xp is np and np.count_nonzero(hot) != value.size:
            raise SpaceMismatch(f"{self.name} is {value}, which is not in {self.space}")
        return hot.astype(np.float32)


class _Picture(_Field):
    def pixels(self, observation: Any, xp: Any) -> Any:
        value = self.read(observation, xp)
        if value.dtype == np.uint8:
            return value
        if xp is np and not np.isfinite(value := self.read(observation, xp, np.float32)).all():
            raise SpaceMismatch(f"{self.name} holds NaN or infinity")
        return value.clip(0, 255).astype(np.uint8)
