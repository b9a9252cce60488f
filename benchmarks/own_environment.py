"""Steps a second, end to end, on a PettingZoo environment: `python benchmarks/own_environment.py`.

MADDPG on mpe2's continuous speaker-listener, with 2 x 64 networks, batches of 1,024, 10 copies and
an update every 100 steps. Pin it with `taskset` to choose the cores. It also times the launch of a
team of 100 like agents.
"""

import tempfile
import time

from mpe2 import simple_speaker_listener_v4, simple_spread_v4

import coterie

SETTINGS = {
    "env.continuous_actions": True,
    "learner.hidden": [64, 64],
    "learner.batch_size": 1024,
    "run.envs": 10,
    "run.steps_per_update": 100,
}


def train(make, **request):
    with tempfile.TemporaryDirectory() as out:
        return coterie.train(make, out=out, progress=False, **request).metrics


if __name__ == "__main__":
    make = simple_speaker_listener_v4.parallel_env
    first, *_, last = train(make, algo="maddpg", steps=100_000, settings=SETTINGS)
    speed = (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])
    print(f"{speed:,.0f} steps a second, evaluations included", flush=True)

    began = time.perf_counter()
    crowd = {"env.N": 100, "env.max_cycles": 25, "run.eval_episodes": 1}
    (last,) = train(simple_spread_v4.parallel_env, steps=440, settings=crowd)
    print(f"100 agents: {last['updates']} updates within {time.perf_counter() - began:.0f} s")
