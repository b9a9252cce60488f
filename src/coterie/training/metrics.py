"""Sums that the loop keeps on the device, and that each evaluation reads and clears."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from coterie.communication.lexicon import count_symbols
from coterie.envs.base import Step
from coterie.nets.critics import team_mean
from coterie.spec import Actions, EnvSpec, View


class Tally(NamedTuple):
    under_way: Any  # each copy's return so far
    episodes: Any  # ever
    unequal: Any  # whether the agents' rewards have ever differed
    recent: dict[str, Any]  # sums since the last evaluation

    @classmethod
    def blank(cls, spec: EnvSpec, copies: int, losses: Mapping[str, Any]) -> "Tally":
        def zeros(*shape: int) -> np.ndarray:
            return np.zeros(shape, np.float32)

        recent = {
            **{name: zeros() for name in ("episodes", "return", "last_reward", "updates")},
            "losses": {name: zeros() for name in losses},
            "symbols": [zeros(len(s.goals), spec.message(s)[2].size) for s in spec.speakers],
        }
        return cls(zeros(copies), np.zeros((), np.int32), np.zeros((), bool), recent)

    def after_step(self, spec: EnvSpec, view: View, actions: Actions, step: Step) -> "Tally":
        reward = team_mean(step.reward.T, view.alive.T)[0]
        returns, done = self.under_way + reward, step.done
        differs = abs(step.reward - reward[:, None]) > 1e-4 * abs(step.reward) + 1e-9
        new = {
            "episodes": done.sum(),
            "return": (returns * done).sum(),
            "last_reward": (reward * done).sum(),
            "symbols": count_symbols(spec, view, actions, view.alive),
        }
        unequal = self.unequal | (differs & view.alive).any()
        return Tally(returns * ~done, self.episodes + done.sum(), unequal, self._plus(new))

    def after_update(self, losses: Mapping[str, Any]) -> "Tally":
        return self._replace(recent=self._plus({"updates": 1, "losses": losses}))

    def cleared(self) -> "Tally":
        return self._replace(recent=jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.recent))

    def means(self) -> dict[str, float]:
        """Of training since the last evaluation. What has not happened yet is left out."""
        recent = jax.device_get(self.recent)
        means: dict[str, float] = {}
        if episodes := recent["episodes"]:
            means |= {f"train_{k}": float(recent[k] / episodes) for k in ("return", "last_reward")}
        if updates := recent["updates"]:
            means |= {name: float(total / updates) for name, total in recent["losses"].items()}
        return means

    def _plus(self, new: Mapping[str, Any]) -> dict[str, Any]:
        sums = {name: jax.tree.map(jnp.add, self.recent[name], new[name]) for name in new}
        return {**self.recent, **sums}
