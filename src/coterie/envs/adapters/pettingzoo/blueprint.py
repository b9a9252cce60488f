"""All that a process needs to run copies of a user's environment."""

from dataclasses import dataclass

import numpy as np

from coterie.envs.adapters.pettingzoo.making import Factory
from coterie.envs.base import CUT, Step
from coterie.spec import EnvSpec


@dataclass(frozen=True)
class Blueprint:
    factory: Factory
    spec: EnvSpec
    infos: tuple[str, ...]

    def blank_step(self, copies: int) -> Step:
        return Step(
            reward=np.zeros((copies, len(self.spec.agents)), np.float32),
            next_view=self.spec.zeros(copies),
            done=np.zeros(copies, bool),
            view=self.spec.zeros(copies),
            totals={name: np.zeros(copies, np.float32) for name in (CUT, *self.infos)},
            finals={f"{name}_final": np.zeros(copies, np.float32) for name in self.infos},
        )
