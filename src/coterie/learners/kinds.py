"""From settings to the learner that they are for."""

from typing import Any

from coterie.learners.actor_critic import ActorCritic
from coterie.learners.base import Learner
from coterie.learners.on_policy import OnPolicy
from coterie.learners.q_learning import QLearner
from coterie.learners.settings import LearnerSettings
from coterie.spec import EnvSpec

LEARNERS: dict[str, Any] = {
    "actor-critic": ActorCritic,
    "q-learning": QLearner,
    "on-policy": OnPolicy,
}


def build_learner(spec: EnvSpec, settings: LearnerSettings) -> Learner:
    return LEARNERS[settings.kind](spec, settings)
