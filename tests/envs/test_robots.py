"""The built-in robots, against Gymnasium's own and against plain MuJoCo."""

import re
import subprocess
import sys

import gymnasium
import mujoco
import numpy as np
import pytest
from safetensors.numpy import load, save
from scipy import stats

from coterie.envs import robots
from coterie.envs.robots import physics
from coterie.errors import InputError

GYMNASIUM = {
    "half-cheetah-2x3": "HalfCheetah-v5",
    "hopper-3x1": "Hopper-v5",
    "walker-2x3": "Walker2d-v5",
    "ant-4x2": "Ant-v5",
    "humanoid-9-8": "Humanoid-v5",
    "humanoid-standup-9-8": "HumanoidStandup-v5",
    "swimmer-2x1": "Swimmer-v5",
    "reacher-2x1": "Reacher-v5",
}
FALL = {"hopper-3x1", "walker-2x3", "ant-4x2", "humanoid-9-8"}
HUMAN = (
    "abdomen_y abdomen_z abdomen_x right_shoulder1 right_shoulder2 right_elbow left_shoulder1 "
    "left_shoulder2 left_elbow | right_hip_x right_hip_z right_hip_y right_knee left_hip_x "
    "left_hip_z left_hip_y left_knee"
)
MOTORS = {  # agent by agent, in the order of each one's action
    "half-cheetah-2x3": "bthigh bshin bfoot | fthigh fshin ffoot",
    "half-cheetah-6x1": "bthigh | bshin | bfoot | fthigh | fshin | ffoot",
    "hopper-3x1": "thigh_joint | leg_joint | foot_joint",
    "walker-2x3": "thigh_joint leg_joint foot_joint | "
    "thigh_left_joint leg_left_joint foot_left_joint",
    "ant-2x4": "hip_1 ankle_1 hip_2 ankle_2 | hip_4 ankle_4 hip_3 ankle_3",
    "ant-2x4d": "hip_1 ankle_1 hip_3 ankle_3 | hip_4 ankle_4 hip_2 ankle_2",
    "ant-4x2": "hip_1 ankle_1 | hip_2 ankle_2 | hip_3 ankle_3 | hip_4 ankle_4",
    "humanoid-9-8": HUMAN,
    "humanoid-standup-9-8": HUMAN,
    "swimmer-2x1": "motor1_rot | motor2_rot",
    "reacher-2x1": "joint0 | joint1",
    "coupled-half-cheetah": "bthigh0 bshin0 bfoot0 fthigh0 fshin0 ffoot0 | "
    "bthigh1 bshin1 bfoot1 fthigh1 fshin1 ffoot1",
}
CATEGORIES = ["position", "velocity", "motor_force", "body_position", "body_velocity", "body_force"]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Gymnasium's HalfCheetah leaves a MUJOCO_LOG.TXT behind


def random_actions(robot, copies, rng):
    shapes = [(copies, group.size, group.action_size) for group in robot.spec.groups]
    return tuple(rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)


def play(robot, vector_env, copies, steps, seed=0):
    rng = np.random.default_rng(seed)
    return [vector_env.step(random_actions(robot, copies, rng)) for _ in range(steps)]


def controls(robot, actions, copy):
    """One copy's actions as MuJoCo's `ctrl`, going by the names of the motors alone."""
    model = robot.model
    driven = [model.joint(joint).name for joint in model.actuator_trnid[:, 0]]
    ctrl = np.zeros(model.nu)
    for agent, names in robot.motor_names.items():
        group, index = robot.spec.locate(agent)
        ctrl[[driven.index(name) for name in names]] = actions[group][copy, index]
    return ctrl * model.actuator_ctrlrange[:, 1]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def joints_seen(name, agent, **options):
    names = robots.make(name, {"torso": False, **options}).observation_names[agent]
    return " ".join(dict.fromkeys(entry.split(".")[0] for entry in names))


@pytest.mark.parametrize("name", GYMNASIUM)
def test_states_rewards_and_endings_are_gymnasiums(name):
    robot, copies = robots.make(name), 2
    oracles = [gymnasium.make(GYMNASIUM[name]) for _ in range(copies)]
    assert robot.horizon == oracles[0].spec.max_episode_steps
    vector_env, rng = robot.vector_env(copies, 10_000), np.random.default_rng(0)
    view, fresh, falls = vector_env.reset(1), [True] * copies, 0

    for _ in range(250 if name == "ant-4x2" else 80):
        for copy in np.flatnonzero(fresh):
            oracles[copy].reset(seed=0)
            mirror = oracles[copy].unwrapped
            mirror.set_state(vector_env.physics.qpos[copy], vector_env.physics.qvel[copy])
            assert_close(view.state[copy], mirror._get_obs())
        actions = random_actions(robot, copies, rng)
        step = vector_env.step(actions)
        for copy, oracle in enumerate(oracles):
            state, reward, terminated, truncated, _ = oracle.step(controls(robot, actions, copy))
            assert_close(step.next_view.state[copy], state)
            assert_close(step.reward[copy], np.full(len(robot.spec.agents), reward))
            assert (step.next_view.alive[copy] != terminated).all()
            assert step.done[copy] == (terminated or truncated)
            falls += terminated
            if not step.done[copy]:  # to the last bit, whatever shortcuts the physics takes
                assert (vector_env.physics.qvel[copy] == oracle.unwrapped.data.qvel).all()
        view, fresh = step.view, step.done
    assert (falls > 0) == (name in FALL)


@pytest.mark.parametrize("name", sorted(FALL))
def test_termination_is_gymnasiums_far_from_where_random_play_goes(name):
    robot, oracle = robots.make(name), gymnasium.make(GYMNASIUM[name]).unwrapped
    model, rng = robot.model, np.random.default_rng(0)
    qpos = model.qpos0 + rng.normal(0, 1, (600, model.nq)) * rng.choice([0.1, 0.7], (600, model.nq))
    qvel = rng.normal(0, 50, (600, model.nv))
    healthy = []
    for oracle.data.qpos[:], oracle.data.qvel[:] in zip(qpos, qvel, strict=True):
        healthy.append(oracle.is_healthy)
    fallen = robot.terminated(robots.PhysicsData(model, robot.dt, {"qpos": qpos, "qvel": qvel}))
    np.testing.assert_array_equal(~fallen, healthy)
    assert 0.1 < fallen.mean() < 0.9


@pytest.mark.parametrize("name", GYMNASIUM)
def test_episodes_start_as_gymnasiums_do(name):
    robot, oracle = robots.make(name, {"state": "joints"}), gymnasium.make(GYMNASIUM[name])
    with robot.vector_env(50, 1) as vector_env:
        ours = np.concatenate([vector_env.reset(seed).state for seed in range(12)])
    oracle.reset(seed=0)
    theirs = np.array([oracle.reset()[0] for _ in ours], np.float32)[:, : ours.shape[1]]
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-5
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.2)


def test_the_coupled_cheetahs_are_faramas_model():
    package = pytest.importorskip("gymnasium_robotics")
    folder = f"{package.__path__[0]}/envs/multiagent_mujoco/assets"
    model = mujoco.MjModel.from_xml_path(f"{folder}/coupled_half_cheetah.xml")
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    robot = robots.make("coupled-half-cheetah")
    vector_env = robot.vector_env(1, 1000)
    vector_env.reset(0)
    vector_env.physics.qpos[0, 0] = 2.9  # far enough ahead that the tendon is taut
    snapshot = vector_env.snapshot()
    snapshot["before_qpos"][:] = vector_env.physics.qpos
    vector_env.restore(snapshot)
    data.qpos, data.qvel = vector_env.physics.qpos[0], vector_env.physics.qvel[0]

    for _ in range(20):
        actions, start = random_actions(robot, 1, rng), data.qpos[[0, 9]]
        step = vector_env.step(actions)
        data.ctrl = controls(robot, actions, 0)
        mujoco.mj_step(model, data, 5)
        speeds = (data.qpos[[0, 9]] - start) / 0.05
        assert_close(step.reward[0, 0], speeds.mean() - 0.05 * data.ctrl @ data.ctrl)
        jacobian = np.zeros(model.nv)
        jacobian[model.ten_J_colind] = data.ten_J
        tendon = [*jacobian[[0, 1, 9, 10]], *data.ten_length, *data.ten_velocity]
        assert_close(step.view.state[0], [*np.delete(data.qpos, [0, 9]), *data.qvel, *tendon])


@pytest.mark.parametrize("name", robots.NAMES)
def test_each_action_component_drives_only_the_motor_it_names(name):
    robot = robots.make(name)
    expected = {f"agent_{i}": tuple(m.split()) for i, m in enumerate(MOTORS[name].split("|"))}
    assert robot.motor_names == expected
    model, vector_env = robot.model, robot.vector_env(1, 1000)
    for agent, motors in expected.items():
        group, index = robot.spec.locate(agent)
        space = robot.spec.groups[group].action_space
        limit = np.float32(0.4 if "humanoid" in name else 1)
        assert space == gymnasium.spaces.Box(-limit, limit, (len(motors),), np.float32)
        for component, joint in enumerate(motors):
            actions = tuple(np.zeros((1, g.size, g.action_size)) for g in robot.spec.groups)
            actions[group][0, index, component] = -3  # clipped, then scaled
            vector_env.reset(0)
            vector_env.step(actions)
            (motor,) = np.flatnonzero(vector_env.physics.ctrl[0])
            assert model.joint(model.actuator_trnid[motor, 0]).name == joint
            assert vector_env.physics.ctrl[0, motor] == pytest.approx(-limit)


@pytest.mark.parametrize(("name", "legs"), [("ant-2x4", "same side"), ("ant-2x4d", "diagonal")])
def test_the_ants_legs_pair_up_as_its_name_says(name, legs):
    robot = robots.make(name)
    data = mujoco.MjData(robot.model)
    mujoco.mj_kinematics(robot.model, data)
    for motors in robot.motor_names.values():
        one, other = (data.joint(joint).xanchor[:2] for joint in motors if "hip" in joint)
        assert_close(other, one * {"same side": [-1, 1], "diagonal": [-1, -1]}[legs])


def look_up(entry, name, data):
    """The value that an entry's name stands for, by MuJoCo's own access by name."""
    subject, quantity, index = re.fullmatch(r"(\w+)\.?(\w*)(?:\[(\d+)\])?", entry).groups()
    extras = {
        "tendon_length": lambda: data.ten_length,
        "tendon_velocity": lambda: data.ten_velocity,
        "fingertip_from_target": lambda: data.body("fingertip").xpos - data.body("target").xpos,
    }
    if subject in extras:
        return extras[subject]()[int(index or 0)]
    joint, body = data.joint(subject), data.body(data.model.joint(subject).bodyid[0])
    max_speed = 10 if name.startswith(("hopper", "walker")) else np.inf
    max_force = 1 if name.startswith("ant") else np.inf
    return {
        "position": joint.qpos,
        "cos": np.cos(joint.qpos),
        "sin": np.sin(joint.qpos),
        "velocity": joint.qvel.clip(-max_speed, max_speed),
        "motor_force": joint.qfrc_actuator,
        "body_position": body.xpos - data.xpos[data.model.body_rootid[body.id]],
        "body_velocity": body.cvel,
        "body_force": body.cfrc_ext.clip(-max_force, max_force),
    }[quantity][int(index or 0)]


@pytest.mark.parametrize("options", [{}, {"k": 2, "categories": [CATEGORIES], "state": "joints"}])
@pytest.mark.parametrize("name", robots.NAMES)
def test_each_observation_entry_is_what_it_names(name, options):
    robot, rng = robots.make(name, options), np.random.default_rng(0)
    vector_env, data = robot.vector_env(2, 1000), mujoco.MjData(robot.model)
    vector_env.reset(0)
    play(robot, vector_env, 2, 12)
    integration = mujoco.mjtState.mjSTATE_INTEGRATION
    mujoco.mj_setState(robot.model, data, vector_env.physics.state[1], integration)
    actions = random_actions(robot, 2, rng)
    view = vector_env.step(actions).next_view
    data.ctrl = controls(robot, actions, 1)
    mujoco.mj_step(robot.model, data, robot.frame_skip)
    mujoco.mj_rnePostConstraint(robot.model, data)

    for agent, entries in robot.observation_names.items():
        group, index = robot.spec.locate(agent)
        vector = view.observations[group].vector[1, index]
        assert robot.spec.groups[group].observation_space.contains(vector)
        assert_close(vector, [look_up(entry, name, data) for entry in entries])
    if options:
        assert_close(view.state[1], [look_up(entry, name, data) for entry in robot.state_names])


def test_the_default_view_is_own_joints_then_neighbours_then_the_torso():
    assert " ".join(robots.make("half-cheetah-2x3").observation_names["agent_0"]) == (
        "bfoot.position bfoot.velocity bshin.position bshin.velocity bthigh.position "
        "bthigh.velocity fthigh.position "
        "rootz.position rooty.position rootx.velocity rootz.velocity rooty.velocity"
    )
    torso = robots.make("ant-4x2", {"k": 0}).observation_names["agent_2"][4:]
    pose = [f"root.position[{i}]" for i in range(2, 7)]
    assert torso == (*pose, *(f"root.velocity[{i}]" for i in range(6)))
    coupled = robots.make("coupled-half-cheetah").observation_names["agent_1"]
    assert "rootz1.position" in coupled and not any("0." in entry for entry in coupled)


@pytest.mark.parametrize(
    ("name", "agent", "k", "joints"),
    [
        ("half-cheetah-6x1", 0, 0, "bthigh"),
        ("half-cheetah-6x1", 0, 2, "bthigh bshin fthigh bfoot fshin"),
        ("half-cheetah-6x1", 2, 10**9, "bfoot bshin bthigh fthigh fshin ffoot"),
        ("hopper-3x1", 2, 1, "foot_joint leg_joint"),
        ("walker-2x3", 0, 1, "foot_joint leg_joint thigh_joint thigh_left_joint"),
        ("ant-4x2", 1, 1, "ankle_2 hip_2 hip_1 hip_3 hip_4"),
        ("swimmer-2x1", 1, 1, "motor2_rot motor1_rot"),
    ],
)
def test_k_is_a_distance_on_the_body_graph(name, agent, k, joints):
    assert joints_seen(name, f"agent_{agent}", k=k) == joints


def test_the_humanoids_limbs_meet_only_at_the_abdomen():
    rest = [joint for joint in HUMAN.split() if joint not in ("left_knee", "|")]
    seen = joints_seen("humanoid-9-8", "agent_0", k=2, partition=[["left_knee"], rest])
    assert seen == "left_knee left_hip_x left_hip_y left_hip_z abdomen_x abdomen_y abdomen_z"


def test_categories_apply_by_distance_and_the_last_repeats():
    options = {"k": 3, "torso": False, "categories": [["velocity"], [], ["position"]]}
    seen = robots.make("half-cheetah-6x1", options).observation_names["agent_2"]
    assert seen == ("bfoot.velocity", "bthigh.position", "fthigh.position")


def test_only_reachers_fingertip_agent_sees_the_target():
    seen = robots.make("reacher-2x1", {"k": 5}).observation_names
    assert not any("target" in entry for entry in seen["agent_0"])
    assert {"target_x.position", "target_y.position"} < set(seen["agent_1"])


@pytest.mark.parametrize(
    ("name", "size"), [("ant-2x4", 27), ("humanoid-9-8", 45), ("reacher-2x1", 8)]
)
def test_k_all_shows_the_full_state_even_when_the_critic_gets_less(name, size):
    full = robots.make(name).vector_env(3, 10).reset(0).state
    robot = robots.make(name, {"k": "all", "state": "joints"})
    view = robot.vector_env(3, 10).reset(0)
    assert robot.spec.state_size == size
    np.testing.assert_array_equal(view.state, full[:, :size])
    vectors = np.concatenate([observation.vector for observation in view.observations], axis=1)
    np.testing.assert_array_equal(vectors, np.stack([full, full], axis=1))


def test_agents_share_a_group_exactly_when_their_spaces_match():
    def groups(name, **options):
        spec = robots.make(name, options).spec
        return [
            ("".join(a[-1] for a in g.agents), g.vector_size, g.action_size) for g in spec.groups
        ]

    assert groups("humanoid-9-8") == [("0", 35, 9), ("1", 30, 8)]
    assert groups("hopper-3x1") == [("02", 8, 1), ("1", 9, 1)]
    assert groups("hopper-3x1", k=0) == [("012", 7, 1)]


def test_a_time_limit_shows_the_last_view_and_leaves_agents_alive():
    robot = robots.make("half-cheetah-2x3")
    cut, endless = robot.vector_env(3, 5), robot.vector_env(3, 1000)
    first = cut.reset(0)
    endless.reset(0)
    steps, last = play(robot, cut, 3, 10), play(robot, endless, 3, 5)[-1]
    assert [step.done.tolist() for step in steps] == [[t % 5 == 4] * 3 for t in range(10)]
    np.testing.assert_equal(steps[4].next_view, last.view)
    assert steps[4].next_view.alive.all() and steps[4].view.alive.all()
    restarted = steps[4].view.state
    assert abs(restarted[:, :8]).max() <= 0.1 and (restarted != first.state).all()


def test_returned_arrays_belong_to_the_caller():
    def arrays(tree):
        if isinstance(tree, np.ndarray):
            return [tree]
        children = tree.values() if isinstance(tree, dict) else tree or ()
        return [array for child in children for array in arrays(child)]

    robot = robots.make("hopper-3x1")
    vector_env = robot.vector_env(2, 3)
    held = arrays([vector_env.reset(0), play(robot, vector_env, 2, 3), vector_env.snapshot()])
    copies = [array.copy() for array in held]
    play(robot, vector_env, 2, 5)
    np.testing.assert_equal(held, copies)


@pytest.mark.parametrize("name", [*GYMNASIUM, "coupled-half-cheetah"])
def test_a_snapshot_resumes_bit_for_bit(name):
    robot = robots.make(name)
    original, other = robot.vector_env(3, 12), robot.vector_env(3, 12)
    original.reset(0)
    other.reset(99)
    for steps in (17, 4):  # in the middle of an episode, then just as one begins
        view = play(robot, original, 3, steps)[-1].view
        np.testing.assert_equal(other.restore(load(save(original.snapshot()))), view)
        np.testing.assert_equal(play(robot, other, 3, 15), play(robot, original, 3, 15))


@pytest.mark.parametrize("name", ["hopper-3x1", "ant-2x4"])
def test_results_depend_on_the_seed_alone(name, monkeypatch):
    robot, runs = robots.make(name), []
    for cores, seed in [(1, 0), (3, 0), (1, 1)]:
        monkeypatch.setattr(physics, "usable_cores", lambda cores=cores: cores)
        vector_env = robot.vector_env(12, 15)
        assert vector_env.physics._batch.nthread == cores
        vector_env.reset(7)
        play(robot, vector_env, 12, cores)  # a past, which a reset must forget
        runs.append([vector_env.reset(seed), *play(robot, vector_env, 12, 20)])
    np.testing.assert_equal(runs[0], runs[1])
    assert (runs[0][0].state[:, :5] != runs[2][0].state[:, :5]).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["half-cheetah-2x3", "ant-4x2"])
@pytest.mark.parametrize("cause", [1e9, np.inf, np.nan, "action"])
def test_a_divergence_quietly_ends_only_its_own_copys_episode(name, cause, tmp_path, capfd):
    robot = robots.make(name)
    vector_env, healthy = robot.vector_env(3, 100), robot.vector_env(3, 100)
    vector_env.reset(0)
    healthy.reset(0)
    actions = random_actions(robot, 3, np.random.default_rng(0))
    expected = healthy.step(actions)
    if cause == "action":
        actions[0][1] = np.nan
    else:
        vector_env.physics.qvel[1] = cause
    step = vector_env.step(actions)

    assert step.diverged.tolist() == step.done.tolist() == [False, True, False]
    assert not step.reward[1].any() and step.view.alive.all()
    assert abs(np.concatenate([step.next_view.state, step.view.state])).max() < 100
    np.testing.assert_array_equal(step.view.state[::2], expected.view.state[::2])
    assert not any(later.diverged.any() for later in play(robot, vector_env, 3, 3))
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())
    assert mujoco.MjLogConfig.get().logto_console


def test_building_a_robot_prints_nothing_and_needs_no_jax(tmp_path):
    script = (
        "import sys; from coterie.envs import robots; robots.make('half-cheetah-2x3');"
        "assert not {'jax', 'gymnasium.envs.mujoco'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


def test_a_partition_of_ones_own_replaces_the_robots():
    partition = [["foot_joint", "thigh_joint"], ["leg_joint"]]
    robot = robots.make("hopper-3x1", {"partition": partition})
    assert robot.motor_names == {
        "agent_0": ("thigh_joint", "foot_joint"),
        "agent_1": ("leg_joint",),
    }
    saved = robot.options.model_dump(mode="json", exclude_none=True)
    assert saved["partition"] == partition
    assert robots.make("hopper-3x1", saved).options == robot.options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partition": [["joint0"], ["jiont1"]]}, "Unknown joint 'jiont1'. Did you mean 'joint1'"),
        ({"partition": [["joint0"], ["joint1", "joint0"]]}, "'joint0' to agent_0 and .* agent_1"),
        ({"partition": [["joint0"]]}, "leaves out 'joint1'"),
        ({"partition": [["joint0", "joint1"], []]}, "agent_1 no motor"),
        ({"partition": [["joint0"], ["joint1", "target_x"]]}, "'target_x' is not on a limb"),
        ({"partition": ["joint0", "joint1"]}, "env.partition = .* for each agent"),
        ({"partition": []}, "env.partition = .* for each agent"),
        ({"k": -1}, 'env.k = -1: .* or "all"'),
        ({"k": True}, "env.k = True"),
        ({"k": "some"}, "env.k = 'some'"),
        ({"categories": [["qpos"]]}, "'qpos' is not one of position, velocity"),
        ({"categories": ["position"]}, "env.categories = .* for each distance"),
        ({"categories": [[]]}, "agent_0 would see nothing"),
        ({"state": "half"}, "env.state = 'half'"),
        ({"torsoo": True}, "Did you mean 'env.torso'"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        robots.make("reacher-2x1", options)


def test_an_unknown_robot_is_refused():
    with pytest.raises(InputError, match="Did you mean 'hopper-3x1'"):
        robots.make("hopper-3x2")
