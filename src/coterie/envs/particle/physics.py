"""Discs of unit mass with damping and soft contacts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray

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


def offsets(origins: Float[Array, "a 2"], targets: Float[Array, "b 2"]) -> Float[Array, "a b 2"]:
    return targets[None] - origins[:, None]


def length(vectors: Array) -> Array:
    return jnp.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


def others(agents: int) -> np.ndarray:
    """For each agent, the indices of the rest in order."""
    return np.array([np.delete(np.arange(agents), agent) for agent in range(agents)])


def readings(*pieces: Array) -> Float[Array, "agents size"]:
    """Join what each agent senses into its observation vector."""
    return jnp.concatenate([piece.reshape(len(piece), -1) for piece in pieces], axis=1)


def vector_space(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


def move_space(channels: int = 2) -> spaces.Box:
    return spaces.Box(-1.0, 1.0, (channels,), np.float32)


def agent_names(count: int) -> tuple[str, ...]:
    return tuple(f"agent_{index}" for index in range(count))
