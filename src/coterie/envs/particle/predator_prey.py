"""`predator-prey`: scripted prey, and predators who each see only what is near them."""

from collections.abc import Iterable
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from coterie._internal.compilation import barrier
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

PREDATOR_RADIUS, PREY_RADIUS, OBSTACLE_RADIUS = 0.075, 0.05, 0.2
TOUCH = PREDATOR_RADIUS + PREY_RADIUS
PREDATOR_THRUST, PREDATOR_SPEED, PREY_SPEED = 3.0, 1.0, 1.3
ESCAPES = 100  # offsets that the prey weighs at each step
CATCH_REWARD = 10.0


class PredatorPreyOptions(Options):
    variant: Literal["released", "torus"] = "released"
    """The authors' code (an open plane, slow prey), or their paper's text (a torus, fast prey)."""
    predators: Literal[3, 6, 9] = 3
    """Predators. There is one prey and there are two obstacles for every three."""
    view_radius: Annotated[float, Field(ge=0)] | None = None
    """How far a predator sees. Unset: 1.5, or 0.874 on the torus, which covers 60% of it."""


class PredatorPrey(World):
    """The movers are the predators, then the prey. The landmarks are obstacles."""

    horizon = physics.HORIZON
    dials = ("view_radius",)

    def __init__(self, options: PredatorPreyOptions) -> None:
        self.options, self.torus = options, options.variant == "torus"
        self.predators, self.prey = options.predators, options.predators // 3
        self.obstacles = 2 * self.prey
        usual_radius = 0.874 if self.torus else 1.5
        self.view_radius = usual_radius if options.view_radius is None else options.view_radius

        counts = [self.predators, self.prey, self.obstacles]
        radii = np.repeat([PREDATOR_RADIUS, PREY_RADIUS, OBSTACLE_RADIUS], counts)
        self.reach = radii[: -self.obstacles, None] + radii
        self.top_speed = np.repeat([PREDATOR_SPEED, PREY_SPEED], counts[:2])
        sees = vector_space(2 * (1 + sum(counts) + self.prey))
        team = Group(agent_names(self.predators), sees, move_space())
        self.spec = EnvSpec((team,), interchangeable=True)

    def reset(self, key: PRNGKeyArray) -> Bodies:
        return physics.scatter(key, self.predators + self.prey, self.obstacles, landmark_range=0.9)

    def step(self, state: Bodies, actions: Actions, key: PRNGKeyArray) -> tuple[Bodies, Array]:
        everything = jnp.concatenate([state.position, state.landmarks])
        contacts = physics.contact_forces(self.offsets(state.position, everything), self.reach)
        thrust = jnp.concatenate([PREDATOR_THRUST * actions[0], self.flee(state, key)])
        state = physics.push(state, thrust + contacts, self.top_speed)
        state = state._replace(position=self.wrap(state.position))
        touching = length(self.offsets(*self.sides(state.position))) < TOUCH
        return state, jnp.full(self.predators, CATCH_REWARD * touching.sum())

    def flee(self, state: Bodies, key: PRNGKeyArray) -> Float[Array, "prey 2"]:
        """The force on each prey: the best of some random offsets in the unit disc."""
        area, turn = jax.random.uniform(key, (2, self.prey, ESCAPES))
        x, y = (barrier(jnp.sqrt(area) * wave(2 * jnp.pi * turn)) for wave in (jnp.cos, jnp.sin))
        predators, prey = self.sides(state.position)
        hunters = self.offsets(prey, predators)
        gap_x, gap_y = hunters[..., 0, None] - x[:, None], hunters[..., 1, None] - y[:, None]
        gaps = self.wrap(gap_x) ** 2 + self.wrap(gap_y) ** 2  # squared: (prey, predators, escapes)
        if self.torus:
            score, thrust = gaps.min(axis=1), jnp.full(self.prey, 4.0)
        else:
            from_nearest = gaps[jnp.arange(self.prey), length(hunters).argmin(axis=1)]
            safe = gaps.min(axis=1) >= TOUCH**2
            score, thrust = jnp.where(safe, from_nearest, -1), safe.any(axis=1)
        best = (jnp.arange(self.prey), score.argmax(axis=1))
        return thrust[:, None] * jnp.stack([x[best], y[best]], axis=1)

    def observe(self, state: Bodies) -> View:
        (predators, prey), (speeds, prey_speeds) = map(self.sides, (state.position, state.velocity))
        obstacles, to_prey = self.offsets(predators, state.landmarks), self.offsets(predators, prey)
        allies = self.wrap(predators[others(self.predators)] - predators[:, None])

        def seen(offset: Array) -> Array:
            return (length(offset) <= self.view_radius)[..., None]

        nearby = (offset * seen(offset) for offset in (obstacles, allies, to_prey))
        return View.of(readings(speeds, predators, *nearby, prey_speeds * seen(to_prey)))

    def sides(self, movers: Array) -> tuple[Array, Array]:
        return movers[: self.predators], movers[self.predators :]

    def offsets(self, origins: Array, targets: Array) -> Array:
        return self.wrap(offsets(origins, targets))

    def wrap(self, vectors: Array) -> Array:
        """On the torus, the shortest equivalent of an offset, which is also a position's home."""
        return vectors - 2 * (vectors / 2).round() if self.torus else vectors

    def draw(self, before: Bodies, after: Bodies) -> Iterable[np.ndarray]:
        from coterie.envs.particle.drawing import draw_chase

        return draw_chase(self, before, after)
