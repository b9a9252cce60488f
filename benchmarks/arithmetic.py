"""An update's share of the machine's matrix-multiply peak: `python benchmarks/arithmetic.py`.

The peak is the best that JAX reaches on large float32 products. An update's arithmetic is that of
the products in its compiled program, and its time is the whole update's, sampling and Adam too.
"""

import math
import re
import time

import jax
import numpy as np

from coterie._internal.compilation import compiled
from coterie.config.resolve import resolve
from coterie.training.collectors import WorldCollector
from coterie.training.loop import Loop

PAPER = {"algo": "maddpg", "recipe": "paper"}
CASES = {
    "MADDPG, 2 x 64, batch 1,024": ("speaker-listener", PAPER | {"learner.batch_size": 1024}),
    "MADDPG, 400-300, batch 100": (
        "reference",
        PAPER | {"learner.hidden": [400, 300], "learner.batch_size": 100},
    ),
    "COMIX on predator-prey": ("predator-prey", {"algo": "comix"}),
    "The pixel actor on reference-3d": ("reference-3d", {}),
}
UPDATES = 20  # in each timed call


def best_seconds(call, repeats=7):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - began)
    return min(times)


def peak():
    product, rates = compiled(lambda a, b: a @ b), []
    for side in (256, 512, 1024):
        square = jax.device_put(np.ones((side, side), np.float32))
        rates.append(2 * side**3 / best_seconds(lambda x=square: product(x, x), 30))
    return max(rates)


def flops(program):
    """Of the products in XLA's text. A loop of unknown length, as that of updates, counts once."""
    bodies = dict(re.findall(r"^(?:ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", program, re.M | re.S))
    found = re.findall(r"(%\S+) = \w+\[([\d,]*)\]", program)
    shapes = {name: [int(n) for n in sizes.split(",") if n] for name, sizes in found}

    def of_line(line):
        if dot := re.search(r"(%\S+) = \S+ dot\((%[^,]+),.*lhs_contracting_dims=\{(\d+)", line):
            return 2 * math.prod(shapes[dot[1]]) * shapes[dot[2]][int(dot[3])]
        trips = re.search(r'known_trip_count":\{"n":"(\d+)', line)
        called = re.findall(r"(?:calls|body|to_apply)=(%[\w.-]+)", line)
        return sum(map(of_body, called)) * (int(trips[1]) if trips else 1)

    def of_body(name):
        return sum(map(of_line, bodies[name].splitlines()))

    return of_body(re.search(r"^ENTRY (%\S+)", program, re.M)[1])


def update(env, settings):
    """The flops and the seconds of one."""
    config, world = resolve(env, {}, settings | {"run.envs": 16, "run.learning_starts": 10**6})
    loop = Loop(config, world)
    collector = WorldCollector(loop, world, None)
    state = collector.reset(loop.init()._replace(storage=loop.buffer.empty()), seed=0)
    state = state._replace(update_budget=np.int32(UPDATES * loop.update_cost), rounds=np.int32(999))
    state = jax.device_put(state)
    program = compiled(lambda state: loop.learn(state).learner).lower(state).compile()
    return flops(program.as_text()), best_seconds(lambda: program(state)) / UPDATES


if __name__ == "__main__":
    most = peak()
    print(f"Peak: {most / 1e9:.0f} GFLOPS")
    for title, case in CASES.items():
        work, seconds = update(*case)
        share = work / seconds / most
        print(f"{title}: {work / 1e6:.0f} MFLOP in {1e3 * seconds:.2f} ms, {share:.0%}", flush=True)
