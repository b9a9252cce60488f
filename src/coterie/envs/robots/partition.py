"""Sharing a robot's joints out among agents."""

from collections.abc import Sequence
from typing import NamedTuple

from coterie.envs.robots.skeleton import Skeleton
from coterie.errors import InputError, unknown


class Part(NamedTuple):
    """One agent's share of the robot."""

    joints: tuple[str, ...]
    controls: tuple[int, ...]  # its columns of `ctrl`, in the model's order


def divide(skeleton: Skeleton, partition: Sequence[Sequence[str]]) -> dict[str, Part]:
    """Each agent's part, if every motor has exactly one agent and every agent a motor."""
    known = dict.fromkeys([*skeleton.limbs, *skeleton.motors])
    owners: dict[str, str] = {}
    parts = {}
    for index, joints in enumerate(partition):
        agent = f"agent_{index}"
        for name in joints:
            if name in skeleton.joints and name not in known:
                raise InputError(f"Joint '{name}' is not on a limb. Leave it out of the partition.")
            if name not in known:
                raise unknown("joint", name, known)
            if name in owners:
                raise InputError(
                    f"The partition gives joint '{name}' to {owners[name]} and again to {agent}. "
                    "List each joint once."
                )
            owners[name] = agent
        controls = tuple(i for i, name in enumerate(skeleton.motors) if name in joints)
        if not controls:
            raise InputError(
                f"The partition gives {agent} no motor. Give it one, or drop its part."
            )
        parts[agent] = Part(tuple(joints), controls)

    if missing := [f"'{name}'" for name in dict.fromkeys(skeleton.motors) if name not in owners]:
        raise InputError(
            f"The partition leaves out {', '.join(missing)}. Give every motor's joint to an agent."
        )
    return parts
