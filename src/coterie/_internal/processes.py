"""Worker processes that never outlive their parent.

They are started afresh and not through `multiprocessing`, which would run the user's script again.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection


def spawn(module: str) -> tuple[subprocess.Popen[bytes], Connection]:
    """Run a module, which calls `attach` for its end of the channel."""
    ours, theirs = Pipe()
    command = [sys.executable, "-P", "-u", "-X", "faulthandler", "-m", module]
    with theirs:
        process = subprocess.Popen(
            [*command, str(theirs.fileno()), str(os.getpid())],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=2,  # our stdout is kept for results
            process_group=0,  # out of reach of Ctrl-C, so that runs can be saved first
        )
    return process, ours


def attach() -> Connection:
    descriptor, parent = map(int, sys.argv[1:])
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    return Connection(descriptor)


def cause_of(status: int) -> str:
    """How a process ended, to follow its name in a sentence."""
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    hint = ", which often means that memory ran out" if -status == signal.SIGKILL else ""
    return f"was killed by {names.get(-status, f'signal {-status}')}{hint}"


def _die_with(parent: int) -> None:
    """A closed channel would not reach a worker that is stuck inside a user's environment."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
