"""Milliseconds of one core for a gradient update, by algorithm, at equal sizes.

    python benchmarks/updates.py

It times the fused loop between two evaluations, with one copy and ten updates to a step, so that
the world and the evaluations cost next to nothing.
"""

import tempfile
import time

import coterie

CASES = {
    "comix against comix-amortised, tuned, batch 256": [
        ("predator-prey", algo, "tuned", {"learner.batch_size": 256})
        for algo in ("comix", "comix-amortised")
    ],
    "the same with the paper's recipe": [
        ("predator-prey", algo, "paper", {}) for algo in ("comix", "comix-amortised")
    ],
    "reference with 8 agents against 2": [
        ("reference", "maddpg-shared", "tuned", {"env.agents": agents}) for agents in (8, 2)
    ],
}


def milliseconds(env, algo, recipe, changes, seconds=3):
    marks = []

    def mark(record):
        marks.append((time.process_time(), record["updates"]))
        return marks[-1][0] - marks[0][0] > seconds

    settings = {"run.envs": 1, "run.steps_per_update": 0.1, "run.learning_starts": 0}
    settings |= {"run.eval_every": 20, "run.eval_episodes": 1, "run.replay_size": 1000, **changes}
    with tempfile.TemporaryDirectory() as out:
        coterie.train(
            env, algo=algo, recipe=recipe, settings=settings, out=out, callback=mark, progress=False
        )
    return 1000 * (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])


if __name__ == "__main__":
    for title, pair in CASES.items():
        slow, fast = (milliseconds(*case) for case in pair)
        print(f"{title}: {slow:.2f} ms and {fast:.2f} ms, {slow / fast:.1f}x", flush=True)
