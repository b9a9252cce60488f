"""A model's joints and motors by name, and the graph that says which joints are neighbours."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from coterie.errors import InputError, unknown

JOINT_TRANSMISSIONS = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)


class Joint(NamedTuple):
    name: str
    kind: mujoco.mjtJoint
    body: int  # the segment that it moves
    tree: int  # the topmost body above it
    qpos: range
    qvel: range


class Skeleton:
    """The joints of a model, sorted into roots, which carry a robot, and the limbs on them.

    Joints of things without motors, such as a ball or a target, are neither. Limb joints are
    neighbours if they share one of `cliques`, which by default follow the tree of bodies.
    """

    def __init__(
        self, model: mujoco.MjModel, cliques: Iterable[Iterable[str]] | None = None
    ) -> None:
        self.model = model
        joints = list(_joints(model))
        self.joints = {joint.name: joint for joint in joints}
        self.motors = tuple(_motors(model, joints))  # what each control drives

        trees = {j.tree for j in joints if j.name in self.motors} or {j.tree for j in joints}
        own = [joint for joint in joints if joint.tree in trees]
        self.roots = [j for j in own if not self._above(j.body) and j.name not in self.motors]
        self.limbs = {joint.name: joint for joint in own if joint not in self.roots}

        self.neighbours: dict[str, set[str]] = {name: set() for name in self.limbs}
        for clique in map(set, self._cliques() if cliques is None else cliques):
            for name in clique:
                if name not in self.limbs:
                    raise unknown("joint", name, self.limbs)
                self.neighbours[name] |= clique - {name}

    def rings(self, names: Sequence[str], k: int) -> Iterator[list[Joint]]:
        """The joints at distance 0, 1, ..., k from `names`, each ring in alphabetical order."""
        ring = seen = self.limbs.keys() & names
        for _ in range(min(k, len(self.limbs)) + 1):
            yield [self.joints[name] for name in sorted(ring)]
            ring = {other for name in ring for other in self.neighbours[name]} - seen
            seen = seen | ring

    def torso(self, names: Sequence[str]) -> list[Joint]:
        """The root joints that carry the joints `names`, or all if these are not joints."""
        trees = {self.joints[name].tree for name in names if name in self.joints}
        return [joint for joint in self.roots if joint.tree in trees or not trees]

    def pose(self, joint: Joint) -> range:
        """The joint's columns of `qpos`, less those that say where on the floor a robot is."""
        if joint in self.roots:
            if joint.kind == mujoco.mjtJoint.mjJNT_FREE:
                return joint.qpos[2:]
            if joint.kind == mujoco.mjtJoint.mjJNT_SLIDE and self._is_level(joint):
                return joint.qpos[:0]
        return joint.qpos

    def _is_level(self, joint: Joint) -> bool:
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        return abs(data.xaxis[self.model.dof_jntid[joint.qvel.start], 2]) < 1e-6

    def _above(self, body: int) -> int:
        """The nearest body above this one that has a joint, or 0 for the world."""
        return int(self.model.body_weldid[self.model.body_parentid[body]])

    def _cliques(self) -> Iterable[list[str]]:
        """For each rigid segment, the joints that touch it: its own and its children's."""
        touching = defaultdict(list)
        for joint in self.limbs.values():
            touching[joint.tree, joint.body].append(joint.name)
            touching[joint.tree, self._above(joint.body)].append(joint.name)
        return touching.values()


def _joints(model: mujoco.MjModel) -> Iterator[Joint]:
    qpos, qvel = np.append(model.jnt_qposadr, model.nq), np.append(model.jnt_dofadr, model.nv)
    for index, body in enumerate(model.jnt_bodyid.tolist()):
        yield Joint(
            model.joint(index).name or f"joint_{index}",
            mujoco.mjtJoint(model.jnt_type[index]),
            body,
            int(model.body_rootid[body]),
            range(qpos[index], qpos[index + 1]),
            range(qvel[index], qvel[index + 1]),
        )


def _motors(model: mujoco.MjModel, joints: Sequence[Joint]) -> Iterator[str]:
    """Name each control after its joint; or after its actuator, if that pulls a tendon or site."""
    if not model.nu:
        raise InputError("The model has no motors. Add an <actuator> section to its MJCF.")
    for index in range(model.nactuator):
        if model.actuator_trntype[index] in JOINT_TRANSMISSIONS:
            name = joints[model.actuator_trnid[index, 0]].name
        else:
            name = model.actuator(index).name or f"motor_{index}"
        first = model.actuator_ctrladr[index]
        for low, high in model.actuator_ctrlrange[first : first + model.actuator_ctrlnum[index]]:
            if not low < high:
                raise InputError(f"The motor of '{name}' has no range. Give it a ctrlrange.")
            yield name
