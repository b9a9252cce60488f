"""Geometry in the plane, for the JAX worlds."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

GOAL_RADIUS = 0.15  # in a talking game, an agent that ends this close to its goal has succeeded


def offsets(origins: Float[Array, "a 2"], targets: Float[Array, "b 2"]) -> Float[Array, "a b 2"]:
    """The vector from each origin to each target."""
    return targets[None] - origins[:, None]


def offsets_to_others(points: Float[Array, "n 2"]) -> Float[Array, "n n-1 2"]:
    """The vectors from each point to all the other points, in order."""
    others = np.array([np.delete(np.arange(len(points)), i) for i in range(len(points))])
    return points[others] - points[:, None]


def length(vectors: Float[Array, "*batch 2"]) -> Float[Array, "*batch"]:
    return jnp.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)
