"""A ring of transitions in time order per copy, and the batches that learners draw from it."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from coterie._internal.compilation import barrier, compiled
from coterie.spec import Actions, Transition, View

Storage = dict[str, Array]  # per dtype: (rows, copies, width)


class Batch(NamedTuple):
    """Transitions with agents first: (agents, batch, ...), or (agents, time, batch, ...)."""

    view: View
    actions: Actions
    reward: Array
    next_view: View
    discount: Array  # gamma to the power of the steps from `view` to `next_view`
    done: Array
    parts: Any = None
    memory: Any = None  # before each sequence's first step
    between: Any = None  # the views inside an n-step sample: (agents, n − 1, batch, ...)
    between_discount: Any = None  # γᵏ for each, or zero past the sample's end


class Replay:
    """The layout of the ring. A transition is packed into one row, so a sample is one gather."""

    def __init__(
        self, example: Transition, rows: int, copies: int, observe: Callable[[Any], View] | None
    ) -> None:
        """`observe` turns what is stored into a view, for worlds that redraw."""
        self.rows, self.copies, self.observe = rows, copies, observe
        leaves, self.structure = jax.tree.flatten(example)
        self.widths: Counter[str] = Counter()
        self.fields = []
        for leaf in leaves:
            shelf = "float32" if leaf.dtype == bool else leaf.dtype.name
            end = self.widths[shelf] + math.prod(leaf.shape)
            self.fields.append((shelf, slice(self.widths[shelf], end), leaf.shape, leaf.dtype))
            self.widths[shelf] = end

    @property
    def capacity(self) -> int:
        return self.rows * self.copies

    @property
    def transition_bytes(self) -> int:
        return sum(np.dtype(shelf).itemsize * width for shelf, width in self.widths.items())

    def empty(self) -> Storage:
        return {s: jnp.zeros((self.rows, self.copies, w), s) for s, w in self.widths.items()}

    def add(self, storage: Storage, round_: Array, transition: Transition) -> Storage:
        """Write one step of every copy."""
        pieces: dict[str, list[Array]] = {shelf: [] for shelf in storage}
        for (shelf, *_), leaf in zip(self.fields, jax.tree.leaves(transition), strict=True):
            pieces[shelf].append(leaf.reshape(self.copies, -1).astype(shelf))
        return {
            shelf: jax.lax.dynamic_update_index_in_dim(
                rows, jnp.concatenate(pieces[shelf], axis=1), round_ % self.rows, 0
            )
            for shelf, rows in storage.items()
        }

    def end_episodes(self, storage: Storage, round_: int) -> Storage:
        """Mark a round as the last of every copy's episode."""

        def mark(storage: Storage, round_: Array) -> Storage:
            row = self.get(storage, round_, jnp.arange(self.copies))
            return self.add(storage, round_, row._replace(done=jnp.ones_like(row.done)))

        return compiled(mark, donate_argnums=0)(storage, round_)

    def get(self, storage: Storage, round_: Int[Array, "..."], copy: Any) -> Transition:
        index = barrier(round_ % self.rows * self.copies + copy)
        picked = {
            shelf: rows.reshape(-1, rows.shape[-1]).at[index].get(mode="promise_in_bounds")
            for shelf, rows in storage.items()
        }
        leaves = [
            picked[shelf][..., columns].reshape(*index.shape, *shape).astype(dtype)
            for shelf, columns, shape, dtype in self.fields
        ]
        return jax.tree.unflatten(self.structure, leaves)


class Experience(NamedTuple):
    """The replay as a learner sees it, after `rounds` steps of every copy."""

    replay: Replay
    storage: Storage
    rounds: Array

    def draw(self, key: PRNGKeyArray, count: int, window: int) -> tuple[Array, Array]:
        """The round and copy at which each of `count` random windows starts."""
        oldest = jnp.maximum(self.rounds - self.replay.rows, 0)
        choices = (self.rounds - oldest - window + 1) * self.replay.copies
        drawn = barrier(jax.random.bits(key, (count,)) % jnp.uint32(choices)).astype(jnp.int32)
        return oldest + drawn // self.replay.copies, drawn % self.replay.copies

    def steps(self, start: Array, copy: Array, n_step: int, gamma: float) -> Batch:
        """Each sample spans `n_step` steps, or fewer if its episode ends or its team changes."""
        first = self._get(start, copy)
        if n_step == 1:
            return self._batch(first, jnp.full(start.shape, gamma))
        ahead = np.arange(n_step)[:, None]
        window = self._get(start + ahead, copy)
        alive = self._view(window.view, 2).alive
        broken = window.done[:-1] | (alive[1:] != alive[0]).any(-1)
        length = 1 + (jnp.cumsum(broken, axis=0) == 0).sum(0)
        weights = ((ahead < length) * gamma**ahead)[..., None]
        reward, parts = jax.tree.map(lambda r: (weights * r).sum(0), (window.reward, window.parts))
        last = self._get(start + length - 1, copy)
        folded = first._replace(
            reward=reward, parts=parts, next_view=last.next_view, done=last.done
        )
        between = self._arranged(self._get(start + ahead[1:], copy).view, 2)
        batch = self._batch(folded, gamma**length)
        return batch._replace(between=between, between_discount=weights[1:, :, 0])

    def sequences(self, start: Array, copy: Array, length: int, gamma: float) -> Batch:
        window = self._get(start + np.arange(length)[:, None], copy)
        memory = jax.tree.map(lambda m: jnp.swapaxes(m, 0, 1), self._get(start, copy).memory)
        return self._batch(window, jnp.full(window.done.shape, gamma))._replace(memory=memory)

    def _get(self, round_: Array, copy: Array) -> Transition:
        return self.replay.get(self.storage, round_, copy)

    def _view(self, stored: Any, batch_axes: int) -> View:
        observe = self.replay.observe
        if observe is None:
            return stored
        for _ in range(batch_axes):
            observe = jax.vmap(observe)
        return observe(stored)

    def _arranged(self, stored: Any, batch_axes: int) -> View:
        view = self._view(stored, batch_axes)
        per_agent = _agents_first(view._replace(state=None, goals=None), batch_axes)
        return per_agent._replace(state=view.state)

    def _batch(self, taken: Transition, discount: Array) -> Batch:
        axes = discount.ndim
        actions, reward, parts = _agents_first((taken.actions, taken.reward, taken.parts), axes)
        view, next_view = self._arranged(taken.view, axes), self._arranged(taken.next_view, axes)
        return Batch(view, actions, reward, next_view, discount, taken.done, parts)


def _agents_first(tree: Any, batch_axes: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, batch_axes, 0), tree)
