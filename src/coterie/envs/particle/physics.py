"""Discs of unit mass with damping and soft contacts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from coterie.envs.vectors import length

DT = 0.1
DAMPING = 0.25
THRUST = 5.0  # force of a full move
STIFFNESS = 100.0
CONTACT_MARGIN = 1e-3
HORIZON = 25


class Bodies(NamedTuple):
    position: Float[Array, "movers 2"]
    velocity: Float[Array, "movers 2"]
    landmarks: Float[Array, "landmarks 2"]  # these never move


def scatter(key: PRNGKeyArray, movers: int, landmarks: int, landmark_range: float = 1.0) -> Bodies:
    """Everything at rest, uniformly over the square."""
    points = jax.random.uniform(key, (movers + landmarks, 2), minval=-1, maxval=1)
    return Bodies(points[:movers], jnp.zeros((movers, 2)), landmark_range * points[movers:])


def push(
    bodies: Bodies, force: Float[Array, "movers 2"], top_speed: np.ndarray | None = None
) -> Bodies:
    """One step: velocity first, then position."""
    velocity = (1 - DAMPING) * bodies.velocity + DT * force
    if top_speed is not None:
        velocity *= (top_speed / jnp.maximum(length(velocity), top_speed))[:, None]
    return bodies._replace(position=bodies.position + DT * velocity, velocity=velocity)


def contact_forces(
    offset: Float[Array, "movers others 2"], reach: np.ndarray | float
) -> Float[Array, "movers 2"]:
    """The push on each mover from whatever is closer than `reach`, the sum of their radii."""
    distance = length(offset)
    overlap = CONTACT_MARGIN * jax.nn.softplus((reach - distance) / CONTACT_MARGIN)
    # A body's offset from itself is zero, and so is its push.
    return -STIFFNESS * jnp.sum(offset * (overlap / jnp.maximum(distance, 1e-9))[..., None], axis=1)
