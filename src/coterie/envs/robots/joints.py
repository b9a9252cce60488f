"""A model's joints and motors by name: which are neighbours, and which agent drives each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import mujoco

from coterie.errors import InputError, unknown

JOINT_TRANSMISSIONS = (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)


class Joint(NamedTuple):
    name: str
    kind: mujoco.mjtJoint
    body: int  # the segment that it moves
    tree: int  # the topmost body above it
    qpos: range
    qvel: range


class BodyPart(NamedTuple):
    """The joints and motors of one agent."""

    joints: tuple[str, ...]
    controls: tuple[int, ...]  # its columns of `ctrl`, in the model's order


class JointGraph:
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
        robot_joints = [joint for joint in joints if joint.tree in trees]
        topmost = [joint for joint in robot_joints if not self._jointed_parent(joint.body)]
        self.roots = [joint for joint in topmost if joint.name not in self.motors]
        self.limbs = {joint.name: joint for joint in robot_joints if joint not in self.roots}

        self.neighbours: dict[str, set[str]] = {name: set() for name in self.limbs}
        for clique in map(set, self._cliques() if cliques is None else cliques):
            for name in clique:
                if name not in self.limbs:
                    raise unknown("joint", name, self.limbs)
                self.neighbours[name] |= clique - {name}

    def by_distance(self, names: Sequence[str], k: int) -> Iterator[list[Joint]]:
        """The joints at distance 0, 1, ..., k from `names`, each list in alphabetical order."""
        frontier = visited = self.limbs.keys() & names
        for _ in range(min(k, len(self.limbs)) + 1):
            yield [self.joints[name] for name in sorted(frontier)]
            frontier = {other for name in frontier for other in self.neighbours[name]} - visited
            visited = visited | frontier

    def torso(self, names: Sequence[str]) -> list[Joint]:
        """The root joints that carry the joints `names`, or all if these are not joints."""
        trees = {self.joints[name].tree for name in names if name in self.joints}
        return [joint for joint in self.roots if joint.tree in trees or not trees]

    def pose_columns(self, joint: Joint) -> range:
        """The joint's columns of `qpos`, less those that say where on the floor a robot is."""
        if joint in self.roots:
            if joint.kind == mujoco.mjtJoint.mjJNT_FREE:
                return joint.qpos[2:]
            if joint.kind == mujoco.mjtJoint.mjJNT_SLIDE and self._is_horizontal(joint):
                return joint.qpos[:0]
        return joint.qpos

    def _is_horizontal(self, joint: Joint) -> bool:
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        return abs(data.xaxis[self.model.dof_jntid[joint.qvel.start], 2]) < 1e-6

    def _jointed_parent(self, body: int) -> int:
        """The nearest body above this one that has a joint, or 0 for the world."""
        return int(self.model.body_weldid[self.model.body_parentid[body]])

    def _cliques(self) -> Iterable[list[str]]:
        """For each rigid segment, the joints that touch it: its own and its children's."""
        touching = defaultdict(list)
        for joint in self.limbs.values():
            touching[joint.tree, joint.body].append(joint.name)
            touching[joint.tree, self._jointed_parent(joint.body)].append(joint.name)
        return touching.values()


def assign_joints(graph: JointGraph, partition: Sequence[Sequence[str]]) -> dict[str, BodyPart]:
    """Each agent's part, if every motor has exactly one agent and every agent a motor."""
    known = dict.fromkeys([*graph.limbs, *graph.motors])
    owners: dict[str, str] = {}
    parts = {}
    for index, joints in enumerate(partition):
        agent = f"agent_{index}"
        for name in joints:
            if name in graph.joints and name not in known:
                raise InputError(f"Joint '{name}' is not on a limb. Leave it out of the partition.")
            if name not in known:
                raise unknown("joint", name, known)
            if name in owners:
                raise InputError(
                    f"The partition gives joint '{name}' to {owners[name]} and again to {agent}. "
                    "List each joint once."
                )
            owners[name] = agent
        controls = tuple(i for i, name in enumerate(graph.motors) if name in joints)
        if not controls:
            raise InputError(
                f"The partition gives {agent} no motor. Give it one, or drop its part."
            )
        parts[agent] = BodyPart(tuple(joints), controls)

    if missing := [f"'{name}'" for name in dict.fromkeys(graph.motors) if name not in owners]:
        raise InputError(
            f"The partition leaves out {', '.join(missing)}. Give every motor's joint to an agent."
        )
    return parts


def _joints(model: mujoco.MjModel) -> Iterator[Joint]:
    qpos, qvel = [*model.jnt_qposadr, model.nq], [*model.jnt_dofadr, model.nv]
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
