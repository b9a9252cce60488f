"""Train the general default on other people's tasks, and print its scores as a Markdown table.

    pip install -e ".[benchmarks]"
    python benchmarks/general_default.py [TASK ...] [--seeds 200-202] [--out runs/general]

Each task is a sweep with no setting but its length, so a second run does only what is missing.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

import coterie
from coterie.evaluation.api import open_run
from coterie.evaluation.players import random_player

EPISODES, SEED = 200, 0


class Task(NamedTuple):
    environment: str
    steps: int | None  # None: the default's own
    score: str = "return_mean"
    published: str = ""


def multiwalker():
    from pettingzoo.sisl import multiwalker_v10

    return multiwalker_v10.parallel_env()


def speaker_listener():
    from mpe2 import simple_speaker_listener_v4

    return simple_speaker_listener_v4.parallel_env()


FORAGING = "gym/lbforaging:Foraging-8x8-2p-2f-coop-v3"
TASKS = {
    "foraging": Task(FORAGING, 1_000_000, "return_sum", "1.00 at 20M"),
    "rware": Task("gym/rware:rware-tiny-4ag-v2", 3_000_000, "return_sum", "42 at 20M"),
    "2s3z": Task("jaxmarl/smax/2s3z", 500_000, "success", "0.95 at 0.9M"),
    "3s5z": Task("jaxmarl/smax/3s5z", 2_000_000, "success", "1.0 at 5M"),
    "smacv2": Task("jaxmarl/smax/smacv2_5_units", 5_000_000, "success", "0.82 at 10M"),
    "overcooked": Task("jaxmarl/overcooked/cramped_room", 1_000_000, published="240 at 3M"),
    "navigation": Task("vmas/navigation", None),
    "balance": Task("vmas/balance", None),
    "multiwalker": Task(f"{__file__}:multiwalker", 1_000_000, published="40 at 1M, older version"),
    "pendulum": Task("gym/Pendulum-v1", 100_000),
    "lunar-lander": Task("gym/LunarLander-v3", None),
    "speaker-listener": Task(f"{__file__}:speaker_listener", 200_000, "last_reward"),
    "spread": Task("spread", None),
    "predator-prey": Task("predator-prey", None),
    "hopper": Task("hopper-3x1", None),
}


def score(run, name, *, random=False):
    opened = open_run(run, False, None, None)
    player = random_player(opened.spec) if random else opened.player
    long_episodes = run.metrics[-1]["episode_length"] > 300
    with opened.evaluator(EPISODES // (5 if long_episodes else 1), SEED) as evaluator:
        if name != "last_reward":
            return evaluator.score(player, SEED).scores[name]
        steps = evaluator.play(player, SEED)
        ends = [p.step.reward[p.step.done & p.scored.any(1)].mean(1) for p in steps]
        return np.concatenate(ends).mean()


def row(name, seeds, out):
    task = TASKS[name]
    runs = coterie.sweep(
        task.environment, recipe="general", steps=task.steps, seeds=seeds, out=out / name
    )
    scores, last = [score(run, task.score) for run in runs], [run.metrics[-1] for run in runs]
    return [
        name,
        f"`{runs[0].config['algo']}`",
        f"{last[0]['step'] / 1e6:.2g}M",
        f"{np.mean([record['seconds'] for record in last]):.0f}",
        f"{np.mean(scores):.3g}",
        "; ".join(f"{each:.3g}" for each in scores),
        f"{score(runs[0], task.score, random=True):.3g}",
        task.published,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)}")
    parser.add_argument("--seeds", default="200-202")
    parser.add_argument("--out", type=Path, default=Path("runs/general"))
    asked = parser.parse_args()
    if unknown := set(asked.tasks) - set(TASKS):
        parser.error(f"there is no task {min(unknown)}")
    header = ["Task", "Algorithm", "Steps", "Seconds", "Mean", "Each seed", "Random", "Published"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name in asked.tasks or TASKS:
        print(f"| {' | '.join(row(name, asked.seeds, asked.out))} |", flush=True)


if __name__ == "__main__":
    main()
