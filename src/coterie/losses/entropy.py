"""The maximum-entropy terms of soft actor-critic (Haarnoja et al. 2018)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def entropy_bonus(
    log_temperature: Float[Array, " branches"], entropy: Float[Array, "branches *batch"]
) -> Float[Array, "*batch"]:
    """Σ α H over the branches of an action. No gradient reaches the temperatures α."""
    return jnp.tensordot(jnp.exp(jax.lax.stop_gradient(log_temperature)), entropy, axes=1)


def temperature_loss(
    log_temperature: Float[Array, " branches"],
    entropy: Float[Array, " branches"],
    target_entropy: Float[Array, " branches"],
) -> Float[Array, ""]:
    """Σ log α (H − target): α falls while the entropy is above its target, and rises below it."""
    return (log_temperature * jax.lax.stop_gradient(entropy - target_entropy)).sum()
