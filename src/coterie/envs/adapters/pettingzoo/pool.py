"""Starting, talking to and stopping worker processes."""

import math
import os
import pickle
import select
import subprocess
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from coterie._internal import processes
from coterie._internal.machine import usable_cores
from coterie.errors import RunError

WAKE_SECONDS = 100e-6  # what using workers at all adds to a step, with a margin for their start
MESSAGE_SECONDS = 30e-6  # what each worker adds
AWAKE_SECONDS = 3e-3  # long enough to last through an update
GRACE_SECONDS = 2  # for a worker to end by itself


def best_worker_count(copies: int, step_seconds: float) -> int:
    """How many workers, beside this process, make a step of all the copies quickest."""

    def seconds(workers: int) -> float:
        overhead = WAKE_SECONDS + workers * MESSAGE_SECONDS if workers else 0
        return math.ceil(copies / (workers + 1)) * step_seconds + overhead

    return min(range(min(usable_cores(), copies)), key=seconds)


def listener(channel: Connection) -> Callable[[], bytes]:
    """`recv_bytes`, but awake at first: waking a process takes longer than many a step does."""
    poll = select.poll()
    poll.register(channel, select.POLLIN)

    def listen() -> bytes:
        deadline = time.perf_counter() + AWAKE_SECONDS
        while not poll.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()
        return channel.recv_bytes()

    return listen


class Worker:
    """A process that answers one request at a time."""

    def __init__(self) -> None:
        self.process, self._channel = processes.spawn(f"{__package__}.worker")
        self._listen, self._owes_reply = listener(self._channel), False
        self.stop = weakref.finalize(self, _stop, self._channel, self.process)
        self.users = 0

    @property
    def is_idle(self) -> bool:
        return not self._owes_reply and self.process.poll() is None

    def ask(self, key: int, request: str, *arguments: Any) -> None:
        if self._owes_reply:  # to a step that an error elsewhere cut short
            self._receive()
        self._owes_reply = True
        with suppress(ConnectionError):  # `answer` will find out why
            self._channel.send_bytes(pickle.dumps((key, request, arguments)))

    def answer(self) -> Any:
        reply = self._receive()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _receive(self) -> Any:
        try:
            reply = self._listen()
        except (EOFError, OSError):
            self.stop()
            cause = processes.cause_of(self.process.returncode)
            raise RunError(f"A worker process that steps the environment {cause}.") from None
        self._owes_reply = False
        return pickle.loads(reply)


class Pool:
    """The workers of one environment. Its simulators share them, so a second one opens quickly."""

    def __init__(self) -> None:
        self._workers: weakref.WeakSet[Worker] = weakref.WeakSet()

    def hire(self, count: int) -> list[Worker]:
        hired = [worker for worker in self._workers if worker.is_idle][:count]
        hired += [Worker() for _ in range(count - len(hired))]
        self._workers.update(hired)
        for worker in hired:
            worker.users += 1
        return hired

    def release(self, workers: list[Worker]) -> None:
        for worker in workers:
            worker.users -= 1
            if not worker.users:
                worker.stop()


def _stop(channel: Connection, process: subprocess.Popen[bytes]) -> None:
    channel.close()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
