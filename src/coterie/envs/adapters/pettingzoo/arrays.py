"""Working with all the arrays in a `Step`, a `View` or `Actions` at once."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


def map_arrays(function: Callable[[np.ndarray], Any], tree: Any) -> Any:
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


class Parcel:
    """The memory of some contiguous arrays, which crosses between processes faster than pickles."""

    def __init__(self, arrays: Iterable[np.ndarray]) -> None:
        self._pieces = [array.data.cast("B") for array in arrays]

    def pack(self) -> bytes:
        return b"".join(self._pieces)

    def unpack(self, data: bytes) -> None:
        rest = memoryview(data)
        for piece in self._pieces:
            piece[:], rest = rest[: len(piece)], rest[len(piece) :]
