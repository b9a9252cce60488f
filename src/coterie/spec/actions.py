"""From the flat actions that networks give to the environment's own space, and back."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from coterie.spec.spaces import (
    SpaceMismatch,
    as_array,
    choice_ranges,
    get_at_path,
    leaves,
    nest_like,
)

UNBOUNDED = 1e9  # bounds beyond this, such as the largest float, mean "no bound"
SINH_RANGE = 3.0  # an unbounded action reaches sinh(3), about 10, and is finest near zero


class Branch(NamedTuple):
    """A slice of a flat action: `size` numbers in [-1, 1], or `count` one-hots of `size` each."""

    discrete: bool
    size: int
    start: int  # its first column in the flat action
    count: int = 1  # type: ignore[assignment]  # hides tuple.count

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size * self.count)

    def select(self, flat: Any) -> Any:
        """This branch's columns of `flat`, as (..., count, size)."""
        return flat[..., self.columns].reshape(*flat.shape[:-1], self.count, self.size)


def random_action(branches: Sequence[Branch], uniform: Any, allowed: Any, xp: Any = np) -> Any:
    """From numbers that are uniform in [-1, 1], an action that is uniform over the legal ones."""
    scores = uniform if allowed is None else xp.where(allowed, uniform, -2)

    def columns(branch: Branch) -> Any:
        if not branch.discrete:
            return uniform[..., branch.columns]
        one_hot = branch.select(scores).argmax(-1)[..., None] == np.arange(branch.size)
        return one_hot.reshape(*uniform.shape[:-1], -1).astype(uniform.dtype)

    return xp.concatenate([columns(branch) for branch in branches], axis=-1)


class ActionCodec:
    """Lays an action space out as branches of one flat vector."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.fields: list[tuple[Any, _BoxField | _DiscreteField]] = []
        self.width = 0
        for path, leaf in leaves(space):
            field_type = _BoxField if isinstance(leaf, spaces.Box) else _DiscreteField
            field = field_type(leaf, self.width)
            self.fields.append((path, field))
            self.width = field.branches[-1].columns.stop
        self.branches = tuple(branch for _, field in self.fields for branch in field.branches)
        self._discrete_fields = [(p, f) for p, f in self.fields if isinstance(f, _DiscreteField)]
        self._is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
        self.mask_size = sum(b.size * b.count for b in self.branches if b.discrete)

    def decode(self, flat: Any, xp: Any = np) -> Any:
        """One agent's action, always inside the space. `xp` is NumPy or `jax.numpy`."""
        return nest_like(self.space, (field.decode(flat, xp) for _, field in self.fields))

    def decode_each(self, flat_actions: np.ndarray) -> list[Any]:
        """What `decode` gives for each row, at a fraction of the cost."""
        columns = [field.split(field.decode(flat_actions, np)) for _, field in self.fields]
        if not self._is_nested:
            return columns[0]
        return [nest_like(self.space, iter(values)) for values in zip(*columns, strict=True)]

    def encode(self, action: Any) -> np.ndarray:
        """The inverse of `decode`."""
        pieces = [field.encode(get_at_path(action, path)) for path, field in self.fields]
        return np.concatenate(pieces, dtype=np.float32)

    def legal_mask(self, mask: Any, xp: Any = np) -> Any:
        """Which columns an action mask allows. It is nested like the space, or one flat array.

        None allows everything. So does a choice with nothing legal, as when an episode is over.
        """
        if mask is None or not self._discrete_fields:
            return np.ones(self.width, bool)
        try:
            flat = self._flatten_mask(mask, xp).astype(np.float32) > 0
        except LookupError, TypeError, ValueError:
            raise SpaceMismatch(f"action_mask is not laid out like {self.space}") from None
        if flat.size != self.mask_size:
            raise SpaceMismatch(
                f"action_mask has {flat.size} entries, but {self.space} needs {self.mask_size}"
            )
        allowed = []
        for branch in self.branches:
            if branch.discrete:
                options = branch._replace(start=0).select(flat)
                allowed.append((options | ~options.any(-1, keepdims=True)).ravel())
                flat = flat[options.size :]
            else:
                allowed.append(np.ones(branch.size, bool))
        return xp.concatenate(allowed)

    def sample(self, rng: np.random.Generator, allowed: np.ndarray) -> np.ndarray:
        """Flat actions, uniform over what is `allowed`, which may have leading axes."""
        uniform = rng.uniform(-1, 1, allowed.shape).astype(np.float32)
        return random_action(self.branches, uniform, allowed)

    def _flatten_mask(self, mask: Any, xp: Any) -> Any:
        fields = self._discrete_fields
        if isinstance(mask, Mapping | tuple) and self._is_nested:
            return xp.concatenate(
                [field.legal_mask(get_at_path(mask, path), xp) for path, field in fields]
            )
        return fields[0][1].legal_mask(mask, xp) if len(fields) == 1 else _ravel(mask, xp)


class _BoxField:
    """A Box. [-1, 1] maps linearly onto a bounded range, and through sinh onto any other."""

    def __init__(self, space: spaces.Box, start: int) -> None:
        self.space = space
        self.branches = [Branch(False, space.low.size, start)]
        low, high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
        has_low, has_high = low > -UNBOUNDED, high < UNBOUNDED
        low, high = np.where(has_low, low, 0), np.where(has_high, high, 0)
        self.unbounded = ~(has_low & has_high)
        self.any_unbounded = bool(self.unbounded.any())
        self.is_integer = space.dtype is not None and space.dtype.kind != "f"
        self.centre = np.where(self.unbounded, low + high, (low + high) / 2)
        # Each integer gets an equal interval of [-1, 1], the smallest and largest too.
        radius = (high - low + self.is_integer) / 2
        self.radius = np.where(self.unbounded | (low == high), 1, radius)
        self.direction = has_low.astype(float) - has_high  # ±1 for a half-bounded range, else 0
        self.gain = SINH_RANGE / (1 + abs(self.direction))

    def decode(self, flat: Any, xp: Any) -> Any:
        unit = flat[..., self.branches[0].columns]
        if self.any_unbounded:
            stretched = xp.sinh(self.gain * (xp.clip(unit, -1, 1) + self.direction))
            unit = xp.where(self.unbounded, stretched, unit)
        value = (self.centre + self.radius * unit).reshape(flat.shape[:-1] + self.space.shape)
        value = xp.round(value) if self.is_integer else value
        value = xp.minimum(xp.maximum(value, self.space.low), self.space.high)
        return xp.asarray(value, self.space.dtype)

    def split(self, values: np.ndarray) -> list[Any]:
        return [values[row, ...] for row in range(len(values))]  # arrays, even without axes

    def encode(self, action: Any) -> np.ndarray:
        unit = (np.reshape(action, self.centre.shape) - self.centre) / self.radius
        if self.any_unbounded:
            unit = np.where(self.unbounded, np.arcsinh(unit) / self.gain - self.direction, unit)
        return unit


class _DiscreteField:
    """A Discrete, MultiDiscrete or MultiBinary. Neighbouring choices of one size share a branch."""

    def __init__(self, space: Any, start: int) -> None:
        self.space = space
        self.binary = isinstance(space, spaces.MultiBinary)
        self.starts, self.counts = choice_ranges(space)
        self.branches = []
        for size, same_size in groupby(self.counts.tolist()):
            self.branches.append(Branch(True, size, start, len(list(same_size))))
            start = self.branches[-1].columns.stop

    def decode(self, flat: Any, xp: Any) -> Any:
        if not self.space.shape:  # the usual case, at a third of the cost
            best = flat[..., self.branches[0].columns].argmax(-1)
            return (best + self.starts[0]).astype(self.space.dtype)
        indices = xp.concatenate(
            [branch.select(flat).argmax(-1) for branch in self.branches], axis=-1
        )
        values = (indices + self.starts).astype(self.space.dtype)
        return values.reshape(flat.shape[:-1] + self.space.shape)

    def split(self, values: np.ndarray) -> list[Any]:
        return list(values)

    def encode(self, action: Any) -> np.ndarray:
        indices = np.reshape(action, self.counts.shape) - self.starts
        if ((indices < 0) | (indices >= self.counts)).any():
            raise ValueError(f"{action} is not in {self.space}")
        return np.hstack([np.arange(n) == i for i, n in zip(indices, self.counts, strict=True)])

    def legal_mask(self, mask: Any, xp: Any) -> Any:
        if mask is None:
            return np.ones(self.counts.sum(), bool)
        mask = _ravel(mask, xp)
        if self.binary and mask.size == self.counts.size:  # Gymnasium's form: 0, 1 or 2 for either
            return xp.stack([mask != 1, mask != 0], axis=-1).ravel()
        return mask


def _ravel(mask: Any, xp: Any) -> Any:
    if isinstance(mask, tuple | list) and not np.isscalar(mask[0]):
        return xp.concatenate([_ravel(piece, xp) for piece in mask])
    return as_array(mask, xp=xp).ravel()
