"""`spread`: cover every landmark without colliding."""

from typing import Annotated

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from coterie._internal.options import Options
from coterie.envs.agents import agent_names, concat_per_agent, move_space, vector_space
from coterie.envs.base import Frames
from coterie.envs.geometry import length, offsets, offsets_to_others
from coterie.envs.particle import physics
from coterie.envs.particle.physics import Bodies
from coterie.envs.world import World
from coterie.spec import Actions, EnvSpec, Group, View

RADIUS = 0.15


class SpreadOptions(Options):
    agents: Annotated[int, Field(ge=2, le=64)] = 3
    """Agents, and as many landmarks."""


class Spread(World):
    horizon = physics.HORIZON

    def __init__(self, options: SpreadOptions) -> None:
        self.options, count = options, options.agents
        team = Group(agent_names(count), vector_space(2 + 4 * count), move_space())
        self.spec = EnvSpec((team,), state_size=6 * count)

    def reset(self, key: PRNGKeyArray) -> Bodies:
        return physics.random_bodies(key, self.options.agents, self.options.agents)

    def step(self, state: Bodies, actions: Actions, key: PRNGKeyArray) -> tuple[Bodies, Array]:
        contacts = physics.contact_forces(offsets(state.position, state.position), 2 * RADIUS)
        state = physics.integrate(state, physics.THRUST * actions[0] + contacts)
        return state, self.reward(state)

    def reward(self, state: Bodies) -> Float[Array, " agents"]:
        collisions = (length(offsets_to_others(state.position)) < 2 * RADIUS).sum(axis=1)
        return -0.5 * self.nearest_distances(state).sum() - 0.5 * collisions

    def observe(self, state: Bodies) -> View:
        landmarks = offsets(state.position, state.landmarks)
        others = offsets_to_others(state.position)
        return View.of(
            concat_per_agent(state.velocity, state.position, landmarks, others),
            state=jnp.concatenate(state).ravel(),
        )

    def measure(self, state: Bodies) -> dict[str, Array]:
        return {"covered": jnp.mean(self.nearest_distances(state) < RADIUS)}

    def nearest_distances(self, state: Bodies) -> Float[Array, " landmarks"]:
        """From each landmark to the agent nearest it."""
        return length(offsets(state.landmarks, state.position)).min(axis=1)

    def draw(self, before: Bodies, after: Bodies) -> Frames:
        from coterie.envs.particle.drawing import draw_spread

        return draw_spread(before, after, RADIUS)
