"""Running a sweep's jobs on this machine, in a process for each core."""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain
from multiprocessing import connection

from coterie._internal import machine, processes
from coterie._internal.compilation import accelerator_memory
from coterie._internal.console import notice, size
from coterie.experiments.sweep.job import LOOK_SECONDS, Ended, Failure, Job, loads

USABLE_MEMORY = 0.9


class Worker:
    """A process that trains one run after another, and so imports JAX only once."""

    def __init__(self, cores: Sequence[int]) -> None:
        with _confined_to(cores):
            self.process, self.channel = processes.spawn(f"{__package__}.worker")

    def give(self, load: Sequence[Job]) -> None:
        with contextlib.suppress(ConnectionError):  # `outcome` will find out why
            self.channel.send(load)

    def outcome(self, load: Sequence[Job]) -> list[Failure | None]:
        try:
            return self.channel.recv()
        except (EOFError, OSError):
            return [Failure(f"Its process {processes.cause_of(self.process.wait())}.")] * len(load)

    def close(self) -> None:
        self.channel.close()
        self.process.kill()
        self.process.wait()


def run_locally(
    jobs: Sequence[Job],
    workers: int | None,
    asked_to_stop: Callable[[], bool],
    mapped: int | None = None,
) -> Generator[Ended, None, None]:
    """Train the jobs, and yield at least every LOOK_SECONDS until all have ended or stopped."""
    memory = USABLE_MEMORY * machine.free_memory()
    queue, pool = deque(loads(jobs, mapped)), dict[int, Worker]()
    if workers is None and accelerator_memory() and len(queue) < len(jobs):
        workers = 1  # mapped seeds fill the GPU by themselves
    wanted = min(workers or machine.usable_cores(), len(queue))
    shares = core_shares(_worker_count(jobs, wanted, memory), machine.cores())
    _warn_of_disk(jobs)
    busy: dict[int, list[Job]] = {}  # like the pool, by the number of a share of the cores
    try:
        while (queue or busy) and not asked_to_stop():
            for slot in set(range(len(shares))) - busy.keys():
                if queue and (not busy or _fit([*chain(*busy.values(), queue[0])], memory)):
                    pool[slot] = pool.get(slot) or Worker(shares[slot])
                    busy[slot] = queue.popleft()
                    pool[slot].give(busy[slot])
            ready = connection.wait([pool[slot].channel for slot in busy], LOOK_SECONDS)
            ended: Ended = []
            for slot in [slot for slot in busy if pool[slot].channel in ready]:
                failures = pool[slot].outcome(busy[slot])
                ended += zip(busy.pop(slot), failures, strict=True)
                if any(failures) or not queue:  # a failure may have left the process unsound
                    pool.pop(slot).close()
            yield ended
        for slot in busy:
            pool[slot].process.terminate()  # a run takes this as a request to save and stop
        for slot in busy:
            pool[slot].outcome(busy[slot])
    finally:
        for worker in pool.values():
            worker.close()


def core_shares(count: int, cores: Sequence[int]) -> list[Sequence[int]]:
    """A core each. With fewer workers than cores, robots and users' environments use the rest."""
    return [cores[slot % len(cores) :: count] for slot in range(count)]


def _worker_count(jobs: Sequence[Job], wanted: int, memory: float) -> int:
    room = max(int(memory // min(job.memory for job in jobs)), 1)
    if room < wanted:
        notice(
            f"Memory allows {room} at a time, not {wanted}. A lower run.replay_size allows more."
        )
    return min(wanted, room)


def _fit(jobs: Sequence[Job], memory: float) -> bool:
    disk = shutil.disk_usage(jobs[0].run).free
    return sum(job.memory for job in jobs) <= memory and sum(job.disk for job in jobs) <= disk


def _warn_of_disk(jobs: Sequence[Job]) -> None:
    needed, free = sum(job.disk for job in jobs), shutil.disk_usage(jobs[0].run).free
    if needed > free:
        notice(
            f"Checkpoints may take up to {size(needed)}, and {size(free)} of disk is free. Lower "
            "run.replay_size, or delete the checkpoint folders of runs as they finish."
        )


@contextlib.contextmanager
def _confined_to(cores: Sequence[int]) -> Iterator[None]:
    """A new process, and every thread that it makes, inherits the cores of its starter."""
    pin, before = getattr(os, "sched_setaffinity", lambda *_: None), machine.cores()
    pin(0, cores)
    try:
        yield
    finally:
        pin(0, before)
