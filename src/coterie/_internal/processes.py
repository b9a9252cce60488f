"""Worker processes that never outlive their parent.

They are started afresh and not through `multiprocessing`, which would run the user's script again.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

EXIT_SECONDS = 2  # how long a worker gets to end by itself, before it is killed


class WorkerDied(Exception):
    """A worker process ended before it replied. The text says how."""


class WorkerProcess:
    """The parent's handle on a process that runs `module`, and exchanges pickles with it."""

    def __init__(self, module: str) -> None:
        self.process, self.channel = _spawn(module)
        self.read_bytes: Callable[[], bytes] = self.channel.recv_bytes
        # Also runs if the handle is garbage-collected, or the parent exits.
        self.close = weakref.finalize(self, _stop, self.channel, self.process)

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # `receive` will find out why
            self.channel.send_bytes(pickle.dumps(message))

    def receive(self) -> Any:
        try:
            reply = self.read_bytes()
        except (EOFError, OSError):
            self.close()
            raise WorkerDied(_cause_of(self.process.wait())) from None
        return pickle.loads(reply)


def _spawn(module: str) -> tuple[subprocess.Popen[bytes], Connection]:
    """Run a module, which calls `attach` for its end of the channel."""
    parent_end, child_end = Pipe()
    command = [sys.executable, "-P", "-u", "-X", "faulthandler", "-m", module]
    with child_end:
        process = subprocess.Popen(
            [*command, str(child_end.fileno()), str(os.getpid())],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            pass_fds=[child_end.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=2,  # our stdout is kept for results
            process_group=0,  # out of reach of Ctrl-C, so that runs can be saved first
        )
    return process, parent_end


def attach() -> Connection:
    """In a worker: its end of the channel. From now on it exits when its parent does."""
    descriptor, parent = map(int, sys.argv[1:])
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
    return Connection(descriptor)


def _cause_of(status: int) -> str:
    """How a process ended, to follow its name in a sentence."""
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    hint = ", which often means that memory ran out" if -status == signal.SIGKILL else ""
    return f"was killed by {names.get(-status, f'signal {-status}')}{hint}"


def _stop(channel: Connection, process: subprocess.Popen[bytes]) -> None:
    channel.close()
    try:
        process.wait(EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _exit_with_parent(parent: int) -> None:
    """A closed channel would not reach a worker that is stuck inside a user's environment."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
