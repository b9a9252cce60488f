"""Turning Ctrl-C, SIGTERM and SIGHUP into a request to stop, so that the run can save first."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

STOPPING = b"Stopping after saving. Ctrl-C again quits at once.\n"


class StopRequested(Exception):
    """Abandons work that can be done again later, such as an evaluation."""


@contextlib.contextmanager
def deferred() -> Iterator[threading.Event]:
    """The event is set by the first signal. A second Ctrl-C interrupts at once."""
    asked, seen = threading.Event(), set[int]()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def handle(number: int, _: object) -> None:
        # The others often come twice: to the process, and to its group.
        if number == signal.SIGINT and number in seen:
            raise KeyboardInterrupt
        seen.add(number)
        if not asked.is_set():
            asked.set()
            with contextlib.suppress(OSError):  # unbuffered, as a print may have been interrupted
                os.write(2, STOPPING)

    numbers = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGHUP, and under nohup it is meant to be ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
