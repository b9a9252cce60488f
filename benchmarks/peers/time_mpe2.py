"""mpe2's side of W3. It has no batches, so it steps one copy."""

from stopwatch import repeat_episode, serve
from workloads import HORIZON, pettingzoo_env


def step_world(copies, seconds):
    assert copies == 1
    env = pettingzoo_env("reference")
    plan = [{a: env.action_space(a).sample() for a in env.possible_agents} for _ in range(HORIZON)]
    repeat_episode(env, plan, copies, seconds)


if __name__ == "__main__":
    serve("mpe2", step_world)
