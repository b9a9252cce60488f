"""Agents' observations and actions: the types that environments and learners share."""

from coterie.spec.actions import ActionCodec, Branch
from coterie.spec.channel import Channel
from coterie.spec.observations import ObservationCodec
from coterie.spec.team import EnvSpec, Group, Sides, Speaker
from coterie.spec.timestep import Actions, AnyArray, Observation, OptionalArray, Transition, View

__all__ = [
    "ActionCodec",
    "Actions",
    "AnyArray",
    "Branch",
    "Channel",
    "EnvSpec",
    "Group",
    "Observation",
    "ObservationCodec",
    "OptionalArray",
    "Sides",
    "Speaker",
    "Transition",
    "View",
]
