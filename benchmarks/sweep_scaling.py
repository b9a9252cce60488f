"""How much sooner a sweep ends than the same runs, one after another.

    python benchmarks/sweep_scaling.py [--env reference] [--seeds 10] [--steps N] [--cores 2]

The runs one after another are timed twice: as `coterie train` commands, and as a loop in one
Python process, which imports only once. The compilation cache is filled first, for all alike.
It needs an idle Linux machine. It exits with 1 if the commands take under 0.9x for each core.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

TARGET_PER_CORE = 0.9
LOOP = """
import coterie
for seed in range({seeds}):
    coterie.train({env!r}, seed=seed, steps={steps}, out=f"loop/seed-{{seed}}")
"""


def timed(folder, *commands):
    began = time.perf_counter()
    for words in commands:
        line = [sys.executable, *map(str, words)]
        done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
    return time.perf_counter() - began


def weights(folder):
    return {run.name: load_file(run / "policy.safetensors") for run in folder.rglob("seed-*")}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--env", default="reference")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, help="by default the environment's own")
    parser.add_argument("--cores", type=int, default=2)
    asked = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))[: asked.cores]
    os.sched_setaffinity(0, cores)

    train, sweep = (["-m", "coterie", command, asked.env] for command in ("train", "sweep"))
    length = ["--steps", asked.steps] if asked.steps else []
    contenders = {
        "sweep": [[*sweep, *length, "--seeds", asked.seeds, "--out", "sweep"]],
        "commands": [
            [*train, *length, "--seed", seed, "--out", f"commands/seed-{seed}"]
            for seed in range(asked.seeds)
        ],
        "loop": [["-c", LOOP.format(**vars(asked))]],
    }
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        timed(folder, [*train, "--steps", 2000, "--out", "warm"])
        for name, commands in contenders.items():
            seconds[name] = timed(folder, *commands)
            print(
                f"{name:9}{seconds[name]:7.1f} s  {seconds[name] / seconds['sweep']:.2f}x",
                flush=True,
            )
            np.testing.assert_equal(weights(Path(folder, name)), weights(Path(folder, "sweep")))
    print(f"The weights are the same. {asked.seeds} seeds of {asked.env}, on {len(cores)} cores.")
    sys.exit(seconds["commands"] / seconds["sweep"] < TARGET_PER_CORE * len(cores))


if __name__ == "__main__":
    main()
