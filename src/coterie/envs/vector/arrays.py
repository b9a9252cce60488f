"""Working with all the arrays in a `Step`, a `View` or `Actions` at once."""

from collections.abc import Callable
from typing import Any

import numpy as np


def map_arrays(function: Callable[[np.ndarray], Any], tree: Any) -> Any:
    """Like `jax.tree.map`, without importing JAX."""
    if isinstance(tree, np.ndarray):
        return function(tree)
    if not tree:
        return tree
    if isinstance(tree, dict):
        return {key: map_arrays(function, child) for key, child in tree.items()}
    children = [map_arrays(function, child) for child in tree]
    return tuple(children) if type(tree) is tuple else type(tree)(*children)


def arrays_in(tree: Any) -> list[np.ndarray]:
    found: list[np.ndarray] = []
    map_arrays(found.append, tree)
    return [array for array in found if array.size]


class ArrayPacker:
    """Copies a tree of contiguous arrays to and from raw bytes, which is faster than pickling."""

    def __init__(self, tree: Any) -> None:
        self._buffers = [array.data.cast("B") for array in arrays_in(tree)]

    def pack(self) -> bytes:
        return b"".join(self._buffers)

    def unpack(self, data: bytes) -> None:
        rest = memoryview(data)
        for buffer in self._buffers:
            buffer[:], rest = rest[: len(buffer)], rest[len(buffer) :]
