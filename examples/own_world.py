"""A world of one's own in JAX, which is compiled into the training loop.

    coterie train examples/own_world.py:make --steps 100000

Tugs bring a barge to a dock at the origin. Each pulls in one direction alone, and none can push,
so they must also stop it together. A current, new in each episode, carries the barge off.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

import coterie

TICK, DRAG, DOCK = 0.1, 1.0, 0.15  # seconds in a step, share of speed lost a second, dock's radius


def make(tugs=3, current=0.3):
    return Harbour(tugs, current)


class State(NamedTuple):
    """One copy of the world. Coterie maps the methods below over all of them."""

    position: jax.Array
    velocity: jax.Array
    current: jax.Array
    pulls: jax.Array


class Harbour(coterie.World):
    horizon = 50
    fps = 1 / TICK

    def __init__(self, tugs, current):
        self.tugs, self.current = tugs, current
        angles = 2 * np.pi * np.arange(tugs) / tugs
        self.ropes = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        crew = coterie.Group(
            agents=tuple(f"tug_{number}" for number in range(tugs)),
            observation_space=spaces.Box(-np.inf, np.inf, (4,)),
            action_space=spaces.Box(-1, 1, (1,)),  # from slack to full power
        )
        self.spec = coterie.EnvSpec(groups=(crew,), state_size=6)

    def reset(self, key):
        position, current = jax.random.uniform(key, (2, 2), minval=-1, maxval=1)
        return State(position, jnp.zeros(2), self.current * current, jnp.zeros(self.tugs))

    def step(self, state, actions, key):
        pulls = (actions[0][:, 0] + 1) / 2  # actions[0] is the first group's: (tugs, 1) in [-1, 1]
        force = 2 * pulls @ self.ropes + state.current - DRAG * state.velocity
        velocity = state.velocity + TICK * force
        position = state.position + TICK * velocity
        rewards = -jnp.linalg.norm(position) - 0.05 * pulls  # each tug pays for its own fuel
        return State(position, velocity, state.current, pulls), rewards

    def observe(self, state):
        barge = jnp.concatenate([state.position, state.velocity])
        # Only critics read the state, so it may hold what the tugs cannot see.
        return coterie.View.of(
            jnp.tile(barge, (self.tugs, 1)), state=jnp.concatenate([barge, state.current])
        )

    def measure(self, state):
        distance = jnp.linalg.norm(state.position)
        return {"distance": distance, "success": jnp.float32(distance < DOCK)}

    def draw(self, before, after):
        def pixel(point):
            return tuple(160 + 110 * point)

        picture = Image.new("RGB", (320, 320), "aliceblue")
        pen = ImageDraw.Draw(picture)
        pen.circle(pixel(np.zeros(2)), 110 * DOCK, outline="seagreen", width=3)
        for rope, pull in zip(self.ropes, after.pulls, strict=True):
            tug = pixel(after.position + (0.15 + 0.25 * pull) * rope)
            pen.line([pixel(after.position), tug], "grey", width=2)
            pen.circle(tug, 6, "tomato")
        pen.circle(pixel(after.position), 11, "midnightblue")
        yield np.asarray(picture)
