"""The losses with which actors are trained, and the advantages that weigh them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from coterie.losses.averages import masked_mean


def dpg_loss(q: Float[Array, "*batch"], mask: Shaped[Array, "*batch"]) -> Float[Array, ""]:
    """−Q(s, a₁, …, μᵢ(oᵢ), …, aₙ) (thesis eq. 4.5).

    Its gradient is the deterministic policy gradient, −∇ₐQ ∇μ (Silver et al. 2014).
    """
    return -masked_mean(q, mask)


def clipped_surrogate_loss(
    log_ratio: Float[Array, "*batch"], advantage: Float[Array, "*batch"], clip: float
) -> Float[Array, "*batch"]:
    """PPO's −min(ρ A, clip(ρ, 1 − ε, 1 + ε) A), with ρ = π / π_old (Schulman et al. 2017)."""
    ratio = jnp.exp(jnp.minimum(log_ratio, 10))  # keeps one outlier from overflowing
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def generalised_advantages(
    td_errors: Float[Array, "time *batch"],
    discount: Float[Array, "time *batch"],
    done: Bool[Array, "time *batch"],
    gae_lambda: float,
) -> Float[Array, "time *batch"]:
    """GAE: Aₜ = δₜ + γ λ Aₜ₊₁, up to the episode's end (Schulman et al. 2016).

    Each TD error δ bootstraps from its own next value, so a time limit is no termination.
    """

    def step_back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        error, decay = step
        return (advantage := error + decay * later), advantage

    steps = (td_errors, discount * gae_lambda * ~done)
    return jax.lax.scan(step_back, jnp.zeros_like(td_errors[0]), steps, reverse=True)[1]


def standardise_advantages(
    advantage: Float[Array, "*batch"], mask: Shaped[Array, "*batch"]
) -> Float[Array, "*batch"]:
    """(A − mean) / standard deviation, over the entries where `mask` is set."""
    centred = advantage - masked_mean(advantage, mask)
    return centred / (jnp.sqrt(masked_mean(centred**2, mask)) + 1e-8)


def bernoulli_effect(
    outcome: Float[Array, "*batch"],
    done: Float[Array, "agents *batch"],
    chance: Float[Array, "agents *batch"],
) -> Float[Array, "agents *batch"]:
    """A (b − p) / (p (1 − p)), whose mean is what doing b adds to A (Williams 1992)."""
    return outcome * (done - chance) / (chance * (1 - chance))
