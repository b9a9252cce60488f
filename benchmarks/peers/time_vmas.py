"""VMAS's side of W3."""

import vmas
from stopwatch import repeat_episode, serve
from workloads import HORIZON


def step_world(copies, seconds):
    env = vmas.make_env("simple_reference", copies, max_steps=HORIZON, seed=0)
    repeat_episode(env, [env.get_random_actions() for _ in range(HORIZON)], copies, seconds)


if __name__ == "__main__":
    serve("vmas", step_world)
