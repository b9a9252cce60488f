"""Starting, talking to and stopping worker processes."""

import math
import os
import pickle
import signal
import subprocess
import sys
import weakref
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from coterie import machine
from coterie.errors import RunError

WAKE_SECONDS = 250e-6  # what using workers at all adds to a step, with a margin for their start
MESSAGE_SECONDS = 40e-6  # what each worker adds
GRACE_SECONDS = 2  # for a worker to end by itself


def best_worker_count(copies: int, step_seconds: float) -> int:
    """How many workers, beside this process, make a step of all the copies quickest."""

    def seconds(workers: int) -> float:
        overhead = WAKE_SECONDS + workers * MESSAGE_SECONDS if workers else 0
        return math.ceil(copies / (workers + 1)) * step_seconds + overhead

    return min(range(min(usable_cores(), copies)), key=seconds)


def usable_cores() -> int:
    cores = len(machine.cores())
    with suppress(OSError, ValueError):  # a container may have a quota below its affinity
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


class Worker:
    """A process that answers one request at a time.

    It is started afresh and not through `multiprocessing`, which would run the user's script again.
    """

    def __init__(self) -> None:
        self._channel, theirs = Pipe()
        command = [sys.executable, "-P", "-u", "-X", "faulthandler", "-m", f"{__package__}.worker"]
        with theirs:
            self.process = subprocess.Popen(
                [*command, str(theirs.fileno()), str(os.getpid())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # our stdout is kept for results
                process_group=0,  # out of reach of Ctrl-C, so that the run can save itself first
            )
        self._owes_reply = False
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
            reply = self._channel.recv_bytes()
        except (EOFError, OSError):
            self.stop()
            cause = _cause(self.process.returncode)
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


def _cause(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    hint = ", which often means that memory ran out" if -status == signal.SIGKILL else ""
    return f"was killed by {names.get(-status, f'signal {-status}')}{hint}"
