"""The built-in learners, by the names that presets use."""

from collections.abc import Mapping
from typing import Any

from coterie._internal.parts import Registry
from coterie.learners.base import Learner
from coterie.learners.ddpg import DDPG
from coterie.learners.ppo import PPO
from coterie.learners.q_learning import QLearner
from coterie.learners.sac import SAC

LEARNERS = Registry[Learner]("learner", Learner, {x.kind: x for x in (DDPG, QLearner, PPO)})
BUILT_IN: tuple[type[Learner], ...] = (DDPG, SAC, QLearner, PPO)


def learner_class(name: str | type, settings: Mapping[str, Any]) -> type[Learner]:
    """A preset's learner. `actor-critic` is DDPG, or SAC if `settings` ask for entropy."""
    entropy = str(settings.get("exploration")).strip().lower() == "entropy"
    return SAC if name == DDPG.kind and entropy else LEARNERS.resolve(name)
