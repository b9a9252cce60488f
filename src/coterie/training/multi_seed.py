"""Seeds of one experiment on a JAX world, mapped in one program, so that they can fill a GPU.

Only the loop is shared. Each seed keeps its own folder, evaluations and checkpoints, so it is an
ordinary run, which can be resumed alone and on any device.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from coterie._internal import signals
from coterie.runs.folder import Run
from coterie.runs.records import Record
from coterie.training.collectors import WorldCollector
from coterie.training.loop import LoopState
from coterie.training.runner import Runner
from coterie.training.trainer import Trainer


def train_together(trainers: Sequence[Trainer], runs: Sequence[Run]) -> None:
    """Take each run on from its checkpoint. Those at the same step share a program."""
    with contextlib.ExitStack() as stack:
        asked_to_stop = stack.enter_context(signals.deferred())
        by_round: dict[int, list[Trainer]] = {}
        for trainer, run in zip(trainers, runs, strict=True):
            stack.enter_context(trainer.session(run, asked_to_stop, share_with=trainers[0]))
            by_round.setdefault(trainer.rounds, []).append(trainer)
        for members in by_round.values():
            outcome = "interrupted"
            if not asked_to_stop.is_set():
                outcome = MultiSeedTrainer(members).run_to_end(
                    lambda _: "interrupted" if asked_to_stop.is_set() else None
                )
            for member in members:
                member.set_status(outcome)
    if asked_to_stop.is_set():
        raise KeyboardInterrupt


def seed_axes(state: LoopState) -> Any:
    """The counters are the same for all seeds. Mapped, a `cond` would copy the whole state."""
    axes = jax.tree.map(lambda _: 0, state)
    return axes._replace(
        rounds=None, update_budget=None, learner=axes.learner.replace(updates=None)
    )


class MappedCollector(WorldCollector):
    def round(self, state: LoopState) -> tuple[LoopState, Array]:
        axes = seed_axes(state)
        state, non_finite = jax.vmap(super().round, in_axes=(axes,), out_axes=(axes, 0))(state)
        return state, non_finite.any(0)


class MultiSeedTrainer(Runner):
    def __init__(self, members: Sequence[Trainer]) -> None:
        first = members[0]
        assert isinstance(first.collector, WorldCollector)
        self.members, self.config = members, first.config
        self.collector = MappedCollector(first.loop, first.collector.world, first.curriculum)
        states = [member.state for member in members]
        self.state = _by_axis(lambda *seeds: jnp.stack(seeds), states)
        self._unstack()  # which frees the members' own buffers

    def check(self) -> None:
        self._unstack()
        for member in self.members:
            member.check()

    def evaluate(self) -> Record | None:
        records = [member.evaluate() for member in self.members]
        self.state = self.state._replace(metric_sums=self.state.metric_sums.cleared())
        return records[0]

    def save(self) -> None:
        for seed, member in enumerate(self.members):
            storage = {dtype: rows[seed] for dtype, rows in self.state.storage.items()}
            member.state = member.state._replace(storage=storage)
            member.save()
            member.state = member.state._replace(storage={})

    def _unstack(self) -> None:
        """Give each member its own state, but for the replay, in one transfer from the device."""
        state = jax.device_get(self.state._replace(storage={}))
        for seed, member in enumerate(self.members):
            member.state = _by_axis(lambda leaf, seed=seed: leaf[seed].copy(), [state])


def _by_axis(function: Any, states: Sequence[LoopState]) -> LoopState:
    """`function` of the leaves that differ by seed. The others are the first state's."""
    return jax.tree.map(
        lambda axis, *leaves: leaves[0] if axis is None else function(*leaves),
        seed_axes(states[0]),
        *states,
        is_leaf=lambda axis: axis is None,
    )
