"""Running a sweep's jobs on this machine, in a process for each core."""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from multiprocessing import connection

from coterie._internal import machine, processes
from coterie._internal.compilation import accelerator_memory
from coterie._internal.console import notice, size
from coterie.experiments.sweep.job import POLL_SECONDS, Failure, FinishedJobs, Job, seed_groups

USABLE_MEMORY_FRACTION = 0.9


class Worker(processes.WorkerProcess):
    """Trains one run after another, and so imports JAX only once."""

    def __init__(self, cores: Sequence[int]) -> None:
        with _pinned_to(cores):
            super().__init__(f"{__package__}.worker")

    def outcome(self, jobs: Sequence[Job]) -> list[Failure | None]:
        try:
            return self.receive()
        except processes.WorkerDied as cause:
            return [Failure(f"Its process {cause}.")] * len(jobs)

    def kill(self) -> None:
        self.process.kill()
        self.close()


def run_locally(
    jobs: Sequence[Job],
    max_workers: int | None,
    asked_to_stop: Callable[[], bool],
    mapped: int | None = None,
) -> FinishedJobs:
    """Train the jobs in worker processes, as many at a time as cores, memory and disk allow."""
    memory = USABLE_MEMORY_FRACTION * machine.free_memory()
    queue, workers = deque(seed_groups(jobs, mapped)), dict[int, Worker]()
    if max_workers is None and accelerator_memory() and len(queue) < len(jobs):
        max_workers = 1  # mapped seeds fill the GPU by themselves
    wanted = min(max_workers or machine.usable_cores(), len(queue))
    core_sets = divide_cores(_worker_count(jobs, wanted, memory), machine.cores())
    _warn_of_disk(jobs)
    busy: dict[int, list[Job]] = {}  # by slot, which indexes `workers` and `core_sets` too
    try:
        while (queue or busy) and not asked_to_stop():
            for slot in set(range(len(core_sets))) - busy.keys():
                if queue and (not busy or _all_fit([*chain(*busy.values(), queue[0])], memory)):
                    workers[slot] = workers.get(slot) or Worker(core_sets[slot])
                    busy[slot] = queue.popleft()
                    workers[slot].send(busy[slot])
            ready = connection.wait([workers[slot].channel for slot in busy], POLL_SECONDS)
            ended: list[tuple[Job, Failure | None]] = []
            for slot in [slot for slot in busy if workers[slot].channel in ready]:
                failures = workers[slot].outcome(busy[slot])
                ended += zip(busy.pop(slot), failures, strict=True)
                if any(failures) or not queue:  # a failure may have corrupted the process
                    workers.pop(slot).kill()
            yield ended
        for slot in busy:
            workers[slot].process.terminate()  # a run takes this as a request to save and stop
        for slot in busy:
            workers[slot].outcome(busy[slot])
    finally:
        for worker in workers.values():
            worker.kill()


def divide_cores(count: int, cores: Sequence[int]) -> list[Sequence[int]]:
    """Divide the cores among `count` workers. Robots and users' environments can use several."""
    return [cores[slot % len(cores) :: count] for slot in range(count)]


def _worker_count(jobs: Sequence[Job], wanted: int, memory: float) -> int:
    allowed = max(int(memory // min(job.point.memory_bytes for job in jobs)), 1)
    if allowed < wanted:
        notice(
            f"Memory allows {allowed} at a time, not {wanted}. A lower run.replay_size allows more."
        )
    return min(wanted, allowed)


def _all_fit(jobs: Sequence[Job], memory: float) -> bool:
    needed, free = sum(job.point.disk_bytes for job in jobs), shutil.disk_usage(jobs[0].run).free
    return sum(job.point.memory_bytes for job in jobs) <= memory and needed <= free


def _warn_of_disk(jobs: Sequence[Job]) -> None:
    needed, free = sum(job.point.disk_bytes for job in jobs), shutil.disk_usage(jobs[0].run).free
    if needed > free:
        notice(
            f"Checkpoints may take up to {size(needed)}, and {size(free)} of disk is free. Lower "
            "run.replay_size, or delete the checkpoint folders of runs as they finish."
        )


@contextlib.contextmanager
def _pinned_to(cores: Sequence[int]) -> Iterator[None]:
    """A new process, and every thread that it makes, inherits the CPU affinity of its parent."""
    pin, before = getattr(os, "sched_setaffinity", lambda *_: None), machine.cores()
    pin(0, cores)
    try:
        yield
    finally:
        pin(0, before)
