"""The built-in learners, by the names that presets use."""

from collections.abc import Mapping
from typing import Any

from coterie._internal.registry import Registry
from coterie.errors import unknown
from coterie.learners.base import Learner
from coterie.learners.ddpg import DDPG
from coterie.learners.ppo import PPO
from coterie.learners.q_learning import QLearner
from coterie.learners.sac import SAC

LEARNERS = Registry[Learner]("learner", Learner, {x.kind: x for x in (DDPG, QLearner, PPO)})
BUILT_IN: tuple[type[Learner], ...] = (DDPG, SAC, QLearner, PPO)
BY_EXPLORATION: dict[str, type[Learner]] = {"fixed": DDPG, "learned": DDPG, "entropy": SAC}


def learner_class(name: str | type, settings: Mapping[str, Any]) -> type[Learner]:
    """A preset's learner. `actor-critic` is DDPG, or SAC if `settings` ask for entropy."""
    learner = LEARNERS.resolve(name)
    if learner.kind not in LEARNERS.built_in:
        raise unknown(f"{learner.__name__}.kind", learner.kind, LEARNERS.built_in)
    if name != DDPG.kind:
        return learner
    exploration = str(settings.get("exploration", "fixed")).strip().lower()
    if exploration not in BY_EXPLORATION:
        raise unknown("learner.exploration", exploration, BY_EXPLORATION)
    return BY_EXPLORATION[exploration]
