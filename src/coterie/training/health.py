"""Watching a run between chunks: what must stop it, and what the user should be told once."""

from collections import Counter

import jax
import numpy as np

from coterie._internal.console import notice
from coterie.config.schema import Config
from coterie.envs.base import CUT
from coterie.errors import RunError
from coterie.runs.folder import Run
from coterie.training.loop import State

MISHAPS = {
    CUT: "An episode did not end by run.max_episode_steps and was cut. See `cut` in the metrics.",
    "diverged": "A simulation diverged and its episode was ended. See `diverged` in the metrics.",
}


class HealthChecks:
    def __init__(self, config: Config, run: Run) -> None:
        self.config, self.run, self.told = config, run, set[str]()

    def check(self, state: State, mishaps: Counter[str]) -> None:
        self._require_finite(state)
        if self.config.learner.team_reward and state.tally.unequal:
            self._tell("The agents' rewards differ, and this algorithm uses their mean.")
        for name in +mishaps:
            self._tell(MISHAPS[name])
        if state.stage:
            last = state.stage == len(self.config.top.stages)
            self._tell(f"Curriculum: on to {'the full task' if last else f'stage {state.stage}'}.")

    def _require_finite(self, state: State) -> None:
        # Weights too: a compiled ReLU may turn NaN into 0, and so keep it out of the losses.
        weights = (state.learner.policy.net, state.learner.critic.net)
        for name, tree in {**state.tally.recent["losses"], "weights": weights}.items():
            if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree)):
                raise RunError(
                    f"Training diverged: NaN or infinity in the {name.replace('_', ' ')} by step "
                    f"{int(state.rounds) * self.config.run.envs:,}. The last good policy and "
                    f"checkpoint are kept in '{self.run}'. "
                    "Try lower learning rates, or learner.normalise_values=true."
                )

    def _tell(self, message: str) -> None:
        if message not in self.told:
            self.told.add(message)
            notice(message)
