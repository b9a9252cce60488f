"""Walking Gymnasium's nested spaces, and saving them as plain data."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from coterie.errors import InputError

Path = tuple[str | int, ...]
LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
MAX_DEPTH = 32


class SpaceMismatch(InputError):
    """A value cannot be read as its space says. Whoever catches it adds the agent and the step."""


def leaves(space: Space, path: Path = (), root: str = "the space") -> Iterator[tuple[Path, Any]]:
    """Each space inside `space` that is not a Dict or Tuple, with the keys that lead to it."""
    if len(path) > MAX_DEPTH:
        raise InputError(f"{root} is nested beyond the limit of {MAX_DEPTH} levels. Flatten it.")
    if isinstance(space, spaces.Dict):
        for key, child in space.items():
            yield from leaves(child, (*path, key), root)
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space):
            yield from leaves(child, (*path, index), root)
    elif isinstance(space, LEAF_SPACES):
        yield path, space
    else:
        raise InputError(
            f"{field_name(root, path)} is {space}, which is not supported. Use Box, "
            "Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of these."
        )


def as_gymnasium(space: Any) -> Any:
    """Gymnasium's form of a space from Gym or JaxMARL, or of a list or a dict of spaces."""
    kind, inner = type(space).__name__, getattr(space, "spaces", space)
    if isinstance(space, Space):
        return space
    if isinstance(inner, Mapping):
        return spaces.Dict([(key, as_gymnasium(child)) for key, child in inner.items()])
    if isinstance(inner, tuple | list):
        return spaces.Tuple(map(as_gymnasium, inner))
    if kind == "Box":
        dtype = np.dtype(np.float32 if space.dtype is float else space.dtype)
        low, high = (np.full(space.shape, bound, dtype) for bound in (space.low, space.high))
        return spaces.Box(low, high, dtype=dtype.type)
    if kind == "Discrete":
        return spaces.Discrete(int(space.n), start=int(getattr(space, "start", 0)), dtype=np.int32)
    if kind == "MultiDiscrete":
        counts = space.nvec if hasattr(space, "nvec") else space.num_categories
        return spaces.MultiDiscrete(counts, dtype=np.int32)
    return spaces.MultiBinary(space.n) if kind == "MultiBinary" else space


def as_array(value: Any, dtype: Any = None, xp: Any = np) -> Any:
    """Also of a PyTorch tensor, which may have a gradient or lie on a GPU."""
    if hasattr(value, "detach"):
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    return xp.asarray(value, dtype)


def get_at_path(value: Any, path: Path) -> Any:
    """The part of a nested value that the keys in `path` lead to."""
    return reduce(getitem, path, value)


def nest_like(space: Space, values: Iterator[Any]) -> Any:
    """Nest `values`, which come in the order of `leaves`, as `space` is nested."""
    if isinstance(space, spaces.Dict):
        return {key: nest_like(child, values) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest_like(child, values) for child in space)
    return next(values)


def field_name(root: str, path: Path) -> str:
    return root + "".join(f"[{key!r}]" for key in path)


def choice_ranges(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first value and the number of values of each choice in a discrete space."""
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2))
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(space.start).astype(int), np.ravel(counts).astype(int)


def first_non_finite(values: Any) -> int | None:
    """The flat index of an array's first NaN or infinity, or None if it has neither."""
    finite = np.isfinite(values)
    return None if np.count_nonzero(finite) == finite.size else int(finite.argmin())


def space_to_json(space: Any) -> dict[str, Any]:
    match space:
        case spaces.Dict():
            return {"type": "Dict", "items": [[k, space_to_json(v)] for k, v in space.items()]}
        case spaces.Tuple():
            return {"type": "Tuple", "items": [space_to_json(child) for child in space]}
        case spaces.Box():
            low, high = _bound_to_json(space.low), _bound_to_json(space.high)
            data = {"type": "Box", "low": low, "high": high, "shape": list(space.shape)}
        case spaces.Discrete():
            data = {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            data = {"type": "MultiDiscrete", "n": space.nvec.tolist()}
            data["start"] = space.start.tolist()
        case _:
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    return {**data, "dtype": str(space.dtype)}


def space_from_json(data: dict[str, Any]) -> Space:
    match data["type"]:
        case "Dict":
            return spaces.Dict([(key, space_from_json(child)) for key, child in data["items"]])
        case "Tuple":
            return spaces.Tuple([space_from_json(child) for child in data["items"]])
        case "Box":
            low, high = (np.full(data["shape"], data[k], data["dtype"]) for k in ("low", "high"))
            return spaces.Box(low, high, dtype=data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"], dtype=data["dtype"])
        case _:
            return spaces.MultiBinary(data["n"])


def _bound_to_json(bound: np.ndarray) -> Any:
    """One number for a bound that is the same everywhere, as an image's is."""
    values = np.unique(bound)
    return values.item() if values.size == 1 else bound.tolist()
