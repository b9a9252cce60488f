"""Two ways in which an environment's rewards are made learnable. Scores never see either."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from coterie.envs.base import Step
from coterie.spec import View


class LateRewards:
    """Once an agent is paid after it has left, all that leave stay in their episodes, unseeing.

    What they earn later then reaches their last actions, as any delayed reward does.
    """

    seen = False

    def start(self, first: View) -> None:
        self.joined = first.alive

    def keep_agents(self, view: View, step: Step) -> Step:
        self.seen = self.seen or bool(step.reward[self.joined & ~view.alive].any())
        earlier = self.joined
        self.joined = step.view.alive | (earlier & ~step.done[:, None])
        if not self.seen:
            return step
        goes_on = step.next_view.alive.any(1, keepdims=True)
        return step._replace(
            next_view=step.next_view._replace(alive=step.next_view.alive | (earlier & goes_on)),
            view=step.view._replace(alive=self.joined),
        )


def without_offset(
    step: Step,
    acted: Bool[Array, "copies agents"],
    steps_left: Int[Array, " copies"],
    offset: float,
    gamma: float,
) -> Float[Array, "copies agents"]:
    """r + γ Φ(s′) − Φ(s), where Φ is the discounted offset that is due until the usual end.

    A constant in every reward makes a value depend on the time that is left, which may be unseen.
    Shaping by a potential takes that out, and changes no policy's rank (Ng et al. 1999).
    """
    left = jnp.maximum(steps_left, 0)[:, None]  # after this step
    forfeited = gamma * (1 - gamma**left) / (1 - gamma) if gamma < 1 else left
    due = (steps_left >= 0)[:, None] + ~step.next_view.alive * forfeited
    return step.reward - offset * due * acted
