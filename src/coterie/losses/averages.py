"""Means that leave out the agents that are not in the episode."""

import numpy as np
from jaxtyping import Array, Float, Shaped


def masked_mean(values: Float[Array, "*batch"], mask: Shaped[Array, "*batch"]) -> Float[Array, ""]:
    """The mean of the entries where `mask` is set, or 0 if there are none."""
    return (values * mask).sum() / mask.sum().clip(min=1)


def team_mean[ArrayType: (Array, np.ndarray)](values: ArrayType, alive: ArrayType) -> ArrayType:
    """The mean over the first axis, of the agents that are alive: the team's reward, for one."""
    return (values * alive).sum(0) / alive.sum(0).clip(min=1)
