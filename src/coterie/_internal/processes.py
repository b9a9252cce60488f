"""Worker processes that never outlive their parent.

They are started afresh and not through `multiprocessing`, which would run the user's script again.
They talk over their standard input and output, the only files that every system hands down.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from coterie._internal.streams import tolerate_closed_output

EXIT_SECONDS = 2  # how long a worker gets to end by itself, before it is killed
HEADER = b"\0coterie "  # then a message's length, to the end of the line


class WorkerDied(Exception):
    """A worker process ended before it replied. The text says how."""


class Channel:
    """Messages over a pair of pipes, with the methods of `multiprocessing`'s connections."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer

    def fileno(self) -> int:
        return self._reader.fileno()

    def send(self, message: Any) -> None:
        self.send_bytes(pickle.dumps(message))

    def recv(self) -> Any:
        return pickle.loads(self.recv_bytes())

    def send_bytes(self, data: bytes) -> None:
        try:
            self._writer.write(b"%b%d\n%b" % (HEADER, len(data), data))
            self._writer.flush()
        except OSError, ValueError:  # a broken pipe is EINVAL on Windows
            raise BrokenPipeError from None

    def recv_bytes(self) -> bytes:
        with suppress(OSError, ValueError):
            while line := self._reader.readline():
                printed, header, length = line.partition(HEADER)
                if printed:  # as the worker started, before it took its stdout for this
                    with suppress(OSError):
                        os.write(2, printed)
                if header and len(data := self._reader.read(int(length))) == int(length):
                    return data
        raise EOFError

    def close(self) -> None:
        # Under the buffers, whose locks another thread may hold.
        for pipe in (self._writer, self._reader):
            pipe.raw.close()  # type: ignore[attr-defined]


class WorkerProcess:
    """The parent's handle on a process that runs `module`, which calls `attach`."""

    def __init__(self, module: str, variables: Mapping[str, str] | None = None) -> None:
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        self.process = process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-X", "faulthandler", "-m", module, str(os.getpid())],
            env={**os.environ, "PYTHONPATH": path, **(variables or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Out of reach of Ctrl-C, so that runs can be saved first. The second is for Windows.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdout and process.stdin
        self.channel = Channel(process.stdout, process.stdin)
        self.read_bytes: Callable[[], bytes] = self.channel.recv_bytes
        # Also runs if the handle is garbage-collected, or the parent exits.
        self.close = weakref.finalize(self, _stop, self.channel, process)

    def send(self, message: Any) -> None:
        with suppress(BrokenPipeError):  # `receive` will find out why
            self.channel.send(message)

    def receive(self) -> Any:
        try:
            reply = self.read_bytes()
        except EOFError:
            self.close()
            raise WorkerDied(_cause_of(self.process.wait())) from None
        return pickle.loads(reply)


def attach() -> Channel:
    """In a worker: its end of the channel. From now on it exits when its parent does."""
    threading.Thread(target=_exit_with_parent, args=(int(sys.argv[1]),), daemon=True).start()
    _leave_signals_to_parent()
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)  # the parent's stdout is kept for results
    sys.stdout = sys.stderr
    tolerate_closed_output()
    return channel


def _leave_signals_to_parent() -> None:
    """A scheduler signals every process of a job at once, and the parent needs us as it saves."""
    worker = os.getpid()

    def ignore(number: int, _: object) -> None:  # SIG_IGN would pass to a simulator's processes
        if os.getpid() != worker:  # as this does to a fork
            os._exit(128 + number)

    for number in {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, ignore)


def _cause_of(status: int) -> str:
    """How a process ended, to follow its name in a sentence."""
    if status >= 0:
        return f"exited with status {status}"
    name = {number.value: number.name for number in signal.Signals}.get(-status)
    hint = ", which often means that memory ran out" if name == "SIGKILL" else ""
    return f"was killed by {name or f'signal {-status}'}{hint}"


def _stop(channel: Channel, process: subprocess.Popen[bytes]) -> None:
    channel.close()
    try:
        process.wait(EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _exit_with_parent(pid: int) -> None:
    """A closed channel would not reach a worker that is stuck inside a user's environment."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)  # on Windows, `os.getppid` never changes
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)
