"""Every number that can be observed of a robot, each with a name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import mujoco
import numpy as np

from coterie.envs.robots.data import FieldRecorder, PhysicsData, Reader
from coterie.envs.robots.joints import Joint, JointGraph
from coterie.envs.robots.options import Category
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
    return lambda data: np.minimum(np.maximum(read(data), -limit), limit)


class EntryLookup:
    """Finds the entries that stand for a joint, the torso or the whole state."""

    def __init__(self, graph: JointGraph, senses: Senses, dt: float) -> None:
        self.graph, self.senses = graph, senses
        # Entries that share a reader are read together, so each is made once.
        self._qpos, self._motor_force = attrgetter("qpos"), attrgetter("qfrc_actuator")
        self._cvel = attrgetter("cvel")
        self._qvel = clipped("qvel", senses.max_speed)
        self._force = clipped("cfrc_ext", senses.max_force)

        recorder = FieldRecorder(graph.model, dt)
        self.extras = {
            name: _extra_entries(name, read, recorder) for name, read in senses.extras.items()
        }
        for name in (*senses.shown_to, *senses.markers):
            if name not in graph.joints:
                raise unknown("joint", name, graph.joints)

    def of_joint(self, joint: Joint, category: Category) -> list[Entry]:
        def body_columns(reader: Reader, width: int) -> tuple[Reader, range]:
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
            "body_position": body_columns(_body_positions, 3),
            "body_velocity": body_columns(self._cvel, 6),
            "body_force": body_columns(self._force, 6),
        }
        entries = _entries(f"{joint.name}.{category}", *sources[category])
        if category == "position":
            pose = self.graph.pose_columns(joint)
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
        return self.of_joints(self.graph.joints.values()) + extras

    def shown_to(self, joint: str) -> list[Entry]:
        joints, entries = self.graph.joints, []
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


def _entries(name: str, reader: Reader, columns: range) -> list[Entry]:
    if len(columns) == 1:
        return [Entry(name, reader, columns[0])]
    return [Entry(f"{name}[{index}]", reader, column) for index, column in enumerate(columns)]


def _extra_entries(name: str, reader: Reader, recorder: FieldRecorder) -> list[Entry]:
    reading = reader(recorder)
    if np.shape(reading)[:1] != (recorder.COPIES,):
        raise InputError(f"The extra '{name}' must return an array with a row for each copy.")
    return _entries(name, reader, range(reading[0].size))


def _cosines(data: PhysicsData) -> np.ndarray:
    return np.cos(data.qpos)


def _sines(data: PhysicsData) -> np.ndarray:
    return np.sin(data.qpos)


def _body_positions(data: PhysicsData) -> np.ndarray:
    """Relative to the robot's root, so that they do not grow as it travels."""
    return data.xpos - data.xpos[:, data.model.body_rootid]
