"""`spread`: cover every landmark without colliding."""

from collections.abc import Iterable
from typing import Annotated

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from coterie._internal.options import Options
from coterie.envs.particle import physics
from coterie.envs.particle.physics import Bodies
from coterie.envs.vectors import (
    agent_names,
    length,
    move_space,
    offsets,
    others,
    readings,
    vector_space,
)
from coterie.envs.world import World
from coterie.spec import Actions, EnvSpec, Group, View

RADIUS = 0.15


class SpreadOptions(Options):
    agents: Annotated[int, Field(ge=2, le=64)] = 3
    """Agents, and as many landmarks."""


class Spread(World):
    horizon = physics.HORIZON

    def __init__(self, options: SpreadOptions) -> None:
        self.options, self.count = options, options.agents
        names, sees = agent_names(self.count), vector_space(2 + 4 * self.count)
        self.spec = EnvSpec((Group(names, sees, move_space()),), state_size=6 * self.count)

    def reset(self, key: PRNGKeyArray) -> Bodies:
        return physics.scatter(key, self.count, self.count)

    def step(self, state: Bodies, actions: Actions, key: PRNGKeyArray) -> tuple[Bodies, Array]:
        contacts = physics.contact_forces(offsets(state.position, state.position), 2 * RADIUS)
        state = physics.push(state, physics.THRUST * actions[0] + contacts)
        return state, self.reward(state)

    def reward(self, state: Bodies) -> Float[Array, " agents"]:
        collisions = (length(self.to_others(state)) < 2 * RADIUS).sum(axis=1)
        return -0.5 * self.gaps(state).sum() - 0.5 * collisions

    def observe(self, state: Bodies) -> View:
        landmarks = offsets(state.position, state.landmarks)
        return View.of(
            readings(state.velocity, state.position, landmarks, self.to_others(state)),
            state=jnp.concatenate(state).ravel(),
        )

    def measure(self, state: Bodies) -> dict[str, Array]:
        return {"covered": jnp.mean(self.gaps(state) < RADIUS)}

    def gaps(self, state: Bodies) -> Float[Array, " landmarks"]:
        """From each landmark to the agent nearest it."""
        return length(offsets(state.landmarks, state.position)).min(axis=1)

    def to_others(self, state: Bodies) -> Float[Array, "agents others 2"]:
        return state.position[others(self.count)] - state.position[:, None]

    def draw(self, before: Bodies, after: Bodies) -> Iterable[np.ndarray]:
        from coterie.envs.particle.drawing import draw_spread

        return draw_spread(self, before, after)
