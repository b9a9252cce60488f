"""The replay buffer, a ring in time order for each copy, and the batches sampled from it."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from coterie._internal.compilation import barrier, compiled
from coterie.losses import n_step_reward
from coterie.spec import Actions, Transition, View

Storage = dict[str, Shaped[Array, "rows copies width"]]  # one array for each dtype


class Batch(NamedTuple):
    """Transitions with agents first. `...` is the batch, or (time, batch) for sequences."""

    view: View
    actions: Actions
    reward: Float[Array, "agents ..."]
    next_view: View
    discount: Float[Array, "..."]  # γ to the power of the steps from `view` to `next_view`
    done: Bool[Array, "..."]
    parts: Float[Array, "agents ..."] | None = None
    # What each group remembered before a sequence's first step.
    memory: tuple[Float[Array, "agents batch size"] | None, ...] | None = None
    # The n − 1 views between the two of an n-step sample, and γᵏ for each, or zero past its end.
    intermediate_views: View | None = None
    intermediate_discounts: Float[Array, "steps batch"] | None = None
    is_raw: bool | None = None  # set until it is normalised


class ReplayBuffer:
    """The buffer's layout; its contents are a `Storage`.

    A transition is packed into one row, so a sample is one gather.
    """

    def __init__(
        self, example: Transition, rows: int, copies: int, observe: Callable[[Any], View] | None
    ) -> None:
        """`observe` turns what is stored into a view, for worlds whose replay stores states."""
        self.rows, self.copies, self.observe = rows, copies, observe
        leaves, self.structure = jax.tree.flatten(example)
        self.widths: Counter[str] = Counter()
        self.fields = []
        for leaf in leaves:
            dtype_name = "float32" if leaf.dtype == bool else leaf.dtype.name
            end = self.widths[dtype_name] + math.prod(leaf.shape)
            self.fields.append(
                (dtype_name, slice(self.widths[dtype_name], end), leaf.shape, leaf.dtype)
            )
            self.widths[dtype_name] = end

    @property
    def capacity(self) -> int:
        return self.rows * self.copies

    @property
    def transition_bytes(self) -> int:
        return sum(
            np.dtype(dtype_name).itemsize * width for dtype_name, width in self.widths.items()
        )

    def empty(self) -> Storage:
        return {s: jnp.zeros((self.rows, self.copies, w), s) for s, w in self.widths.items()}

    def add(self, storage: Storage, round_: Array, transition: Transition) -> Storage:
        """Write one step of every copy."""
        pieces: dict[str, list[Array]] = {dtype_name: [] for dtype_name in storage}
        for (dtype_name, *_), leaf in zip(self.fields, jax.tree.leaves(transition), strict=True):
            pieces[dtype_name].append(leaf.reshape(self.copies, -1).astype(dtype_name))
        return {
            dtype_name: jax.lax.dynamic_update_index_in_dim(
                rows, jnp.concatenate(pieces[dtype_name], axis=1), round_ % self.rows, 0
            )
            for dtype_name, rows in storage.items()
        }

    def end_episodes(self, storage: Storage, round_: int) -> Storage:
        """Mark a round as the last of every copy's episode."""

        def mark(storage: Storage, round_: Array) -> Storage:
            row = self.get(storage, round_, jnp.arange(self.copies))
            return self.add(storage, round_, row._replace(done=jnp.ones_like(row.done)))

        return compiled(mark, donate_argnums=0)(storage, round_)

    def get(
        self, storage: Storage, round_: Int[Array, "..."], copy: Int[Array, "..."]
    ) -> Transition:
        index = barrier(round_ % self.rows * self.copies + copy)
        picked = {
            dtype_name: rows.reshape(-1, rows.shape[-1]).at[index].get(mode="promise_in_bounds")
            for dtype_name, rows in storage.items()
        }
        leaves = [
            picked[dtype_name][..., columns].reshape(*index.shape, *shape).astype(dtype)
            for dtype_name, columns, shape, dtype in self.fields
        ]
        return jax.tree.unflatten(self.structure, leaves)


class Experience(NamedTuple):
    """The buffer as a learner sees it, after `rounds` steps of every copy."""

    buffer: ReplayBuffer
    storage: Storage
    rounds: Int[Array, ""]

    def random_starts(self, key: PRNGKeyArray, count: int, length: int) -> tuple[Array, Array]:
        """The round and copy at which each of `count` random sequences starts."""
        oldest = jnp.maximum(self.rounds - self.buffer.rows, 0)
        choices = (self.rounds - oldest - length + 1) * self.buffer.copies
        picks = barrier(jax.random.bits(key, (count,)) % jnp.uint32(choices)).astype(jnp.int32)
        return oldest + picks // self.buffer.copies, picks % self.buffer.copies

    def transitions(self, start: Array, copy: Array, n_step: int, gamma: float) -> Batch:
        """Each sample spans `n_step` steps, or fewer if its episode ends or its team changes."""
        first = self._get(start, copy)
        if n_step == 1:
            return self._batch(first, jnp.full(start.shape, gamma))
        ahead = np.arange(n_step)[:, None]
        steps = self._get(start + ahead, copy)
        alive = self._observe(steps.view, 2).alive
        ends = steps.done[:-1] | (alive[1:] != alive[0]).any(-1)
        length = 1 + (jnp.cumsum(ends, axis=0) == 0).sum(0)
        discounts = jnp.asarray((ahead < length) * gamma**ahead)
        reward, parts = jax.tree.map(
            lambda rewards: n_step_reward(rewards, discounts[..., None]),
            (steps.reward, steps.parts),
        )
        last = self._get(start + length - 1, copy)
        merged = first._replace(
            reward=reward,
            parts=parts,
            next_view=last.next_view,
            done=last.done,
            next_interference=last.next_interference,
        )
        later = self._get(start + ahead[1:], copy)
        between = self._batch_view(later.view, later.interference, 2)
        batch = self._batch(merged, gamma**length)
        return batch._replace(intermediate_views=between, intermediate_discounts=discounts[1:])

    def sequences(self, start: Array, copy: Array, length: int, gamma: float) -> Batch:
        steps = self._get(start + np.arange(length)[:, None], copy)
        memory = jax.tree.map(lambda m: jnp.swapaxes(m, 0, 1), self._get(start, copy).memory)
        return self._batch(steps, jnp.full(steps.done.shape, gamma))._replace(memory=memory)

    def _get(self, round_: Array, copy: Array) -> Transition:
        return self.buffer.get(self.storage, round_, copy)

    def _observe(self, stored: Any, batch_axes: int) -> View:
        observe = self.buffer.observe
        if observe is None:
            return stored
        for _ in range(batch_axes):
            observe = jax.vmap(observe)
        return observe(stored)

    def _batch_view(self, stored: Any, interference: Array | None, batch_axes: int) -> View:
        view = self._observe(stored, batch_axes)._replace(interference=interference)
        per_agent = _agents_first(view._replace(state=None, goals=None), batch_axes)
        return per_agent._replace(state=view.state)

    def _batch(self, stored: Transition, discount: Array) -> Batch:
        axes = discount.ndim
        actions, reward, parts = _agents_first((stored.actions, stored.reward, stored.parts), axes)
        view = self._batch_view(stored.view, stored.interference, axes)
        next_view = self._batch_view(stored.next_view, stored.next_interference, axes)
        return Batch(view, actions, reward, next_view, discount, stored.done, parts, is_raw=True)


def _agents_first[Tree](tree: Tree, batch_axes: int) -> Tree:
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, batch_axes, 0), tree)
