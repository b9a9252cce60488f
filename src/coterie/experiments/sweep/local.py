"""Running a sweep's jobs on this machine, in a process for each core."""

import contextlib
import os
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from itertools import chain

from coterie._internal import machine, processes
from coterie._internal.compilation import accelerator_memory
from coterie._internal.console import notice, size
from coterie.experiments.sweep import gpu
from coterie.experiments.sweep.job import POLL_SECONDS, Failure, FinishedJobs, Job, seed_groups

USABLE_MEMORY_FRACTION = 0.9

Outcome = futures.Future[list[Failure | None]]


class Worker(processes.WorkerProcess):
    """Trains one run after another, and so imports JAX only once."""

    def __init__(self, cores: Sequence[int], variables: Mapping[str, str]) -> None:
        with _pinned_to(cores):
            super().__init__(f"{__package__}.worker", variables)

    def train(self, jobs: Sequence[Job]) -> Outcome:
        """Each is awaited by a thread, since Windows cannot wait for several pipes at once."""
        self.send(jobs)
        outcome = Outcome()

        def await_reply() -> None:
            try:
                outcome.set_result(self.receive())
            except processes.WorkerDied as cause:
                outcome.set_result([Failure(f"Its process {cause}.")] * len(jobs))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=await_reply, daemon=True).start()
        return outcome

    def ask_to_stop(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.channel.send_bytes(b"")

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
    memory = USABLE_MEMORY_FRACTION * machine.free_system_memory()
    queue, workers = deque(seed_groups(jobs, mapped)), dict[int, Worker]()
    if max_workers is None and accelerator_memory() and len(queue) < len(jobs):
        max_workers = 1  # mapped seeds fill the GPU by themselves
    wanted = min(max_workers or machine.usable_cores(), len(queue))
    fitting = max(int(memory // min(job.point.memory_bytes for job in jobs)), 1)
    count, variables = gpu.divide(queue, min(wanted, fitting))
    if count < wanted:
        notice(
            f"Memory allows {count} at a time, not {wanted}. A lower run.replay_size allows more."
        )
    variables |= machine.core_share(max(machine.usable_cores() // count, 1))
    core_sets = divide_cores(count, machine.cores())
    _warn_of_disk(jobs)
    # By slot, which indexes `workers` and `core_sets` too.
    busy, outcomes = dict[int, list[Job]](), dict[int, Outcome]()
    try:
        while (queue or busy) and not asked_to_stop():
            for slot in set(range(count)) - busy.keys():
                if queue and (not busy or _all_fit([*chain(*busy.values(), queue[0])], memory)):
                    workers[slot] = workers.get(slot) or Worker(core_sets[slot], variables)
                    busy[slot] = queue.popleft()
                    outcomes[slot] = workers[slot].train(busy[slot])
            done, _ = futures.wait(outcomes.values(), POLL_SECONDS, futures.FIRST_COMPLETED)
            ended: list[tuple[Job, Failure | None]] = []
            # A worker that ends on the signal that stops the sweep has not failed.
            for slot in [slot for slot in busy if outcomes[slot] in done and not asked_to_stop()]:
                failures = outcomes.pop(slot).result()
                ended += zip(busy.pop(slot), failures, strict=True)
                if any(failures) or not queue:  # a failure may have corrupted the process
                    workers.pop(slot).kill()
            yield ended
    except KeyboardInterrupt:  # the second one, which does not wait
        outcomes.clear()
        raise
    finally:  # also on an error here, such as a closed terminal
        try:
            for slot in outcomes:
                workers[slot].ask_to_stop()
            while futures.wait(outcomes.values(), POLL_SECONDS).not_done:
                pass  # on Windows, Ctrl-C cannot interrupt a wait
        finally:
            for worker in workers.values():
                worker.kill()


def divide_cores(count: int, cores: Sequence[int]) -> list[Sequence[int]]:
    """Divide the cores among `count` workers. Robots and users' environments can use several."""
    return [cores[slot % len(cores) :: count] for slot in range(count)]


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
