"""Copies of a host environment, divided between this process and its workers."""

import warnings
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count, pairwise
from operator import itemgetter
from typing import NamedTuple, NoReturn

import numpy as np

from coterie._internal.pickling import pickle_by_value
from coterie.envs.base import NO_LIMIT, CopyLimits, Environment, Frames, Step, VectorEnv
from coterie.envs.vector.arrays import ArrayPacker, map_arrays
from coterie.envs.vector.limits import find_limits
from coterie.envs.vector.pool import EnvWorker, WorkerPool, best_worker_count
from coterie.envs.vector.shard import CopyFactory, Shard, trajectory_hash
from coterie.errors import InputError, RunError
from coterie.spec import Actions, View

_ids = count()  # tell apart the vector environments that share a worker


class CannotUseWorkers(Exception):
    """The environment cannot be made in a worker, though it may work in this process."""


class HostEnvironment(Environment):
    """An environment whose copies are Python objects, each of which takes `step_seconds` a step.

    `workers` is how many processes step copies beside this one; None takes whatever is fastest.
    """

    def __init__(self, factory: CopyFactory, step_seconds: float, workers: int | None) -> None:
        self.spec, self._factory, self._step_seconds = factory.spec, factory, step_seconds
        self._workers = workers
        self._pool = WorkerPool()
        self._limits = CopyLimits(self.eval_copies, None, False)

    def find_limits(self, wanted: int) -> CopyLimits:
        def open_copies(copies: int, workers: int) -> VectorEnv:
            return HostVectorEnv(self._factory, self._pool, copies, NO_LIMIT, False, workers)

        return find_limits(open_copies, self.spec, wanted)

    def keep_to(self, limits: CopyLimits) -> None:
        self._limits, self.eval_copies = limits, min(type(self).eval_copies, limits.envs)

    def vector_env(self, copies: int, max_steps: int, *, render: bool = False) -> VectorEnv:
        if render:  # watching plays too few episodes to repay starting workers
            workers = 0
        elif self._workers is None:
            workers = best_worker_count(copies, self._step_seconds)
        else:
            workers = min(self._workers, copies - 1)
        start = partial(HostVectorEnv, self._factory, self._pool, copies, max_steps, render)
        if self._limits.share_envs:  # no room for the further copy that would verify a worker
            return start((copies - 1) // (self._limits.envs_per_process or copies))
        try:
            return start(workers, verify=True)
        except CannotUseWorkers as reason:
            self._workers = 0
            warnings.warn(
                f"The environment cannot run in workers, so all copies run here: {reason}",
                stacklevel=2,
            )
        return start(0)


class RemoteShard(NamedTuple):
    """A worker, with its rows of the vector environment's arrays."""

    worker: EnvWorker
    actions: ArrayPacker
    results: ArrayPacker


class HostVectorEnv(VectorEnv):
    """Each copy is seeded by its own index, so the process that steps it makes no difference."""

    def __init__(
        self,
        factory: CopyFactory,
        pool: WorkerPool,
        copies: int,
        max_steps: int,
        render: bool,
        workers: int,
        verify: bool = False,
    ) -> None:
        self._id, self._groups = next(_ids), factory.spec.groups
        self._actions, self._out = factory.spec.zero_actions(copies), factory.zero_step(copies)
        # Rounding up gives any odd copy to this process, which starts its shard soonest.
        edges = [-(-copies * shard // (workers + 1)) for shard in range(workers + 2)]
        local_rows, *remote_rows = (slice(*pair) for pair in pairwise(edges))
        self._remotes: list[RemoteShard] = []

        with ExitStack() as cleanup:
            if workers:
                pickled = _pickle_for_workers(factory)
                acquired = pool.acquire(workers)
                cleanup.callback(pool.release, acquired)
                for worker, rows in zip(acquired, remote_rows, strict=True):
                    worker.request(self._id, "open", pickled, range(copies)[rows], max_steps)
                    cleanup.callback(_close_remote_shard, worker, self._id)
                    self._remotes.append(RemoteShard(worker, *map(ArrayPacker, self._rows(rows))))
            self._local_actions, out = self._rows(local_rows)
            try:
                self._local = Shard(factory, range(copies)[local_rows], out, max_steps, render)
                cleanup.callback(self._local.close)
                for remote in self._remotes:
                    _startup_result(remote.worker)
            except Exception:
                for worker in (remote.worker for remote in self._remotes):
                    worker.finish_request()  # so that it closes whatever it goes on to make
                raise
            if verify:
                self._verify_workers(factory)
            self._cleanup = cleanup.pop_all()

    def __reduce__(self) -> NoReturn:
        raise InputError("This cannot be copied or pickled. Copy your own environment instead.")

    @property
    def worker_pids(self) -> list[int]:
        return [remote.worker.process.pid for remote in self._remotes]

    def reset(self, seed: int) -> View:
        for remote in self._remotes:
            remote.worker.request(self._id, "reset", int(seed))
        self._local.reset(int(seed))
        self._gather()
        return map_arrays(np.ndarray.copy, self._out.view)

    def step(self, actions: Actions) -> Step:
        for group, buffer, flat in zip(self._groups, self._actions, actions, strict=True):
            buffer[:] = flat
            if np.isnan(buffer).any():  # or the environment would get the blame
                agent = group.agents[np.argwhere(np.isnan(buffer))[0, 1]]
                raise RunError(f"The action of agent '{agent}' is NaN: its policy has diverged.")
        for remote in self._remotes:
            remote.worker.request(self._id, "step", remote.actions.pack())
        self._local.step(self._local_actions)
        self._gather()
        return map_arrays(np.ndarray.copy, self._out)

    def frames(self) -> Frames:
        return self._local.frames()

    def close(self) -> None:
        self._cleanup.close()

    def _rows(self, rows: slice) -> tuple[Actions, Step]:
        return map_arrays(itemgetter(rows), (self._actions, self._out))

    def _gather(self) -> None:
        for remote in self._remotes:
            remote.results.unpack(remote.worker.result())

    def _verify_workers(self, factory: CopyFactory) -> None:
        """Check that their copies behave as ours do."""
        workers = [remote.worker for remote in self._remotes]
        if workers and workers[-1].ref_count == 1:  # else an earlier vector environment has checked
            workers[-1].request(self._id, "trajectory_hash")
            local = trajectory_hash(factory)
            # An environment that ignores its seed differs from itself too, and may use workers.
            if _startup_result(workers[-1]) != local and trajectory_hash(factory) == local:
                raise CannotUseWorkers(
                    "it plays differently there. Was its module changed once loaded?"
                )


def _pickle_for_workers(factory: CopyFactory) -> bytes:
    try:
        return pickle_by_value(factory)
    except Exception as error:
        raise CannotUseWorkers(repr(error)) from error


def _startup_result(worker: EnvWorker) -> object:
    try:
        return worker.result()
    except Exception as error:
        if not worker.is_idle:  # it died, as this process might if it tried the same
            raise
        raise CannotUseWorkers(repr(error)) from error


def _close_remote_shard(worker: EnvWorker, shard_id: int) -> None:
    if worker.is_idle:  # one that is dead or stuck must not hold up the run's end
        worker.request(shard_id, "close")
        with suppress(Exception):
            worker.result()
