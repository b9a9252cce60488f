"""What checkpoints cost with a million Humanoid transitions, and whether memory stays flat.

    python benchmarks/checkpoints.py

Humanoid acts at random and learns next to nothing here, so replay fills many times faster than
in a real run, which makes the share of time that checkpoints take an upper bound.
"""

import resource
import tempfile
import time

import psutil

import coterie
from coterie.training.trainer import Trainer


def humanoid(out):
    spent, save = [], Trainer.save

    def timed(trainer):
        began = time.perf_counter()
        save(trainer)
        spent.append((time.perf_counter() - began, trainer.replay_bytes))

    Trainer.save = timed
    settings = {"run.steps_per_update": 100_000, "run.eval_every": 10**6, "run.envs": 64}
    settings |= {"learner.random_steps": 10**7, "run.replay_size": 10**6}
    run = coterie.train("humanoid-9-8", steps=1_100_000, settings=settings, out=out, progress=False)
    Trainer.save = save
    coterie.resume(run, steps=1_101_000, progress=False)
    saving, wall = sum(seconds for seconds, _ in spent), run.metrics[-2]["seconds"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{len(spent)} checkpoints took {saving:.1f} s of {wall:.0f} s: {saving / wall:.1%}")
    print(f"Replay {spent[0][1] / 1e9:.2f} GB; peak memory, a resume included, {peak / 1e9:.2f} GB")


def flatness(out):
    used = []
    coterie.train(
        "reference",
        steps=10 * coterie.listing()["environments"]["reference"]["steps"],
        settings={"run.checkpoint_seconds": 2},
        out=out,
        callback=lambda record: used.append(psutil.Process().memory_info().rss / 1e6),
        progress=False,
    )
    tenths = " ".join(f"{megabytes:.0f}" for megabytes in used[:: len(used) // 10][1:] + used[-1:])
    print(f"MB in use at each tenth of a tenfold `reference` run: {tenths}")


if __name__ == "__main__":
    for measure in (flatness, humanoid):
        with tempfile.TemporaryDirectory() as folder:
            measure(folder)
