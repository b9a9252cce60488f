"""How soon 100 like agents in a PettingZoo environment start to train, with the defaults.

    python benchmarks/own_environment.py

Steps a second on a PettingZoo environment are in `peers/compare.py`.
"""

import tempfile
import time

from mpe2 import simple_spread_v4

import coterie

CROWD = {"env.N": 100, "env.max_cycles": 25, "run.eval_episodes": 1}

if __name__ == "__main__":
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        make = simple_spread_v4.parallel_env
        (last,) = coterie.train(make, steps=440, settings=CROWD, out=out, progress=False).metrics
    print(f"100 agents: {last['updates']} updates within {time.perf_counter() - began:.0f} s")
