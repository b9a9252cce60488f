"""What runs inside a sweep's worker process."""

from contextlib import suppress

from coterie._internal import processes

if __name__ == "__main__":
    channel = processes.attach()
    from coterie.experiments.sweep.job import (
        carry_out,  # slow, so only once we would die with the parent
    )

    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            channel.send(carry_out(channel.recv()))
