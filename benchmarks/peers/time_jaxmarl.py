"""JaxMARL's side of W3."""

import jax
import jaxmarl
from compiled_loop import time_world
from stopwatch import serve
from workloads import HORIZON


def step_world(copies, seconds):
    env = jaxmarl.make("MPE_simple_reference_v3", action_type="Continuous", max_steps=HORIZON)

    def step(state, actions):
        worlds, key = state
        keys = jax.random.split(key, copies + 1)
        by_agent = dict(zip(env.agents, actions, strict=True))
        observations, worlds, rewards, *_ = jax.vmap(env.step)(keys[1:], worlds, by_agent)
        return (worlds, keys[0]), (observations, rewards)

    _, worlds = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), copies))
    shape = (len(env.agents), copies, *env.action_space(env.agents[0]).shape)
    time_world(step, (worlds, jax.random.key(1)), shape, copies, seconds)


if __name__ == "__main__":
    serve("jaxmarl", step_world)
