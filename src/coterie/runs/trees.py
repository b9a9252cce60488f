"""Pytrees as named arrays. The structure is rebuilt from settings, never read from a file."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from coterie.runs import migrations


class TreeMismatch(ValueError):
    """Saved arrays do not fit the tree that they are meant for."""


def to_arrays(tree: Any, prefix: str = "") -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(tree)
    return {_name(prefix, path): np.asarray(_plain(leaf)) for path, leaf in leaves}


def from_arrays(like: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    """A tree shaped as `like`, which holds `arrays`."""

    def fill(path: Any, leaf: Any) -> Any:
        name, wanted = _name(prefix, path), _plain(leaf).shape
        if name not in arrays and migrations.is_added(name):
            return leaf
        found = arrays[name].shape if name in arrays else "missing"
        if found != wanted:
            raise TreeMismatch(f"{name} is {found}, where {wanted} is needed")
        if _is_key(leaf):
            return jax.random.wrap_key_data(
                jax.device_put(arrays[name]), impl=jax.random.key_impl(leaf)
            )
        return arrays[name]

    tree = jax.tree.map_with_path(fill, like)
    needed = {_name(prefix, path) for path, _ in jax.tree.leaves_with_path(like)}
    if extra := [name for name in arrays if name.startswith(prefix) and name not in needed]:
        raise TreeMismatch(f"there is no place for {extra[0]}")
    return tree


def _name(prefix: str, path: Any) -> str:
    return prefix + jax.tree_util.keystr(path, simple=True, separator="/")


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf
