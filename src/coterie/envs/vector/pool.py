"""The worker processes that step copies of an environment, as their parent sees them."""

import math
import os
import select
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from coterie._internal.machine import usable_cores
from coterie._internal.processes import Channel, WorkerDied, WorkerProcess
from coterie.errors import RunError

FIXED_OVERHEAD = 100e-6  # seconds that using workers adds to a step, with a margin for their start
OVERHEAD_PER_WORKER = 30e-6
BUSY_WAIT_SECONDS = 3e-3  # long enough to last through a learner's update


def best_worker_count(copies: int, step_seconds: float) -> int:
    """How many workers, beside this process, make a step of all the copies quickest."""

    def seconds(workers: int) -> float:
        overhead = FIXED_OVERHEAD + workers * OVERHEAD_PER_WORKER if workers else 0
        return math.ceil(copies / (workers + 1)) * step_seconds + overhead

    return min(range(min(usable_cores(), copies)), key=seconds)


def busy_wait_reader(channel: Channel) -> Callable[[], bytes]:
    """Like `recv_bytes`, but polls at first: waking a process can take longer than a step."""
    if not hasattr(select, "poll"):  # Windows cannot poll a pipe
        return channel.recv_bytes
    poll = select.poll()
    poll.register(channel, select.POLLIN)

    def read() -> bytes:
        deadline = time.perf_counter() + BUSY_WAIT_SECONDS
        while not poll.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()
        return channel.recv_bytes()

    return read


class EnvWorker(WorkerProcess):
    """A process that serves one request at a time, by calling a method of a `ShardServer`."""

    def __init__(self) -> None:
        super().__init__(f"{__package__}.worker")
        self.read_bytes, self._reply_pending = busy_wait_reader(self.channel), False
        self.ref_count = 0  # the vector environments that use it

    @property
    def is_idle(self) -> bool:
        return not self._reply_pending and self.process.poll() is None

    def request(self, shard_id: int, method: str, *arguments: Any) -> None:
        if self._reply_pending:  # to a step that an error elsewhere cut short
            self._reply()
        self._reply_pending = True
        self.send((shard_id, method, arguments))

    def finish_request(self) -> None:
        """Wait for any reply that is due, and drop it."""
        if self._reply_pending:
            with suppress(RunError):
                self._reply()

    def result(self) -> Any:
        """What the latest request returned. An exception in the worker is raised here."""
        if isinstance(reply := self._reply(), Exception):
            raise reply
        return reply

    def _reply(self) -> Any:
        try:
            reply = self.receive()
        except WorkerDied as cause:
            raise RunError(f"A worker process that steps the environment {cause}.") from None
        self._reply_pending = False
        return reply


class WorkerPool:
    """One environment's workers. Its vector environments share them, so a second opens quickly."""

    def __init__(self) -> None:
        self._workers: weakref.WeakSet[EnvWorker] = weakref.WeakSet()

    def acquire(self, count: int) -> list[EnvWorker]:
        acquired = [worker for worker in self._workers if worker.is_idle][:count]
        acquired += [EnvWorker() for _ in range(count - len(acquired))]
        self._workers.update(acquired)
        for worker in acquired:
            worker.ref_count += 1
        return acquired

    def release(self, workers: list[EnvWorker]) -> None:
        for worker in workers:
            worker.ref_count -= 1
            if not worker.ref_count:
                worker.close()
