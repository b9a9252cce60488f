"""Temporal-difference (TD) targets and losses, with which critics and utilities are trained."""

import jax
from jaxtyping import Array, Float, Shaped

from coterie.losses.averages import masked_mean


def td_target(
    reward: Float[Array, "*batch"], discount: Float[Array, "*batch"], next_q: Float[Array, "*batch"]
) -> Float[Array, "*batch"]:
    """y = r + γ Q′ (thesis eq. 4.2). `discount` is γⁿ, or zero on termination."""
    return jax.lax.stop_gradient(reward + discount * next_q)


def td_loss(
    q: Float[Array, "*batch"], target: Float[Array, "*batch"], mask: Shaped[Array, "*batch"]
) -> Float[Array, ""]:
    """The mean of (y − Q)² (thesis eq. 4.3)."""
    return masked_mean((q - target) ** 2, mask)


def n_step_reward(
    rewards: Float[Array, "steps *batch"], discounts: Float[Array, "steps *#batch"]
) -> Float[Array, "*batch"]:
    """Σₖ γᵏ rₖ: the n-step return, before its bootstrap (Sutton and Barto 2018, §7.1).

    `discounts` holds γᵏ, or zero for the steps after an episode's end.
    """
    return (discounts * rewards).sum(0)


def pessimistic_value(q: Float[Array, "twins *batch"], pessimism: float) -> Float[Array, "*batch"]:
    """The twins' mean at 0. At 1, their minimum: clipped double Q (Fujimoto et al. 2018)."""
    return pessimism * q.min(0) + (1 - pessimism) * q.mean(0)
