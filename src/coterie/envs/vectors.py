"""Geometry in the plane, and the observations and spaces that the JAX worlds make of it."""

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float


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
