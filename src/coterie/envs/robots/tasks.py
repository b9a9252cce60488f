"""The built-in robots: Gymnasium's v5 tasks, and the ways to share each out."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from coterie.envs.robots.coupled import couple, tendon_jacobian
from coterie.envs.robots.floor import list_contacts
from coterie.envs.robots.moment import Moment
from coterie.envs.robots.robot import Robot
from coterie.envs.robots.senses import Senses, clipped
from coterie.envs.robots.starts import Jitter
from coterie.errors import unknown

ASSETS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"

Task = Callable[..., Robot]  # a Robot that still lacks its partition and options


def squares(values: np.ndarray) -> np.ndarray:
    """Each copy's sum of squares."""
    rows = values.reshape(len(values), -1)
    return np.vecdot(rows, rows)


def speed(before: Moment, after: Moment, column: int = 0) -> np.ndarray:
    return (after.qpos[:, column] - before.qpos[:, column]) / after.dt


def outside(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    return (values <= low) | (values >= high)


def half_cheetah() -> Task:
    def reward(before: Moment, after: Moment) -> np.ndarray:
        return speed(before, after) - 0.1 * squares(after.ctrl)

    start = Jitter(0.1, normal_velocity=True)
    return partial(Robot, list_contacts(ASSETS / "half_cheetah.xml"), reward=reward, start=start)


def coupled_half_cheetah() -> Task:
    def reward(before: Moment, after: Moment) -> np.ndarray:
        speeds = speed(before, after) + speed(before, after, column=after.model.nq // 2)
        return (speeds - 0.1 * squares(after.ctrl)) / 2

    senses = Senses(
        extras={
            "tendon_jacobian": tendon_jacobian,
            "tendon_length": lambda now: now.ten_length,
            "tendon_velocity": lambda now: now.ten_velocity,
        },
        shown_to=dict.fromkeys(["bthigh0", "bthigh1"], ("tendon_length", "tendon_velocity")),
    )
    start = Jitter(0.1, normal_velocity=True)
    mjcf = couple(ASSETS / "half_cheetah.xml")
    return partial(Robot, mjcf, reward=reward, start=start, senses=senses)


def _upright(mjcf: str | Path, fallen: Callable[[Moment], np.ndarray]) -> Task:
    """Hopper and Walker differ only in their bodies and in what counts as a fall."""

    def reward(before: Moment, after: Moment) -> np.ndarray:
        return speed(before, after) + ~fallen(after) - 1e-3 * squares(after.ctrl)

    return partial(
        Robot,
        mjcf,
        reward=reward,
        terminated=fallen,
        frame_skip=4,
        start=Jitter(0.005),
        senses=Senses(max_speed=10),
    )


def hopper() -> Task:
    # Open ranges for x, height, tilt, the three joints, and all six velocities.
    high = np.array([np.inf, np.inf, 0.2, *[100] * 9])
    low = np.array([-np.inf, 0.7, *-high[2:]])

    def fallen(now: Moment) -> np.ndarray:
        state = np.concatenate([now.qpos, now.qvel], axis=1)
        return np.logical_or.reduce(outside(state, low, high), axis=1)

    return _upright(ASSETS / "hopper.xml", fallen)


def walker() -> Task:
    def fallen(now: Moment) -> np.ndarray:
        return outside(now.qpos[:, 1], 0.8, 2.0) | outside(now.qpos[:, 2], -1, 1)

    return _upright(list_contacts(ASSETS / "walker2d_v5.xml"), fallen)


def ant() -> Task:
    contact = clipped("cfrc_ext", 1)

    def fallen(now: Moment) -> np.ndarray:
        return (now.qpos[:, 2] < 0.2) | (now.qpos[:, 2] > 1.0)

    def reward(before: Moment, after: Moment) -> np.ndarray:
        forward = (after.xpos[:, 1, 0] - before.xpos[:, 1, 0]) / after.dt  # body 1 is the torso
        return forward + ~fallen(after) - 0.5 * squares(after.ctrl) - 5e-4 * squares(contact(after))

    return partial(
        Robot,
        list_contacts(ASSETS / "ant.xml"),
        reward=reward,
        terminated=fallen,
        start=Jitter(0.1, normal_velocity=True),
        senses=Senses(extras={"cfrc_ext": lambda now: contact(now)[:, 1:]}, max_force=1),
    )


def _humanoid(file: str, gain: Callable[[Moment, Moment], np.ndarray], **rest: Any) -> Task:
    def reward(before: Moment, after: Moment) -> np.ndarray:
        impact = np.minimum(5e-7 * squares(after.cfrc_ext), 10)
        return gain(before, after) - 0.1 * squares(after.ctrl) - impact

    extras = {  # without the world's body and the root's six degrees of freedom
        "cinert": lambda now: now.cinert[:, 1:],
        "cvel": lambda now: now.cvel[:, 1:],
        "qfrc_actuator": lambda now: now.qfrc_actuator[:, 6:],
        "cfrc_ext": lambda now: now.cfrc_ext[:, 1:],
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
        **rest,
    )


def humanoid() -> Task:
    def fallen(now: Moment) -> np.ndarray:
        return outside(now.qpos[:, 2], 1.0, 2.0)

    def gain(before: Moment, after: Moment) -> np.ndarray:
        mass = after.model.body_mass
        advance = np.vecdot(after.xipos[..., 0] - before.xipos[..., 0], mass) / mass.sum()
        return 1.25 * advance / after.dt + 5.0 * ~fallen(after)

    return _humanoid("humanoid.xml", gain, terminated=fallen)


def humanoid_standup() -> Task:
    def gain(_: Moment, after: Moment) -> np.ndarray:
        return after.qpos[:, 2] / after.model.opt.timestep + 1

    return _humanoid("humanoidstandup.xml", gain)


def swimmer() -> Task:
    def reward(before: Moment, after: Moment) -> np.ndarray:
        return speed(before, after) - 1e-4 * squares(after.ctrl)

    return partial(Robot, ASSETS / "swimmer.xml", reward=reward, frame_skip=4)


def reacher() -> Task:
    def miss(now: Moment) -> np.ndarray:
        return now.body_position("fingertip") - now.body_position("target")

    def reward(_: Moment, after: Moment) -> np.ndarray:
        return -np.sqrt(squares(miss(after))) - squares(after.ctrl)

    def start(rng: np.random.Generator, qpos: np.ndarray, qvel: np.ndarray) -> None:
        count = len(qpos)
        qpos[:, :2] += rng.uniform(-0.1, 0.1, (count, 2))
        qvel[:, :2] += rng.uniform(-0.005, 0.005, (count, 2))
        # The target is uniform over a disc.
        radius, angle = 0.2 * np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count)
        qpos[:, 2], qpos[:, 3] = radius * np.cos(angle), radius * np.sin(angle)

    target = ("target_x", "target_y")
    senses = Senses(
        extras={"fingertip_from_target": lambda now: miss(now)[:, :2]},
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


def one_each(joints: list[str]) -> list[list[str]]:
    return [[joint] for joint in joints]


CHEETAH = ["bthigh", "bshin", "bfoot", "fthigh", "fshin", "ffoot"]
ABDOMEN = ["abdomen_x", "abdomen_y", "abdomen_z"]
HUMAN = [ABDOMEN + human_arm("right") + human_arm("left"), human_leg("right") + human_leg("left")]

ROBOTS: dict[str, tuple[Callable[[], Task], list[list[str]]]] = {
    "half-cheetah-2x3": (half_cheetah, [CHEETAH[:3], CHEETAH[3:]]),
    "half-cheetah-6x1": (half_cheetah, one_each(CHEETAH)),
    "hopper-3x1": (hopper, one_each(walker_leg())),
    "walker-2x3": (walker, [walker_leg(), walker_leg("_left")]),
    "ant-2x4": (ant, [ant_legs(1, 2), ant_legs(3, 4)]),
    "ant-2x4d": (ant, [ant_legs(1, 3), ant_legs(2, 4)]),
    "ant-4x2": (ant, [ant_legs(leg) for leg in (1, 2, 3, 4)]),
    "humanoid-9-8": (humanoid, HUMAN),
    "humanoid-standup-9-8": (humanoid_standup, HUMAN),
    "swimmer-2x1": (swimmer, one_each(["motor1_rot", "motor2_rot"])),
    "reacher-2x1": (reacher, one_each(["joint0", "joint1"])),
    "coupled-half-cheetah": (coupled_half_cheetah, [[j + n for j in CHEETAH] for n in "01"]),
}
NAMES = tuple(ROBOTS)


def make(name: str, options: Mapping[str, Any] | None = None) -> Robot:
    """The built-in robot `name`, with `options` as in `RobotOptions`."""
    if name not in ROBOTS:
        raise unknown("robot", name, ROBOTS)
    task, partition = ROBOTS[name]
    return task()(partition=partition, options=options)
