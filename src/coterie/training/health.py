"""Health checks between chunks of rounds: what must stop a run, and what to say once."""

from collections import Counter

import jax
import numpy as np

from coterie._internal.console import notice
from coterie.errors import RunError
from coterie.runs.folder import Run
from coterie.runs.records import INCIDENTS
from coterie.training.loop import Loop, LoopState


class HealthChecks:
    def __init__(self, loop: Loop, run: Run) -> None:
        self.config, self.run, self.reported = loop.config, run, set[str]()
        self.team_reward = loop.learner.team_reward

    def check(self, state: LoopState, incidents: Counter[str]) -> None:
        self._require_finite(state)
        if self.team_reward and state.metric_sums.rewards_differ:
            self._report_once("The agents' rewards differ, and this algorithm uses their mean.")
        for name in +incidents:
            self._report_once(f"Some episodes {INCIDENTS[name]}. See `{name}` in the metrics.")
        if state.stage:
            last = state.stage == len(self.config.top.stages)
            self._report_once(
                f"Curriculum: on to {'the full task' if last else f'stage {state.stage}'}."
            )

    def _require_finite(self, state: LoopState) -> None:
        # Weights too: a compiled ReLU may turn NaN into 0, and so keep it out of the losses.
        weights = (state.learner.policy.params, state.learner.critic.params)
        for name, tree in {**state.metric_sums.recent["learner"], "weights": weights}.items():
            if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree)):
                raise RunError(
                    f"Training diverged: NaN or infinity in the {name.replace('_', ' ')} by step "
                    f"{int(state.rounds) * self.config.run.envs:,}. The last good policy and "
                    f"checkpoint are kept in '{self.run}'. "
                    "Try lower learning rates, or learner.normalise_values=true."
                )

    def _report_once(self, message: str) -> None:
        if message not in self.reported:
            self.reported.add(message)
            notice(message)
