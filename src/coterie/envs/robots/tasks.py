"""The built-in robots: Gymnasium's v5 tasks, and the partitions of each."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from coterie.envs.robots.data import PhysicsData, Reader, Reward
from coterie.envs.robots.model_edits import coupled_cheetahs, with_contact_pairs
from coterie.envs.robots.robot import Robot
from coterie.envs.robots.senses import Senses, clipped
from coterie.envs.robots.starts import Jitter
from coterie.errors import unknown

ASSETS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"

PartialRobot = Callable[..., Robot]  # a Robot that still lacks its partition and options


def squared_norm(values: np.ndarray) -> np.ndarray:
    """Each copy's sum of squares."""
    rows = values.reshape(len(values), -1)
    return np.vecdot(rows, rows)


def velocity(before: PhysicsData, after: PhysicsData, column: int = 0) -> np.ndarray:
    return (after.qpos[:, column] - before.qpos[:, column]) / after.dt


def outside(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    return (values <= low) | (values >= high)


def tendon_jacobian(data: PhysicsData) -> np.ndarray:
    """How the tendon's length changes with the x and z of the first torso, then the second."""
    direction = (data.site_xpos[:, 1, ::2] - data.site_xpos[:, 0, ::2]) / data.ten_length
    return np.concatenate([-direction, direction], axis=1)


def half_cheetah() -> PartialRobot:
    def reward(before: PhysicsData, after: PhysicsData) -> np.ndarray:
        return velocity(before, after) - 0.1 * squared_norm(after.ctrl)

    start = Jitter(0.1, normal_velocity=True)
    mjcf = with_contact_pairs(ASSETS / "half_cheetah.xml")
    return partial(Robot, mjcf, reward=reward, start=start)


def coupled_half_cheetah() -> PartialRobot:
    def reward(before: PhysicsData, after: PhysicsData) -> np.ndarray:
        total = velocity(before, after) + velocity(before, after, column=after.model.nq // 2)
        return (total - 0.1 * squared_norm(after.ctrl)) / 2

    senses = Senses(
        extras={
            "tendon_jacobian": tendon_jacobian,
            "tendon_length": lambda data: data.ten_length,
            "tendon_velocity": lambda data: data.ten_velocity,
        },
        shown_to=dict.fromkeys(["bthigh0", "bthigh1"], ("tendon_length", "tendon_velocity")),
    )
    start = Jitter(0.1, normal_velocity=True)
    mjcf = coupled_cheetahs(ASSETS / "half_cheetah.xml")
    return partial(Robot, mjcf, reward=reward, start=start, senses=senses)


def _hopper_or_walker(mjcf: str | Path, fallen: Reader) -> PartialRobot:
    """Hopper and Walker differ only in their bodies and in what counts as a fall."""

    def reward(before: PhysicsData, after: PhysicsData) -> np.ndarray:
        return velocity(before, after) + ~fallen(after) - 1e-3 * squared_norm(after.ctrl)

    return partial(
        Robot,
        mjcf,
        reward=reward,
        terminated=fallen,
        frame_skip=4,
        start=Jitter(0.005),
        senses=Senses(max_speed=10),
    )


def hopper() -> PartialRobot:
    # Exclusive bounds for x, height, tilt, the three joints, and all six velocities.
    high = np.array([np.inf, np.inf, 0.2, *[100] * 9])
    low = np.array([-np.inf, 0.7, *-high[2:]])

    def fallen(data: PhysicsData) -> np.ndarray:
        state = np.concatenate([data.qpos, data.qvel], axis=1)
        return np.logical_or.reduce(outside(state, low, high), axis=1)

    return _hopper_or_walker(ASSETS / "hopper.xml", fallen)


def walker() -> PartialRobot:
    def fallen(data: PhysicsData) -> np.ndarray:
        return outside(data.qpos[:, 1], 0.8, 2.0) | outside(data.qpos[:, 2], -1, 1)

    return _hopper_or_walker(with_contact_pairs(ASSETS / "walker2d_v5.xml"), fallen)


def ant() -> PartialRobot:
    contact_forces = clipped("cfrc_ext", 1)

    def fallen(data: PhysicsData) -> np.ndarray:
        return (data.qpos[:, 2] < 0.2) | (data.qpos[:, 2] > 1.0)

    def reward(before: PhysicsData, after: PhysicsData) -> np.ndarray:
        forward = (after.xpos[:, 1, 0] - before.xpos[:, 1, 0]) / after.dt  # body 1 is the torso
        contact_cost = 5e-4 * squared_norm(contact_forces(after))
        return forward + ~fallen(after) - 0.5 * squared_norm(after.ctrl) - contact_cost

    return partial(
        Robot,
        with_contact_pairs(ASSETS / "ant.xml"),
        reward=reward,
        terminated=fallen,
        start=Jitter(0.1, normal_velocity=True),
        senses=Senses(extras={"cfrc_ext": lambda data: contact_forces(data)[:, 1:]}, max_force=1),
    )


def _humanoid(file: str, task_reward: Reward, **kwargs: Any) -> PartialRobot:
    def reward(before: PhysicsData, after: PhysicsData) -> np.ndarray:
        impact_cost = np.minimum(5e-7 * squared_norm(after.cfrc_ext), 10)
        return task_reward(before, after) - 0.1 * squared_norm(after.ctrl) - impact_cost

    extras = {  # without the world's body and the root's six degrees of freedom
        "cinert": lambda data: data.cinert[:, 1:],
        "cvel": lambda data: data.cvel[:, 1:],
        "qfrc_actuator": lambda data: data.qfrc_actuator[:, 6:],
        "cfrc_ext": lambda data: data.cfrc_ext[:, 1:],
    }
    # The literature's graph, in which the abdomen is one ball joint and limbs meet only there.
    cliques = []
    for side in ("right", "left"):
        *hip, knee = human_leg(side)
        *shoulder, elbow = human_arm(side)
        cliques += [[*hip, knee], [*shoulder, elbow], [*ABDOMEN, *hip], [*ABDOMEN, *shoulder]]
    return partial(
        Robot,
        ASSETS / file,
        reward=reward,
        start=Jitter(0.01),
        senses=Senses(extras=extras),
        neighbours=cliques,
        **kwargs,
    )


def humanoid() -> PartialRobot:
    def fallen(data: PhysicsData) -> np.ndarray:
        return outside(data.qpos[:, 2], 1.0, 2.0)

    def task_reward(before: PhysicsData, after: PhysicsData) -> np.ndarray:
        mass = after.model.body_mass
        advance = np.vecdot(after.xipos[..., 0] - before.xipos[..., 0], mass) / mass.sum()
        return 1.25 * advance / after.dt + 5.0 * ~fallen(after)

    return _humanoid("humanoid.xml", task_reward, terminated=fallen)


def humanoid_standup() -> PartialRobot:
    def task_reward(_: PhysicsData, after: PhysicsData) -> np.ndarray:
        return after.qpos[:, 2] / after.model.opt.timestep + 1

    return _humanoid("humanoidstandup.xml", task_reward)


def swimmer() -> PartialRobot:
    def reward(before: PhysicsData, after: PhysicsData) -> np.ndarray:
        return velocity(before, after) - 1e-4 * squared_norm(after.ctrl)

    return partial(Robot, ASSETS / "swimmer.xml", reward=reward, frame_skip=4)


def reacher() -> PartialRobot:
    def from_target(data: PhysicsData) -> np.ndarray:
        return data.body_position("fingertip") - data.body_position("target")

    def reward(_: PhysicsData, after: PhysicsData) -> np.ndarray:
        return -np.sqrt(squared_norm(from_target(after))) - squared_norm(after.ctrl)

    def start(rng: np.random.Generator, qpos: np.ndarray, qvel: np.ndarray) -> None:
        count = len(qpos)
        qpos[:, :2] += rng.uniform(-0.1, 0.1, (count, 2))
        qvel[:, :2] += rng.uniform(-0.005, 0.005, (count, 2))
        # The target is uniform over a disc.
        radius, angle = 0.2 * np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count)
        qpos[:, 2], qpos[:, 3] = radius * np.cos(angle), radius * np.sin(angle)

    target = ("target_x", "target_y")
    senses = Senses(
        extras={"fingertip_from_target": lambda data: from_target(data)[:, :2]},
        shown_to={"joint1": (*target, "fingertip_from_target")},
        markers=target,
        circular=True,
    )
    mjcf = ASSETS / "reacher.xml"
    return partial(
        Robot, mjcf, reward=reward, frame_skip=2, max_steps=50, start=start, senses=senses
    )


def ant_legs(*legs: int) -> list[str]:
    """Leg 1 is front left, 2 back left, 3 back right and 4 front right."""
    return [f"{joint}_{leg}" for leg in legs for joint in ("hip", "ankle")]


def walker_leg(side: str = "") -> list[str]:
    return [f"{segment}{side}_joint" for segment in ("thigh", "leg", "foot")]


def human_leg(side: str) -> list[str]:
    return [f"{side}_{joint}" for joint in ("hip_x", "hip_y", "hip_z", "knee")]


def human_arm(side: str) -> list[str]:
    return [f"{side}_{joint}" for joint in ("shoulder1", "shoulder2", "elbow")]


def one_agent_each(joints: list[str]) -> list[list[str]]:
    return [[joint] for joint in joints]


CHEETAH = ["bthigh", "bshin", "bfoot", "fthigh", "fshin", "ffoot"]
ABDOMEN = ["abdomen_x", "abdomen_y", "abdomen_z"]
HUMAN = [ABDOMEN + human_arm("right") + human_arm("left"), human_leg("right") + human_leg("left")]

ROBOTS: dict[str, tuple[Callable[[], PartialRobot], list[list[str]]]] = {
    "half-cheetah-2x3": (half_cheetah, [CHEETAH[:3], CHEETAH[3:]]),
    "half-cheetah-6x1": (half_cheetah, one_agent_each(CHEETAH)),
    "hopper-3x1": (hopper, one_agent_each(walker_leg())),
    "walker-2x3": (walker, [walker_leg(), walker_leg("_left")]),
    "ant-2x4": (ant, [ant_legs(1, 2), ant_legs(3, 4)]),
    "ant-2x4d": (ant, [ant_legs(1, 3), ant_legs(2, 4)]),
    "ant-4x2": (ant, [ant_legs(leg) for leg in (1, 2, 3, 4)]),
    "humanoid-9-8": (humanoid, HUMAN),
    "humanoid-standup-9-8": (humanoid_standup, HUMAN),
    "swimmer-2x1": (swimmer, one_agent_each(["motor1_rot", "motor2_rot"])),
    "reacher-2x1": (reacher, one_agent_each(["joint0", "joint1"])),
    "coupled-half-cheetah": (coupled_half_cheetah, [[j + n for j in CHEETAH] for n in "01"]),
}
NAMES = tuple(ROBOTS)


def make(name: str, options: Mapping[str, Any] | None = None) -> Robot:
    """The built-in robot `name`, with `options` as in `RobotOptions`."""
    if name not in ROBOTS:
        raise unknown("robot", name, ROBOTS)
    task, partition = ROBOTS[name]
    return task()(partition=partition, options=options)
