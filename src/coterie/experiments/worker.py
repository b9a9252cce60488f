"""What runs inside a sweep's worker: `python -m coterie.experiments.worker CHANNEL PARENT`."""

import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from coterie.envs.zoo.worker import _die_with as die_with

if __name__ == "__main__":
    descriptor, parent = map(int, sys.argv[1:])
    os.set_inheritable(descriptor, False)
    threading.Thread(target=die_with, args=(parent,), daemon=True).start()
    channel = Connection(descriptor)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            channel.send(channel.recv().carry_out())
