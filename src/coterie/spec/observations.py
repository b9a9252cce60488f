"""From an observation in the environment's own space to what networks read."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from coterie.spec.spaces import (
    Path,
    SpaceMismatch,
    choice_ranges,
    field_name,
    first_non_finite,
    get_at_path,
    leaves,
    nest_like,
)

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
        fields = [_field(path, leaf) for path, leaf in leaves(space) if path[:1] != (MASK_KEY,)]
        self.image_fields = [field for field in fields if isinstance(field, _ImageField)]
        self.vector_fields = [field for field in fields if not isinstance(field, _ImageField)]
        self.size = sum(field.size for field in self.vector_fields)
        self.image_shapes = tuple(
            downscale(channels_last(field.space.low), max_pixels).shape
            for field in self.image_fields
        )
        self._declares_wrapper = isinstance(space, spaces.Dict) and WRAPPED_KEY in space.spaces

    def unwrap(self, observation: Any) -> Any:
        """Many environments wrap an observation with its mask, and declare only the inside."""
        if isinstance(observation, dict) and not self._declares_wrapper:
            return observation.get(WRAPPED_KEY, observation)
        return observation

    def vector(self, observation: Any, xp: Any = np) -> Any:
        """The float32 vector, which may share the observation's memory."""
        observation = self.unwrap(observation)
        if len(self.vector_fields) == 1:
            return self.vector_fields[0].encode(observation, xp)
        pieces = [field.encode(observation, xp) for field in self.vector_fields]
        return xp.concatenate(pieces) if pieces else xp.zeros(0, "float32")

    def images(self, observation: Any, xp: Any = np) -> tuple[Any, ...]:
        observation = self.unwrap(observation)
        return tuple(
            downscale(f.encode(observation, xp), self.max_pixels) for f in self.image_fields
        )

    def require_finite(self, vector: Any) -> None:
        """Raise `SpaceMismatch`, naming the field, if the vector holds NaN or infinity."""
        if (column := first_non_finite(vector)) is not None:
            raise SpaceMismatch(f"{self.name_of(column)} holds {vector[column]}")

    def name_of(self, column: int | np.integer) -> str:
        """The field that fills this column of the vector."""
        ends = np.cumsum([field.size for field in self.vector_fields])
        return self.vector_fields[np.searchsorted(ends, column, side="right")].name

    def decode(self, vector: np.ndarray, images: tuple[np.ndarray, ...], mask: Any = None) -> Any:
        """The observation that these stand for. The flat `mask` is used if the space has one."""
        values = {field.path: image for field, image in zip(self.image_fields, images, strict=True)}
        for field in self.vector_fields:
            values[field.path] = spaces.unflatten(field.space, vector[: field.size])
            vector = vector[field.size :]
        for path, leaf in leaves(self.space):
            if path not in values:
                size = spaces.flatdim(leaf)
                values[path], mask = spaces.unflatten(leaf, mask[:size]), mask[size:]
        return nest_like(self.space, (values[path] for path, _ in leaves(self.space)))


def is_image(space: Any) -> bool:
    """Whether this is a uint8 image: grey, or with its channels first or last."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or space.low.ndim not in (2, 3):
        return False
    return min(channels_last(space.low).shape[:2]) >= MIN_IMAGE_SIDE


def channels_last(image: Any) -> Any:
    if image.ndim == 2:
        return image[..., None]
    return image.transpose(1, 2, 0) if image.shape[0] < min(image.shape[1:]) else image


def downscale(image: Any, max_pixels: int) -> Any:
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
    """One leaf of a nested observation space."""

    def __init__(self, path: Path, space: Any) -> None:
        self.path, self.space, self.shape = path, space, space.shape
        self.name, self.size = field_name("observation", path), spaces.flatdim(space)

    def read(self, observation: Any, xp: Any, dtype: Any = None) -> Any:
        try:
            value = xp.asarray(
                get_at_path(observation, self.path) if self.path else observation, dtype
            )
        except (LookupError, TypeError, ValueError):
            raise SpaceMismatch(f"{self.name} is missing, or is not an array of numbers") from None
        # A lone number may come with or without an axis.
        if value.shape != self.shape and {value.shape, self.shape} != {(), (1,)}:
            raise SpaceMismatch(
                f"{self.name} has shape {value.shape}, but its space has {self.shape}"
            )
        return value


class _NumericField(_Field):
    def encode(self, observation: Any, xp: Any) -> Any:
        return self.read(observation, xp, np.float32).ravel()


class _OneHotField(_Field):
    def __init__(self, path: Path, space: Any) -> None:
        super().__init__(path, space)
        starts, counts = choice_ranges(space)
        # A column is 1 when the choice numbered `column_choice` equals `column_value`.
        self.column_choice = np.repeat(np.arange(len(counts)), counts)
        self.column_value = np.hstack([np.arange(n) for n in counts]) + starts[self.column_choice]

    def encode(self, observation: Any, xp: Any) -> Any:
        value = self.read(observation, xp)
        hot = value.ravel()[self.column_choice] == self.column_value
        if xp is np and np.count_nonzero(hot) != value.size:
            raise SpaceMismatch(f"{self.name} is {value}, which is not in {self.space}")
        return hot.astype(np.float32)


class _ImageField(_Field):
    def encode(self, observation: Any, xp: Any) -> Any:
        value = self.read(observation, xp)
        if value.dtype != np.uint8:
            if xp is np:
                value = self.read(observation, xp, np.float32)
                if first_non_finite(value) is not None:
                    raise SpaceMismatch(f"{self.name} holds NaN or infinity")
            value = value.clip(0, 255).astype(np.uint8)
        return channels_last(value)


def _field(path: Path, space: Any) -> _NumericField | _OneHotField | _ImageField:
    if is_image(space):
        return _ImageField(path, space)
    is_numeric = isinstance(space, spaces.Box | spaces.MultiBinary)
    return _NumericField(path, space) if is_numeric else _OneHotField(path, space)
