"""What runs inside a sweep's worker process."""

import pickle
import signal
import threading
from contextlib import suppress
from queue import SimpleQueue

from coterie._internal import processes


def listen(channel: processes.Channel, requests: SimpleQueue[bytes]) -> None:
    """Pass on groups of jobs. An empty message asks to save and stop, as Windows has no signal."""
    with suppress(EOFError):
        while request := channel.recv_bytes():
            requests.put(request)
        signal.raise_signal(signal.SIGTERM)
    requests.put(b"")


def serve(channel: processes.Channel) -> None:
    requests = SimpleQueue[bytes]()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(ConnectionError, KeyboardInterrupt):
        threading.Thread(target=listen, args=(channel, requests), daemon=True).start()
        from coterie.experiments.sweep.job import train_seed_group  # slow, so after `attach`

        while request := requests.get():
            channel.send(train_seed_group(pickle.loads(request)))


if __name__ == "__main__":
    serve(processes.attach())
