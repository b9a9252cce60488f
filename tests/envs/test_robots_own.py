"""Robots that users describe for themselves."""

import runpy
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

from coterie.envs.robots import Jitter, Robot, Senses
from coterie.errors import InputError, RunError

# Two unit masses on a rail, the second riding on the first, and a ball that nothing drives.
SLEDS = """
<mujoco>
  <option gravity="0 0 0" timestep="0.01" integrator="RK4"/>
  <default><geom size="0.1" mass="1" contype="0"/><joint type="slide"/></default>
  <worldbody>
    <body name="sled"><joint name="rail" axis="1 0 0"/><geom/>
      <body name="rider"><joint name="lift" axis="0 0 1"/><geom/></body>
    </body>
    <body name="ball" pos="3 4 5"><freejoint name="ball"/><geom/></body>
  </worldbody>
  <tendon><fixed name="rope"><joint joint="lift" coef="1"/></fixed></tendon>
  <actuator><motor joint="rail" ctrlrange="2 10"/><motor joint="lift" ctrlrange="-1 1"/></actuator>
</mujoco>
"""
PUSH = np.full((2, 1, 1), 0.5, np.float32), np.zeros((2, 1, 1), np.float32)


def advance(before, after):
    return after.joint_position("rail") - before.joint_position("rail")


def sleds(mjcf=SLEDS, partition=(("rail",), ("lift",)), reward=advance, **rest):
    return Robot(mjcf, partition, reward, **{"frame_skip": 10, "start": Jitter(0), **rest})


def run(robot, steps):
    with robot.vector_env(2, 100) as vector_env:
        vector_env.reset(0)
        return [vector_env.step(PUSH) for _ in range(steps)]


def test_a_robot_from_a_file_follows_newtons_law(tmp_path):
    # Half way up [2, 10] from its centre is 8 N, on 2 kg: x = 2t², and a step is 0.1 s.
    (tmp_path / "sleds.xml").write_text(SLEDS)
    robot = sleds(tmp_path / "sleds.xml", terminated=lambda now: now.qpos[:, 0] > 0.1)
    steps = run(cloudpickle.loads(cloudpickle.dumps(robot)), 4)
    assert [step.reward[1, 1] for step in steps] == pytest.approx([0.02, 0.06, 0.10, 0.02])
    assert [step.done[0] for step in steps] == [False, False, True, False]
    assert not steps[2].next_view.alive.any() and steps[2].view.alive.all()
    assert [(g.action_space.low, g.action_space.high) for g in robot.spec.groups] == [
        (2, 10),
        (-1, 1),
    ]


def test_the_state_keeps_driven_slides_and_loose_objects():
    robot = sleds()
    state = dict(zip(robot.state_names, run(robot, 1)[0].view.state[0], strict=True))
    assert state["rail.position"] == pytest.approx(0.02)
    assert [state[f"ball.position[{axis}]"] for axis in range(3)] == [3, 4, 5]


def test_extras_reach_the_state_and_only_the_agents_named():
    senses = Senses(
        extras={"drift": lambda now: now.subtree_linvel[:, 1, 0]}, shown_to={"lift": ["drift"]}
    )
    robot = sleds(senses=senses, options={"k": 0})
    view = run(robot, 1)[0].view
    assert robot.observation_names["agent_0"] == ("rail.position", "rail.velocity")
    assert view.observations[1].vector[0, 0, -1] == view.state[0, -1] == pytest.approx(0.4)


def test_a_motor_on_a_tendon_goes_by_its_own_name():
    mjcf = SLEDS.replace('motor joint="lift"', 'motor name="winch" tendon="rope"')
    robot = sleds(mjcf, [["rail"], ["winch", "lift"]], options={"k": 0})
    assert robot.motor_names["agent_1"] == ("winch",)
    assert robot.observation_names["agent_1"] == ("lift.position", "lift.velocity")


def test_a_divergence_in_the_last_substep_is_caught():
    vector_env = sleds(SLEDS.replace("RK4", "Euler"), frame_skip=1).vector_env(2, 100)
    vector_env.reset(0)
    vector_env.physics.qpos[1, 0], vector_env.physics.qvel[1, 0] = 0.999e10, 5e9
    assert vector_env.step(PUSH).diverged.tolist() == [False, True]


def test_rewards_cannot_write_to_the_physics():
    def meddle(_, after):
        after.qpos[:] = 0

    with pytest.raises(ValueError, match="read-only"):
        sleds(reward=meddle)


def test_a_field_first_read_in_mid_episode_is_refused_rather_than_wrong():
    def fickle(_, after):
        return after.xpos[:, 1, 0] if after.qpos.any(axis=0)[0] else after.time

    with pytest.raises(InputError, match="'xpos'"):
        run(sleds(reward=fickle), 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mjcf": "missing.xml"}, "no MJCF file at .*missing.xml"),
        ({"mjcf": "<mujoco><wheel/></mujoco>"}, "(?s)cannot load the MJCF text.*wheel"),
        ({"mjcf": "<mujoco/>"}, "no motors"),
        ({"mjcf": SLEDS.replace('ctrlrange="2 10"', "")}, "'rail' has no range"),
        ({"partition": ["rail", "lift"]}, "partition = .* for each agent"),
        ({"partition": None}, "partition"),
        ({"reward": lambda _, after: after.qpos}, r"reward function .* shape \(7, 9\)"),
        ({"terminated": lambda now: False}, r"terminated function .* shape \(\)"),
        ({"frame_skip": 0}, "frame_skip = 0"),
        ({"neighbours": [["rail", "lyft"]]}, "Did you mean 'lift'"),
        ({"senses": Senses(shown_to={"lift": ["smell"]})}, "'smell'"),
        ({"senses": Senses(extras={"one": lambda now: 1.0})}, "'one' must return an array"),
    ],
)
def test_a_bad_description_is_refused_by_name(arguments, message):
    with pytest.raises(InputError, match=message):
        sleds(**arguments)


def test_the_example_swimmer_swims_when_a_wave_runs_down_it():
    make = runpy.run_path(str(Path(__file__).parents[2] / "examples/segmented_swimmer.py"))["make"]
    robot = make(segments=7, joints_per_agent=3, k=0)
    assert robot.motor_names["agent_1"] == ("joint_04", "joint_05", "joint_06")
    assert [group.vector_size for group in robot.spec.groups] == [6 + 4]

    vector_env, total = robot.vector_env(2, 1000), 0
    view = vector_env.reset(0)
    for time in range(150):
        wave = 0.7 * np.sin(0.2 * time - np.outer([1, -1], np.arange(6)))  # tailward, and headward
        angles = view.observations[0].vector[..., :6:2]
        step = vector_env.step((2 * (wave.reshape(2, 2, 3) - angles),))
        view, total = step.view, total + step.reward[:, 0]
    assert total[0] > 20 and total[1] < -20


def crates(memory, height):
    """The sleds, and twelve crates that drop onto a floor."""
    crate = '<freejoint/><geom type="box" size=".1 .1 .1" contype="1"/>'
    bodies = "".join(f'<body pos="{x} 9 {height}">{crate}</body>' for x in range(12))
    floor = '<geom type="plane" size="5 5 1" contype="1"/>'
    mjcf = SLEDS.replace('gravity="0 0 0" ', "").replace("<geom/>", '<geom conaffinity="0"/>')
    return mjcf.replace("<worldbody>", f'<size memory="{memory}"/><worldbody>{floor}{bodies}')


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("memory", "height", "error", "reason"),
    [
        ("48K", 0.3, RunError, "CNSTRFULL: Insufficient arena memory"),
        ("16K", 0.3, RunError, "out of memory|CONTACTFULL"),
        ("48K", 0.09, InputError, "Insufficient arena memory"),
        ("1K", 0.3, InputError, "out of memory"),
    ],
)
def test_a_full_arena_stops_with_mujocos_reason(
    memory, height, error, reason, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=reason):
        run(sleds(crates(memory, height)), 5)
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_with_enough_memory_the_crates_land():
    robot = sleds(crates("1M", 0.3))
    state = dict(zip(robot.state_names, run(robot, 9)[-1].view.state[0], strict=True))
    assert state["joint_0.position[2]"] == pytest.approx(0.1, abs=0.01)
