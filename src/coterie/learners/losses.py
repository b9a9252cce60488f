"""The learners' equations, as functions of arrays."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped


def masked_mean(values: Float[Array, "*batch"], counts: Shaped[Array, "*batch"]) -> Array:
    """The mean over the entries that count: an absent agent adds no loss."""
    return (values * counts).sum() / jnp.maximum(counts.sum(), 1)


def td_target(
    reward: Float[Array, "*batch"], discount: Float[Array, "*batch"], next_q: Float[Array, "*batch"]
) -> Float[Array, "*batch"]:
    """y = r + γ Q′ (thesis eq. 4.2). `discount` is γⁿ, or zero on termination."""
    return jax.lax.stop_gradient(reward + discount * next_q)


def td_loss(
    q: Float[Array, "*batch"], target: Float[Array, "*batch"], counts: Shaped[Array, "*batch"]
) -> Float[Array, ""]:
    """The mean of (y − Q)² (thesis eq. 4.3)."""
    return masked_mean((q - target) ** 2, counts)


def pessimistic(twins: Float[Array, "twins *batch"], pessimism: float) -> Float[Array, "*batch"]:
    """From the twins' mean at 0 to their minimum at 1, which is TD3's."""
    return pessimism * twins.min(0) + (1 - pessimism) * twins.mean(0)


def advantages(
    errors: Float[Array, "time *batch"],
    discount: Float[Array, "time *batch"],
    done: Bool[Array, "time *batch"],
    gae_lambda: float,
) -> Float[Array, "time *batch"]:
    """GAE: Aₜ = δₜ + γ λ Aₜ₊₁, where the sum stops at an episode's end.

    Each TD error δ bootstraps from its own next value, so a time limit is no termination.
    """

    def back(later: Array, moment: tuple[Array, Array]) -> tuple[Array, Array]:
        error, carry = moment
        return (advantage := error + carry * later), advantage

    carries = discount * gae_lambda * ~done
    return jax.lax.scan(back, jnp.zeros_like(errors[0]), (errors, carries), reverse=True)[1]


def clipped_surrogate(
    log_ratio: Float[Array, "*batch"], advantage: Float[Array, "*batch"], clip: float
) -> Float[Array, "*batch"]:
    """PPO's loss: −min(ρ A, clip(ρ, 1 − ε, 1 + ε) A)."""
    ratio = jnp.exp(jnp.minimum(log_ratio, 10))  # keeps one freak sample from overflowing
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
