"""What a channel adds to the time of an update: `python benchmarks/channel_speed.py`."""

import time
from pathlib import Path

import jax
import numpy as np

from coterie._internal.compilation import compiled, random_key
from coterie._internal.entry_points import working
from coterie.config.resolve import resolve
from coterie.learners.replay import Experience
from coterie.training.collectors import WorldCollector
from coterie.training.loop import Loop

DOORS = f"{Path(__file__).with_name('channel_tasks.py')}:Doors"
CASES = [
    ("spread", {"algo": "maddpg"}, 8),
    ("spread", {"algo": "facmaddpg"}, 8),
    (DOORS, {"algo": "mappo"}, 8),
    (DOORS, {"algo": "vdn"}, 8),
    (DOORS, {"algo": "ippo", "env.agents": 16}, 8),
    ("traffic-junction", {"env.level": "medium"}, 256),
]


def timer(environment, flags):
    """Gives a function that times some updates, on a buffer that play has filled."""
    config, world = resolve(environment, {}, flags)
    loop = Loop(config, world)
    collector = WorldCollector(loop, world, None)
    state = collector.reset(loop.init()._replace(storage=loop.buffer.empty()), 0)
    state = collector.run(state, loop.first_update)
    count = 1 if config.on_policy else 50

    def updates(state):
        experience = Experience(loop.buffer, state.storage, state.rounds)

        def update(index, learner):
            key = jax.random.fold_in(random_key(0), index)
            return loop.learner.update(learner, experience, np.float32(0), key)

        return jax.lax.fori_loop(0, count, update, state.learner)

    run = compiled(updates)

    def milliseconds():
        start = time.process_time()
        jax.block_until_ready(run(state))
        return 1000 * (time.process_time() - start) / count

    return milliseconds


def main():
    print("| Task | Settings | Symbols | Silent, ms | Talking, ms | Ratio |\n" + "|---" * 6 + "|")
    for environment, flags, symbols in CASES:
        timers = [timer(environment, flags | {"channel.symbols": n}) for n in (1, symbols)]
        silent, talking = np.median([[each() for each in timers] for _ in range(15)], axis=0)
        settings = ", ".join(f"{key}={value}" for key, value in flags.items())
        name, times = environment.rpartition(":")[2], f"{silent:.3g} | {talking:.3g}"
        print(f"| {name} | {settings} | {symbols} | {times} | {talking / silent:.2f} |", flush=True)


if __name__ == "__main__":
    with working():
        main()
