"""Steps a second of Coterie's robots, beside bare `mujoco.batch` and Farama's MaMuJoCo.

    python benchmarks/robot_stepping.py [--copies 16 64] [--seconds 5] [--cpu-time]

All play random actions. Bare physics replays the states that Coterie's copies went through, since
a step's cost depends on the robot's contacts. All but the last column use one core.
"""

import argparse
import contextlib
import io
import itertools
import os
import time

import mujoco
import numpy as np
from mujoco.batch import Batch

from coterie.envs import robots

with contextlib.redirect_stderr(io.StringIO()):  # it prints a notice
    from gymnasium_robotics import mamujoco_v1

PEERS = {
    "half-cheetah-2x3": ("HalfCheetah", "2x3"),
    "hopper-3x1": ("Hopper", "3x1"),
    "ant-4x2": ("Ant", "4x2"),
}
ROUND = 25  # steps that each contender takes in its turn
COLUMNS = ("robot", "copies", "steps/s", "of bare", "x MaMuJoCo", "x on all cores")


def random_actions(robot, copies):
    rng = np.random.default_rng(0)
    shapes = [(copies, group.size, group.action_size) for group in robot.spec.groups]
    while True:
        yield tuple(rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)


def race(name, copies, seconds, clock):
    """Steps a second of each contender. They take turns, so that noise falls on all alike."""
    cores = os.sched_getaffinity(0)
    one_core = {min(cores)}
    robot = robots.make(name)
    threaded = robot.vector_env(copies, robot.horizon)
    os.sched_setaffinity(0, one_core)
    single, scout = (robot.vector_env(copies, robot.horizon) for _ in range(2))
    for simulator in (threaded, single, scout):
        simulator.reset(0)
    bare = Batch(robot.model, copies, nthread=1)
    peer = mamujoco_v1.parallel_env(*PEERS[name])
    peer.reset(seed=0)

    def scout_ahead(actions):
        """The state before a step, holding that step's controls."""
        state = scout.physics.state.copy()
        scout.step(actions)
        bare.state[:] = state
        for group, moves in zip(robot.spec.groups, actions, strict=True):
            bare.ctrl[:, [robot.body_parts[agent].controls for agent in group.agents]] = moves
        return bare.state.copy()

    def step_bare(state):
        bare.state[:] = state
        bare.step(nstep=robot.frame_skip)

    def step_peer(actions):
        _, _, terminated, truncated, _ = peer.step(actions)
        if any(terminated.values()) or any(truncated.values()):
            peer.reset()

    spent, steps = {}, 0

    def measure(contender, step, inputs):
        start = clock()
        for value in inputs:
            step(value)
        spent[contender] = spent.get(contender, 0) + clock() - start

    source = random_actions(robot, copies)
    while sum(spent.values()) < seconds:
        plan = list(itertools.islice(source, ROUND))
        one_by_one = [
            dict(zip(robot.spec.agents, itertools.chain(*moves), strict=True))
            for actions in plan
            for moves in zip(*actions, strict=True)
        ]
        os.sched_setaffinity(0, one_core)
        measure("bare", step_bare, [scout_ahead(actions) for actions in plan])
        measure("single", single.step, plan)
        measure("peer", step_peer, one_by_one)
        os.sched_setaffinity(0, cores)
        measure("threaded", threaded.step, plan)
        steps += ROUND * copies
    return {contender: steps / total for contender, total in spent.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--copies", type=int, nargs="+", default=[16, 64])
    parser.add_argument("--seconds", type=float, default=5, help="for each row")
    parser.add_argument("--cpu-time", action="store_true", help="steadier on a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter

    log = mujoco.MjLogConfig.get()  # the peer's HalfCheetah draws a warning from MuJoCo
    log.logto_console = log.logto_file = False
    log.set()

    row = "{:<18}{:>7}{:>10}{:>9}{:>12}{:>16}".format
    print(row(*COLUMNS))
    for name, copies in itertools.product(PEERS, arguments.copies):
        rate = race(name, copies, arguments.seconds, clock)
        ours = rate["single"]
        scaling = "-" if arguments.cpu_time else f"{rate['threaded'] / ours:.2f}"
        ratios = f"{ours / rate['bare']:.0%}", f"{ours / rate['peer']:.2f}", scaling
        print(row(name, copies, f"{ours:,.0f}", *ratios), flush=True)


if __name__ == "__main__":
    main()
