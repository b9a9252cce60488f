"""What each agent sees and does: the language that environments and learners share."""

from coterie.spec.actions import ActionCodec, Branch
from coterie.spec.experience import Actions, Observation, Transition, View
from coterie.spec.observations import ObservationCodec
from coterie.spec.team import EnvSpec, Group, Speaker

__all__ = [
    "ActionCodec",
    "Actions",
    "Branch",
    "EnvSpec",
    "Group",
    "Observation",
    "ObservationCodec",
    "Speaker",
    "Transition",
    "View",
]
