"""`predator-prey`: scripted prey, and predators who each see only what is near them."""

from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from coterie._internal.compilation import barrier
from coterie._internal.options import Options
from coterie.envs.agents import agent_names, concat_per_agent, move_space, vector_space
from coterie.envs.base import Frames
from coterie.envs.geometry import length, offsets, offsets_to_others
from coterie.envs.particle import physics
from coterie.envs.particle.physics import Bodies
from coterie.envs.world import World
from coterie.spec import Actions, EnvSpec, Group, View

RADII = PREDATOR_RADIUS, PREY_RADIUS, OBSTACLE_RADIUS = 0.075, 0.05, 0.2
CATCH_DISTANCE = PREDATOR_RADIUS + PREY_RADIUS
PREDATOR_THRUST, PREDATOR_SPEED, PREY_SPEED = 3.0, 1.0, 1.3
CANDIDATES = 100  # random offsets that the prey chooses from at each step
CATCH_REWARD = 10.0


class PredatorPreyOptions(Options):
    variant: Literal["released", "torus"] = "released"
    """The authors' code (an open plane, slow prey), or their paper's text (a torus, fast prey)."""
    predators: Literal[3, 6, 9] = 3
    """Predators. There is one prey and there are two obstacles for every three."""
    view_radius: Annotated[float, Field(ge=0)] | None = None
    """How far a predator sees. Unset: 1.5, or 0.874 on the torus, which covers 60% of it."""


class PredatorPrey(World):
    """The moving bodies are the predators, then the prey. The landmarks are obstacles."""

    horizon = physics.HORIZON
    dials = ("view_radius",)

    def __init__(self, options: PredatorPreyOptions) -> None:
        self.options, self.torus = options, options.variant == "torus"
        self.predators, self.prey = options.predators, options.predators // 3
        self.obstacles = 2 * self.prey
        default_radius = 0.874 if self.torus else 1.5
        self.view_radius = default_radius if options.view_radius is None else options.view_radius

        counts = [self.predators, self.prey, self.obstacles]
        radii = np.repeat(RADII, counts)
        self.radius_sums = radii[: -self.obstacles, None] + radii
        self.top_speed = np.repeat([PREDATOR_SPEED, PREY_SPEED], counts[:2])
        observation_space = vector_space(2 * (1 + sum(counts) + self.prey))
        team = Group(agent_names(self.predators), observation_space, move_space())
        self.spec = EnvSpec((team,), interchangeable=True)

    def reset(self, key: PRNGKeyArray) -> Bodies:
        moving = self.predators + self.prey
        return physics.random_bodies(key, moving, self.obstacles, landmark_range=0.9)

    def step(self, state: Bodies, actions: Actions, key: PRNGKeyArray) -> tuple[Bodies, Array]:
        to_all = self.offsets(state.position, jnp.concatenate([state.position, state.landmarks]))
        contacts = physics.contact_forces(to_all, self.radius_sums)
        thrust = jnp.concatenate([PREDATOR_THRUST * actions[0], self.prey_force(state, key)])
        state = physics.integrate(state, thrust + contacts, self.top_speed)
        state = state._replace(position=self.wrap(state.position))
        touching = length(self.offsets(*self.split(state.position))) < CATCH_DISTANCE
        return state, jnp.full(self.predators, CATCH_REWARD * touching.sum())

    def prey_force(self, state: Bodies, key: PRNGKeyArray) -> Float[Array, "prey 2"]:
        """The force on each prey: the best of some random offsets in the unit disc."""
        radius_squared, turns = jax.random.uniform(key, (2, self.prey, CANDIDATES))
        radius, angle = jnp.sqrt(radius_squared), 2 * jnp.pi * turns
        x, y = barrier(radius * jnp.cos(angle)), barrier(radius * jnp.sin(angle))
        predators, prey = self.split(state.position)
        to_predators = self.offsets(prey, predators)
        dx, dy = to_predators[..., 0, None] - x[:, None], to_predators[..., 1, None] - y[:, None]
        squared = self.wrap(dx) ** 2 + self.wrap(dy) ** 2  # (prey, predators, candidates)
        if self.torus:
            score, thrust = squared.min(axis=1), jnp.full(self.prey, 4.0)
        else:
            from_nearest = squared[jnp.arange(self.prey), length(to_predators).argmin(axis=1)]
            safe = squared.min(axis=1) >= CATCH_DISTANCE**2
            score, thrust = jnp.where(safe, from_nearest, -1), safe.any(axis=1)
        best = (jnp.arange(self.prey), score.argmax(axis=1))
        return thrust[:, None] * jnp.stack([x[best], y[best]], axis=1)

    def observe(self, state: Bodies) -> View:
        predators, prey = self.split(state.position)
        velocity, prey_velocity = self.split(state.velocity)
        obstacles, to_prey = self.offsets(predators, state.landmarks), self.offsets(predators, prey)
        allies = self.wrap(offsets_to_others(predators))

        def visible(offset: Array) -> Array:
            return (length(offset) <= self.view_radius)[..., None]

        nearby = [offset * visible(offset) for offset in (obstacles, allies, to_prey)]
        nearby.append(prey_velocity * visible(to_prey))
        return View.of(concat_per_agent(velocity, predators, *nearby))

    def split(self, rows: Array) -> tuple[Array, Array]:
        """The predators' rows, and the prey's."""
        return rows[: self.predators], rows[self.predators :]

    def offsets(self, origins: Array, targets: Array) -> Array:
        return self.wrap(offsets(origins, targets))

    def wrap(self, vectors: Array) -> Array:
        """On the torus, the equivalent position or offset within [-1, 1]."""
        return vectors - 2 * (vectors / 2).round() if self.torus else vectors

    def draw(self, before: Bodies, after: Bodies) -> Frames:
        from coterie.envs.particle.drawing import draw_predator_prey

        # On the torus, a body that crosses an edge is shown taking the short way.
        moved = self.wrap(after.position - before.position)
        start = before._replace(position=after.position - moved)
        return draw_predator_prey(start, after, self.predators, RADII, self.view_radius, self.torus)
