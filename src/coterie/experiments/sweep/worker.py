"""What runs inside a sweep's worker process."""

from contextlib import suppress

from coterie._internal import processes

if __name__ == "__main__":
    channel = processes.attach()  # before the slow import, as it makes us exit with the parent
    from coterie.experiments.sweep.job import train_seed_group

    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            channel.send(train_seed_group(channel.recv()))
