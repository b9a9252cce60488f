"""Discs of unit mass with damping and soft contacts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from coterie.envs.geometry import length

DT = 0.1
DAMPING = 0.25
THRUST = 5.0  # force of a full move
STIFFNESS = 100.0
CONTACT_MARGIN = 1e-3
HORIZON = 25


class Bodies(NamedTuple):
    position: Float[Array, "moving 2"]
    velocity: Float[Array, "moving 2"]
    landmarks: Float[Array, "landmarks 2"]  # these never move


def random_bodies(
    key: PRNGKeyArray, moving: int, landmarks: int, landmark_range: float = 1.0
) -> Bodies:
    """Everything at rest, uniformly over the square."""
    points = jax.random.uniform(key, (moving + landmarks, 2), minval=-1, maxval=1)
    return Bodies(points[:moving], jnp.zeros((moving, 2)), landmark_range * points[moving:])


def integrate(
    bodies: Bodies, force: Float[Array, "moving 2"], top_speed: np.ndarray | None = None
) -> Bodies:
    """One step of semi-implicit Euler: velocity first, then position."""
    velocity = (1 - DAMPING) * bodies.velocity + DT * force
    if top_speed is not None:
        velocity *= (top_speed / jnp.maximum(length(velocity), top_speed))[:, None]
    return bodies._replace(position=bodies.position + DT * velocity, velocity=velocity)


def contact_forces(
    offset: Float[Array, "moving others 2"], radius_sums: np.ndarray | float
) -> Float[Array, "moving 2"]:
    """The force on each moving body from those that are closer than the sum of their radii."""
    distance = length(offset)
    overlap = CONTACT_MARGIN * jax.nn.softplus((radius_sums - distance) / CONTACT_MARGIN)
    # A body's offset from itself is zero, and so is that force.
    return -STIFFNESS * jnp.sum(offset * (overlap / jnp.maximum(distance, 1e-9))[..., None], axis=1)
