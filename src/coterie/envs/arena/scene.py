"""What is in the arena, and where it lies as seen by a robot."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

WALL = 1.3  # from the centre to each wall
WALL_HEIGHT = 0.24
BALL_RADIUS = 0.1
ROBOT_RADIUS = 0.1
POSITION_LIMIT = WALL - 2 * ROBOT_RADIUS  # how far from the centre a robot gets, along each axis


class Scene(NamedTuple):
    position: Float[Array, "robots 2"]
    heading: Float[Array, " robots"]  # radians, anticlockwise from the x axis
    balls: Float[Array, "balls 2"]


class ArenaState(NamedTuple):
    scene: Scene
    goals: Int[Array, " robots"]  # goals[i] is the ball that robot i's partner should reach
    messages: Float[Array, "delay robots symbols"]


class EgocentricScene(NamedTuple):
    """The scene around one robot. Apart from its own pose, x is ahead of it and y to its left."""

    position: Float[Array, " 2"]
    facing: Float[Array, " 2"]  # a unit vector
    balls: Float[Array, "balls 2"]
    partner: Float[Array, " 2"]
    partner_facing: Float[Array, " 2"]


def heading_vector(heading: Float[Array, " robots"]) -> Float[Array, "robots 2"]:
    return jnp.stack([jnp.cos(heading), jnp.sin(heading)], axis=-1)


def egocentric(scene: Scene) -> EgocentricScene:
    """The scene as each robot sees it, along a leading axis."""
    ahead = heading_vector(scene.heading)
    left = jnp.stack([-ahead[:, 1], ahead[:, 0]], axis=-1)

    def to_own_frame(vectors: Float[Array, "... robots 2"]) -> Array:
        return jnp.stack([(vectors * ahead).sum(-1), (vectors * left).sum(-1)], axis=-1)

    return EgocentricScene(
        scene.position,
        ahead,
        balls=to_own_frame(scene.balls[:, None] - scene.position).swapaxes(0, 1),
        partner=to_own_frame(scene.position[::-1] - scene.position),
        partner_facing=to_own_frame(ahead[::-1]),
    )
