"""From an observation in the environment's own space to what networks read."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from coterie.spec.actions import UNBOUNDED
from coterie.spec.spaces import (
    Path,
    SpaceMismatch,
    as_array,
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

Offsets = tuple[tuple[int, float], ...]  # columns of the vector, each with what to take off it


class ObservationCodec:
    """Splits an observation into one float vector and its uint8 images.

    Numbers are flattened and choices become one-hot. `xp` is NumPy, or `jax.numpy` where the same
    steps are traced into an exported policy. An unreadable observation raises `SpaceMismatch`.
    """

    def __init__(
        self, space: Space, max_pixels: int, float_images: bool = False, offsets: Offsets = ()
    ) -> None:
        self.space, self.max_pixels = space, max_pixels
        fields = [
            _field(path, leaf, float_images)
            for path, leaf in leaves(space)
            if path[:1] != (MASK_KEY,)
        ]
        self.image_fields = [field for field in fields if isinstance(field, _ImageField)]
        self.vector_fields = [field for field in fields if not isinstance(field, _ImageField)]
        self.size = sum(field.size for field in self.vector_fields)
        self.image_shapes = tuple(
            downscale(channels_last(field.space.low), max_pixels).shape
            for field in self.image_fields
        )
        self._declares_wrapper = isinstance(space, spaces.Dict) and WRAPPED_KEY in space.spaces
        self._offset = np.zeros(self.size) if offsets else None
        for column, offset in offsets:
            self._offset[column] = offset  # type: ignore[index]

    def unwrap(self, observation: Any) -> Any:
        """Many environments wrap an observation with its mask, and declare only the inside."""
        if isinstance(observation, dict) and not self._declares_wrapper:
            return observation.get(WRAPPED_KEY, observation)
        return observation

    def vector(self, observation: Any, xp: Any = np) -> Any:
        """The float32 vector, which may share the observation's memory."""
        if self._offset is None:
            return self.numbers(observation, xp, np.float32)
        return (self.numbers(observation, xp) - self._offset).astype(np.float32)

    def numbers(
        self, observation: Any, xp: Any = np, dtype: Any = np.float64, batch: tuple[int, ...] = ()
    ) -> Any:
        """The vector before any offsets are taken off."""
        observation = self.unwrap(observation)
        if len(self.vector_fields) == 1:
            return self.vector_fields[0].encode(observation, xp, dtype, batch)
        pieces = [field.encode(observation, xp, dtype, batch) for field in self.vector_fields]
        return xp.concatenate(pieces, axis=-1) if pieces else xp.zeros((*batch, 0), dtype)

    def batch(self, observations: Any, copies: int) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """The vectors and images of observations whose every array has the copies first."""
        by_field = (
            f.read(self.unwrap(observations), np, None, (copies,)) for f in self.image_fields
        )
        images = tuple(
            np.stack([downscale(field.to_uint8(image, np), self.max_pixels) for image in values])
            for field, values in zip(self.image_fields, by_field, strict=True)
        )
        return self.numbers(observations, np, np.float32, (copies,)), images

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
        vector = vector if self._offset is None else vector + self._offset
        values = {field.path: image for field, image in zip(self.image_fields, images, strict=True)}
        for field in self.vector_fields:
            values[field.path] = spaces.unflatten(field.space, vector[: field.size])
            vector = vector[field.size :]
        for path, leaf in leaves(self.space):
            if path not in values:
                size = spaces.flatdim(leaf)
                values[path], mask = spaces.unflatten(leaf, mask[:size]), mask[size:]
        return nest_like(self.space, (values[path] for path, _ in leaves(self.space)))


def is_image(space: Any, floats: bool = False) -> bool:
    """Whether this is an image: grey, with its channels first or last, or a stack of frames."""
    if not isinstance(space, spaces.Box) or space.low.ndim not in (2, 3, 3 + floats):
        return False
    height, width, _ = channels_last(space.low).shape
    if space.dtype == np.uint8:
        return min(height, width) >= MIN_IMAGE_SIDE
    # A table of numbers, with a row for each thing, must not be taken for a picture.
    has_pixel_range = space.low.min() in (0, -1) and space.high.max() in (1, 255)
    is_likely = has_pixel_range and (space.low.ndim > 2 or height == width)
    return floats and min(height, width) >= MIN_IMAGE_SIDE * (1 if is_likely else 2)


def channels_last(image: Any) -> Any:
    """As (height, width, channels), where a stack's frames count among the channels."""
    if image.ndim == 2:
        return image[..., None]
    first = int(np.argmax(np.minimum(image.shape[:-1], image.shape[1:])))  # of the two sides
    others = [axis for axis in range(image.ndim) if axis not in (first, first + 1)]
    if first == 0 and image.ndim == 3:
        return image
    return image.transpose(first, first + 1, *others).reshape(*image.shape[first : first + 2], -1)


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

    def read(self, observation: Any, xp: Any, dtype: Any, batch: tuple[int, ...] = ()) -> Any:
        try:
            value = get_at_path(observation, self.path) if self.path else observation
            value = as_array(value, dtype, xp)
        except LookupError, TypeError, ValueError, RuntimeError:
            raise SpaceMismatch(f"{self.name} is missing, or is not an array of numbers") from None
        shape = value.shape[len(batch) :]
        # A lone number may come with or without an axis.
        if shape != self.shape and {shape, self.shape} != {(), (1,)}:
            raise SpaceMismatch(f"{self.name} has shape {shape}, but its space has {self.shape}")
        return value


class _NumericField(_Field):
    def encode(self, observation: Any, xp: Any, dtype: Any, batch: tuple[int, ...]) -> Any:
        return self.read(observation, xp, dtype, batch).reshape(*batch, self.size)


class _OneHotField(_Field):
    """Spaces often give the top value for the count. So one past the last is read, as all zeros."""

    def __init__(self, path: Path, space: Any) -> None:
        super().__init__(path, space)
        starts, counts = choice_ranges(space)
        # A column is 1 when the choice numbered `column_choice` equals `column_value`.
        self.column_choice = np.repeat(np.arange(len(counts)), counts)
        self.column_value = np.hstack([np.arange(n) for n in counts]) + starts[self.column_choice]
        self.one_past = starts + counts

    def encode(self, observation: Any, xp: Any, dtype: Any, batch: tuple[int, ...]) -> Any:
        value = self.read(observation, xp, None, batch)
        flat = value.reshape(*batch, -1)
        hot = flat[..., self.column_choice] == self.column_value
        missing = value.size - np.count_nonzero(hot) if xp is np else 0
        if missing and missing != np.count_nonzero(flat == self.one_past):
            raise SpaceMismatch(f"{self.name} is {value}, which is not in {self.space}")
        return hot.astype(dtype)


class _ImageField(_Field):
    """Floats are spread over 256 levels: evenly within bounds, or else most finely near zero."""

    def __init__(self, path: Path, space: Any) -> None:
        super().__init__(path, space)
        self.low, self.high = float(space.low.min()), float(space.high.max())

    def encode(self, observation: Any, xp: Any) -> Any:
        return self.to_uint8(self.read(observation, xp, None), xp)

    def to_uint8(self, value: Any, xp: Any) -> Any:
        if value.dtype == self.space.dtype == np.uint8:
            return channels_last(value)
        try:
            value = value.astype(np.float32)
        except TypeError, ValueError:
            raise SpaceMismatch(f"{self.name} is not an array of numbers") from None
        if xp is np and first_non_finite(value) is not None:
            raise SpaceMismatch(f"{self.name} holds NaN or infinity")
        if self.space.dtype != np.uint8:
            if 0 < (span := self.high - self.low) < UNBOUNDED:
                value = (value - self.low) * (255 / span) + 0.5
            else:
                value = 128.5 + 15 * xp.arcsinh(8 * value)  # which reaches ±300
        return channels_last(value.clip(0, 255).astype(np.uint8))


def _field(
    path: Path, space: Any, float_images: bool
) -> _NumericField | _OneHotField | _ImageField:
    if is_image(space, float_images):
        return _ImageField(path, space)
    is_numeric = isinstance(space, spaces.Box | spaces.MultiBinary)
    return _NumericField(path, space) if is_numeric else _OneHotField(path, space)
