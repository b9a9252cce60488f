"""The general default: from an environment's spaces and a look at it, never from its name.

It picks the algorithm and the settings that depend on the task. The rest are in general.toml.
"""

import math
from typing import NamedTuple

from coterie.config.keys import FlatSettings
from coterie.envs.base import Environment
from coterie.envs.look import Look
from coterie.envs.vector.arrays import arrays_in
from coterie.learners.settings import first_agent

LARGE_TEAM = 10  # agents, beyond which a critic on all of them would be vast
SPARSE = 0.1  # share of steps with a reward
SHORTEST_HORIZON, USUAL_HORIZON, LONGEST_HORIZON = 10, 100, 1000
EVALUATIONS = 20
LONG_REPLAY, FEW_NUMBERS = 400_000, 300  # transitions, and numbers in each view: under 1 GB


class GeneralDefault(NamedTuple):
    environment: Environment
    look: Look

    @property
    def entry(self) -> str:
        """In the recipes."""
        if self.look.sides and self._discrete and not self.environment.takes_turns:
            return "general/sides"
        if self._is_large:
            return "general/large team"
        kind = self.environment.kind
        return f"general/{kind}" if kind in ("world", "batch") else "general"

    @property
    def algo(self) -> str:
        """PPO for choices, and for a batch's cheap steps. With replay, moves take far fewer."""
        if self._discrete or self._is_large or self.environment.kind == "batch":
            return "ippo" if self._is_large else "mappo"
        if not self.look.shared:
            return "masac"
        # Over a short horizon, errors in values have no time to grow, so one critic is enough.
        is_brief = self.horizon == SHORTEST_HORIZON and self._agents > 1
        return "facmaddpg-sum" if is_brief else "team-sac"

    @property
    def horizon(self) -> float:
        """How many steps ahead rewards should count: 1 / (1 − γ)."""
        look = self.look
        # Episodes that can end early may last far longer once the team plays well.
        if look.length is None or not look.fixed_length:
            return USUAL_HORIZON
        if look.paid_late:
            return min(max(2 * look.length, USUAL_HORIZON), LONGEST_HORIZON)
        if look.paid_share < SPARSE and look.length > 25:
            return USUAL_HORIZON
        return min(max(round(0.4 * look.length, -1), SHORTEST_HORIZON), USUAL_HORIZON)

    def settings(self, kind: str) -> FlatSettings:
        """For a kind of learner."""
        look, spec, steps = self.look, self.environment.spec, self._steps(kind)
        # Advantages look a fifth as far ahead as values, or all the way to a late reward.
        reach = self.horizon if look.paid_late and look.fixed_length else max(self.horizon / 5, 3)
        chosen: FlatSettings = {
            "steps": steps,
            "run.eval_every": steps // EVALUATIONS,
            "learner.lr_decay_steps": steps,
            "learner.gamma": round(1 - 1 / self.horizon, 4),
            "learner.gae_lambda": round(1 - 1 / reach, 3),
            "learner.memory": "gru" if look.needs_memory else "none",
        }
        if sum(leaf.size for leaf in arrays_in(spec.zeros())) <= FEW_NUMBERS:
            chosen["run.replay_size"] = LONG_REPLAY
        if look.whole_numbers:  # standardising would make a rare 1 drown out the common ones
            chosen["learner.min_deviation"] = 0.5
        if look.reward_offset:
            chosen |= {"run.reward_offset": look.reward_offset, "run.episode_steps": look.length}
        return chosen

    @property
    def reasons(self) -> str:
        look, agents = self.look, self._agents
        length = f"{look.length:,}" if look.fixed_length else f"about {look.length or 0:,}"
        rewards = [
            "late" if look.paid_late else "sparse" if look.paid_share < SPARSE else "dense",
            *(["opposed" if look.sides else "shared" if look.shared else "own"] * (agents > 1)),
        ]
        found = [
            f"{agents:,} agent{'s' * (agents > 1)}",
            f"{'discrete' if self._discrete else 'continuous'} actions",
            f"episodes of {length} steps" if look.length else "long episodes",
            f"{', '.join(rewards)} rewards",
            *(["observations that leave out the past"] * look.needs_memory),
        ]
        return "; ".join(found)

    @property
    def _discrete(self) -> bool:
        return bool(first_agent(self.environment.spec, discrete=True))

    @property
    def _agents(self) -> int:
        return len(self.environment.spec.agents)

    @property
    def _is_large(self) -> bool:
        return self._agents > LARGE_TEAM

    def _steps(self, kind: str) -> int:
        """More for a team, for steps that are cheap, and for rewards that are far between."""
        if kind != "on-policy" and self._agents == 1:
            return 300_000
        is_rare = self.look.paid_share < SPARSE and (self.look.length or math.inf) > USUAL_HORIZON
        is_cheap = self.environment.kind in ("world", "batch")
        return 1_000_000 * (3 if is_rare else 2 if is_cheap else 1)
