"""Copies of a user's environment, divided between this process and its workers."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import count, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from coterie._internal.pickling import pickle_by_value
from coterie.envs.adapters.pettingzoo.arrays import Parcel, arrays_in, map_arrays
from coterie.envs.adapters.pettingzoo.batch import Batch
from coterie.envs.adapters.pettingzoo.blueprint import Blueprint
from coterie.envs.adapters.pettingzoo.pool import Pool, Worker
from coterie.envs.adapters.pettingzoo.rehearsal import rehearse
from coterie.envs.base import Step, VectorEnv
from coterie.errors import RunError
from coterie.spec import Actions, View

_keys = count()  # tell apart the simulators that share a worker


class Unshippable(Exception):
    """The environment cannot be made in a worker, though it may work in this process."""


class Remote(NamedTuple):
    """A worker, with its rows of the simulator's arrays."""

    worker: Worker
    actions: Parcel
    results: Parcel


class PettingZooVectorEnv(VectorEnv):
    """Each copy is seeded by its own number, so where it runs makes no difference."""

    def __init__(
        self,
        blueprint: Blueprint,
        pool: Pool,
        copies: int,
        max_steps: int,
        render: bool,
        workers: int,
    ) -> None:
        self._key, self._groups = next(_keys), blueprint.spec.groups
        self._actions = blueprint.spec.zero_actions(copies)
        self._out = blueprint.blank_step(copies)
        # Rounding up gives any odd copy to this process, which starts its share soonest.
        edges = [-(-copies * share // (workers + 1)) for share in range(workers + 2)]
        ours, *theirs = (slice(*pair) for pair in pairwise(edges))
        self._our_actions = map_arrays(itemgetter(ours), self._actions)
        self._remotes: list[Remote] = []

        with ExitStack() as cleanup:
            if workers:
                shipped = _shipped(blueprint)
                hired = pool.hire(workers)
                cleanup.callback(pool.release, hired)
                for worker, rows in zip(hired, theirs, strict=True):
                    worker.ask(self._key, "open", shipped, range(copies)[rows], max_steps)
                    cleanup.callback(self._dismiss, worker, self._key)
                    self._remotes.append(self._remote(worker, rows))
            out = map_arrays(itemgetter(ours), self._out)
            self._batch = Batch(blueprint, range(copies)[ours], out, max_steps, render)
            cleanup.callback(self._batch.close)
            self._vet(blueprint)
            self._cleanup = cleanup.pop_all()

    @property
    def workers(self) -> list[int]:
        """The process id of each worker in use."""
        return [remote.worker.process.pid for remote in self._remotes]

    def reset(self, seed: int) -> View:
        for remote in self._remotes:
            remote.worker.ask(self._key, "reset", int(seed))
        self._batch.reset(int(seed))
        self._gather()
        return map_arrays(np.ndarray.copy, self._out.view)

    def step(self, actions: Actions) -> Step:
        for group, buffer, flats in zip(self._groups, self._actions, actions, strict=True):
            buffer[:] = flats
            if np.isnan(buffer).any():  # or the environment would get the blame
                agent = group.agents[np.argwhere(np.isnan(buffer))[0, 1]]
                raise RunError(f"The action of agent '{agent}' is NaN: its policy has diverged.")
        for remote in self._remotes:
            remote.worker.ask(self._key, "step", remote.actions.pack())
        self._batch.step(self._our_actions)
        self._gather()
        return map_arrays(np.ndarray.copy, self._out)

    def frames(self) -> Iterable[np.ndarray]:
        frame = self._batch.instances[0].frame
        return [] if frame is None else [frame]

    def close(self) -> None:
        self._cleanup.close()

    def _vet(self, blueprint: Blueprint) -> None:
        """Wait until the workers have made their copies, and see that they are like ours."""
        workers = [remote.worker for remote in self._remotes]
        for worker in workers:
            _answer_or_give_up(worker)
        if workers and workers[-1].users == 1:  # else an earlier simulator has tried it
            workers[-1].ask(self._key, "rehearse")
            ours = rehearse(blueprint)
            # An environment that ignores its seed differs from itself too, and may use workers.
            if _answer_or_give_up(workers[-1]) != ours and rehearse(blueprint) == ours:
                raise Unshippable("it plays differently there. Was its module changed once loaded?")

    def _gather(self) -> None:
        for remote in self._remotes:
            remote.results.unpack(remote.worker.answer())

    def _remote(self, worker: Worker, rows: slice) -> Remote:
        actions, results = (map_arrays(itemgetter(rows), t) for t in (self._actions, self._out))
        return Remote(worker, Parcel(arrays_in(actions)), Parcel(arrays_in(results)))

    @staticmethod
    def _dismiss(worker: Worker, key: int) -> None:
        if worker.is_idle:  # one that is dead or stuck must not hold up the run's end
            worker.ask(key, "close")
            with suppress(Exception):
                worker.answer()


def _answer_or_give_up(worker: Worker) -> object:
    try:
        return worker.answer()
    except Exception as error:
        if not worker.is_idle:  # it died, as this process might if it tried the same
            raise
        raise Unshippable(repr(error)) from error


def _shipped(blueprint: Blueprint) -> bytes:
    try:
        return pickle_by_value(blueprint)
    except Exception as error:
        raise Unshippable(repr(error)) from error
