"""What runs inside a sweep's worker process."""

from contextlib import suppress

from coterie import processes

if __name__ == "__main__":
    channel = processes.attach()
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            channel.send(channel.recv().carry_out())
