"""The learners' equations, as functions of arrays. Networks and settings stay out."""

from coterie.losses.averages import masked_mean, team_mean
from coterie.losses.entropy import entropy_bonus, temperature_loss
from coterie.losses.policy_gradient import (
    bernoulli_effect,
    clipped_surrogate_loss,
    dpg_loss,
    generalised_advantages,
    standardise_advantages,
)
from coterie.losses.temporal_difference import n_step_reward, pessimistic_value, td_loss, td_target
from coterie.losses.uniformity import uniformity_loss

__all__ = [
    "bernoulli_effect",
    "clipped_surrogate_loss",
    "dpg_loss",
    "entropy_bonus",
    "generalised_advantages",
    "masked_mean",
    "n_step_reward",
    "pessimistic_value",
    "standardise_advantages",
    "td_loss",
    "td_target",
    "team_mean",
    "temperature_loss",
    "uniformity_loss",
]
