"""Train teams with a channel and without, and print their scores as a Markdown table.

    python benchmarks/channel_scores.py [ROW ...] [--seeds 200-204] [--out runs/channel]

Each row is a sweep, so a second run does only what is missing.
"""

import argparse
from pathlib import Path

import numpy as np

import coterie

TASKS = Path(__file__).with_name("channel_tasks.py")
DOORS = f"{TASKS}:Doors"
ANNEALED = {"learner.lr_decay_steps": 400_000}  # as the default does over its own, longer, run
EPISODES = 500
FIGURES = ("success", "cars_through", "speaking")


def talk(symbols, length=1, **more):
    return {"channel": {"symbols": symbols, "length": length, **more}}


def compared(name, algo, steps, channel, common=()):
    task = f"{TASKS}:{name.capitalize()}", algo, steps
    variants = {"silent": {}, "talking": channel, "seeing": {"env.sees_all": True}}
    return {
        f"{name}-{algo}-{variant}": (*task, dict(common) | changes)
        for variant, changes in variants.items()
    }


def junction(level, channel):
    task, changes = ("traffic-junction", None, None), {"env.level": level}
    return {f"{level}-silent": (*task, changes), f"{level}-talking": (*task, changes | channel)}


ROWS = {
    **compared("beacons", "mappo", 400_000, talk(256, 4)),
    **compared("beacons", "maddpg", 200_000, talk(256, 4)),
    **compared("doors", "mappo", 400_000, talk(16), ANNEALED),
    **compared("doors", "iql", 400_000, talk(16), ANNEALED),
    "doors-16": (DOORS, None, 50_000, talk(16) | {"env.agents": 16}),
    "doors-lossy": (DOORS, None, 400_000, talk(16, drop=0.2) | ANNEALED),
    "doors-cost": (DOORS, None, 600_000, talk(16, cost=0.25) | {"learner.lr_decay_steps": 600_000}),
    **junction("easy", talk(16, 2)),
    **junction("medium", talk(256)),
    **junction("hard", talk(16, 2)),
    **{
        f"reacher-{bits}": ("reacher-2x1", None, 100_000, talk(2**bits) | {"env.k": 0})
        for bits in (0, 1, 2, 4, 8)
    },
}


def row(name, seeds, out):
    environment, algo, steps, settings = ROWS[name]
    runs = coterie.sweep(
        environment,
        algos=algo and [algo],
        steps=steps,
        settings=settings,
        seeds=seeds,
        out=out / name,
    )
    scores = [coterie.evaluate(run, episodes=EPISODES) for run in runs]

    def each(key):
        values = [found[key] for found in scores if key in found]
        return f"{np.mean(values):.3g} ({min(values):.3g} to {max(values):.3g})" if values else ""

    seconds = np.mean([run.metrics[-1]["seconds"] for run in runs])
    return [name, str(len(runs)), f"{seconds:.0f}", *map(each, ("return_mean", *FIGURES))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--seeds", default="200-204")
    parser.add_argument("--out", type=Path, default=Path("runs/channel"))
    asked = parser.parse_args()
    if unknown := set(asked.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    header = ["Row", "Seeds", "Seconds", "return", *FIGURES]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name in asked.rows or ROWS:
        print(f"| {' | '.join(row(name, asked.seeds, asked.out))} |", flush=True)


if __name__ == "__main__":
    main()
