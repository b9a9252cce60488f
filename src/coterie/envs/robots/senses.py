"""Every number that can be sensed of a robot, each with a name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import mujoco
import numpy as np

from coterie.envs.robots.moment import Moment, Probe, Reader
from coterie.envs.robots.options import Category
from coterie.envs.robots.skeleton import Joint, Skeleton
from coterie.errors import InputError, unknown


@dataclass(frozen=True)
class Senses:
    """How a robot's readings differ from its plain positions and velocities."""

    extras: Mapping[str, Reader] = field(default_factory=dict)
    """Further readings by name, each (copies, ...). They follow the joints in the full state."""

    shown_to: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a joint, what its agent also sees: extras, or the positions of other joints."""

    markers: Sequence[str] = ()
    """Joints that only place something, such as a target. The state omits their velocity."""

    circular: bool = False
    """Whether a hinge's position reads as a cosine and a sine, which suits one that spins."""

    max_speed: float | None = None
    """Joint velocities are clipped to this."""

    max_force: float | None = None
    """External forces on bodies are clipped to this."""


class Entry(NamedTuple):
    """One number of an observation: a column of what `reader` returns, once flattened."""

    name: str
    reader: Reader
    column: int


def clipped(name: str, limit: float | None) -> Reader:
    """Reads a field of the physics within ±`limit`."""
    read = attrgetter(name)
    if limit is None:
        return read
    return lambda now: np.minimum(np.maximum(read(now), -limit), limit)


class Sensors:
    """Finds the entries that stand for a joint, the torso or the whole state."""

    def __init__(self, skeleton: Skeleton, senses: Senses, dt: float) -> None:
        self.skeleton, self.senses = skeleton, senses
        # Entries that share a reader are read together, so each is made once.
        self._qpos, self._motor_force = attrgetter("qpos"), attrgetter("qfrc_actuator")
        self._cvel = attrgetter("cvel")
        self._qvel = clipped("qvel", senses.max_speed)
        self._force = clipped("cfrc_ext", senses.max_force)

        probe = Probe(skeleton.model, dt)
        self.extras = {name: _extra(name, read, probe) for name, read in senses.extras.items()}
        for name in (*senses.shown_to, *senses.markers):
            if name not in skeleton.joints:
                raise unknown("joint", name, skeleton.joints)

    def of_joint(self, joint: Joint, category: Category) -> list[Entry]:
        def of_body(reader: Reader, width: int) -> tuple[Reader, range]:
            return reader, range(width * joint.body, width * (joint.body + 1))

        if category == "position" and self._is_circular(joint):
            return [
                Entry(f"{joint.name}.cos", _cosines, joint.qpos.start),
                Entry(f"{joint.name}.sin", _sines, joint.qpos.start),
            ]
        sources: dict[Category, tuple[Reader, range]] = {
            "position": (self._qpos, joint.qpos),
            "velocity": (self._qvel, joint.qvel),
            "motor_force": (self._motor_force, joint.qvel),
            "body_position": of_body(_body_positions, 3),
            "body_velocity": of_body(self._cvel, 6),
            "body_force": of_body(self._force, 6),
        }
        entries = _numbered(f"{joint.name}.{category}", *sources[category])
        if category == "position":
            pose = self.skeleton.pose(joint)
            return [entry for entry in entries if entry.column in pose]
        return entries

    def of_joints(self, joints: Iterable[Joint]) -> list[Entry]:
        """All positions, then all velocities."""
        joints = list(joints)
        positions = [entry for joint in joints for entry in self.of_joint(joint, "position")]
        positions.sort(key=lambda entry: (entry.reader is not _cosines, entry.reader is not _sines))
        moving = (joint for joint in joints if joint.name not in self.senses.markers)
        return positions + [entry for joint in moving for entry in self.of_joint(joint, "velocity")]

    def state(self, *, full: bool) -> list[Entry]:
        extras = [entry for entries in self.extras.values() for entry in entries] if full else []
        return self.of_joints(self.skeleton.joints.values()) + extras

    def shown_to(self, joint: str) -> list[Entry]:
        joints, entries = self.skeleton.joints, []
        for name in self.senses.shown_to.get(joint, ()):
            if name in self.extras:
                entries += self.extras[name]
            elif name in joints:
                entries += self.of_joint(joints[name], "position")
            else:
                raise unknown("extra or joint", name, [*self.extras, *joints])
        return entries

    def _is_circular(self, joint: Joint) -> bool:
        return self.senses.circular and joint.kind == mujoco.mjtJoint.mjJNT_HINGE


def _numbered(name: str, reader: Reader, columns: range) -> list[Entry]:
    if len(columns) == 1:
        return [Entry(name, reader, columns[0])]
    return [Entry(f"{name}[{index}]", reader, column) for index, column in enumerate(columns)]


def _extra(name: str, reader: Reader, probe: Probe) -> list[Entry]:
    reading = reader(probe)
    if np.shape(reading)[:1] != (probe.COPIES,):
        raise InputError(f"The extra '{name}' must return an array with a row for each copy.")
    return _numbered(name, reader, range(reading[0].size))


def _cosines(now: Moment) -> np.ndarray:
    return np.cos(now.qpos)


def _sines(now: Moment) -> np.ndarray:
    return np.sin(now.qpos)


def _body_positions(now: Moment) -> np.ndarray:
    """Relative to the robot's root, so that they do not grow as it travels."""
    return now.xpos - now.xpos[:, now.model.body_rootid]
