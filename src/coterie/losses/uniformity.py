"""Keeping the codes of different inputs apart."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def uniformity_loss(points: Float[Array, "agents *batch axes"]) -> Float[Array, "agents *batch"]:
    """exp(−‖z − z′‖²), where z′ is of another example in the batch (Wang and Isola 2020)."""
    rows = points.reshape(len(points), -1, points.shape[-1])
    others = jnp.roll(rows, rows.shape[1] // 2 + 1, axis=1)
    return jnp.exp(-((rows - others) ** 2).sum(-1)).reshape(points.shape[:-1])
