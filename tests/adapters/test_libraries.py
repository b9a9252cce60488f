"""Other libraries' environments play as they do alone. Those not installed are skipped."""

import importlib.util
from functools import partial
from itertools import islice

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from pettingzoo import AECEnv
from pettingzoo.test import parallel_api_test
from tiny_worlds import SMALL

import coterie
from coterie import cli
from coterie.envs import registry
from coterie.envs.base import random_play


def play(env, steps, copies=1, seed=0, **options):
    environment = registry.make(env, options)
    with environment.vector_env(copies, 1000) as vector_env:
        return [step for step, _ in islice(random_play(vector_env, environment.spec, seed), steps)]


def needing(package, *values):
    absent = importlib.util.find_spec(package) is None
    return pytest.param(*values, marks=pytest.mark.skipif(absent, reason=f"needs {package}"))


class Counter(gymnasium.Env):
    """Two entries see the step, and are paid 1 and 2 or, as one agent, 3. It ends at step 3."""

    observation_space = spaces.Tuple([spaces.Box(0, 9, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def __init__(self, team=False, truncates=False):
        self.reward, self.truncates = [1.0, 2.0] if team else 3.0, truncates

    def reset(self, seed=None, options=None):
        self.time = 0
        return (np.float32([0]),) * 2, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        flags = (False, self.time == 3) if self.truncates else (self.time == 3, False)
        return (np.float32([self.time]),) * 2, self.reward, *flags, {"laps": 0.5}


def test_tuple_spaces_are_a_team_only_with_a_reward_for_each():
    assert play(Counter, 1, team=True)[0].reward.tolist() == [[1, 2]]
    assert play(Counter, 1)[0].reward.tolist() == [[3]]


def test_pendulum_earns_what_it_does_in_gymnasium():
    ours, theirs = (
        coterie.parallel_env("gym/Pendulum-v1", g=5.0),
        gymnasium.make("Pendulum-v1", g=5.0),
    )
    (cos, sin, speed), _ = ours.reset(seed=0)[0]["agent_0"], theirs.reset()
    theirs.unwrapped.state = np.array([np.arctan2(sin, cos), speed])
    for torque in np.float32([[2], [-1], [0.5]]):
        seen, rewards, *_ = ours.step({"agent_0": torque})
        expected, reward, *_ = theirs.step(torque)
        np.testing.assert_allclose(
            [*seen["agent_0"], rewards["agent_0"]], [*expected, reward], 1e-4
        )


@pytest.mark.parametrize("truncates", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_gives_true_last_observations(mode, truncates):
    def make(num_envs):
        return SyncVectorEnv(
            [partial(Counter, truncates=truncates)] * num_envs, autoreset_mode=mode
        )

    steps = play(make, 7, copies=2)
    if mode == AutoresetMode.NEXT_STEP:  # nobody acts in the step that resets
        assert not steps[2].view.alive.any() and not steps.pop(3).reward.any()
    assert [s.next_view.observations[0].vector[1, 0, 0] for s in steps[:6]] == [1, 2, 3] * 2
    assert [s.done[1] for s in steps[:6]] == [False, False, True] * 2
    assert steps[2].next_view.alive.tolist() == [[truncates]] * 2


def test_a_batch_of_fixed_size_serves_any_number_of_copies():
    environment = registry.make(lambda: SyncVectorEnv([Counter] * 2), {}, infos=["laps"])
    with environment.vector_env(5, 1000) as vector_env:
        step, _ = next(random_play(vector_env, environment.spec, 0))
    assert (step.reward.tolist(), step.summed_metrics["laps"].tolist()) == ([[3]] * 5, [0.5] * 5)


class Matches(AECEnv):
    """Take one or two of seven matches in turn, and win by taking the last. The first can."""

    metadata = {}
    possible_agents = ["first", "second"]
    observation_spaces = dict.fromkeys(possible_agents, spaces.Discrete(8))
    action_spaces = dict.fromkeys(possible_agents, spaces.Discrete(2))

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.left = self.possible_agents[:], "first", 7
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return max(self.left, 0)

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        self.left -= 1 + int(action)
        if self.left <= 0:
            self.rewards = {agent: 1 if agent == mover else -1 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
        (self.agent_selection,) = set(self.agents) - {mover}


def test_whoever_waits_has_no_choice_and_still_loses():
    steps = play(Matches, 7)
    assert steps[0].view.observations[0].mask.tolist() == [[[True, False], [True, True]]]
    last = next(step for step in steps if step.done[0])
    assert sorted(last.reward[0]) == [-1, 1] and not last.next_view.alive.any()


@pytest.mark.slow
def test_the_default_finds_the_winning_moves_of_a_game_in_turns(tmp_path):
    run = coterie.train(Matches, steps=100_000, out=tmp_path, progress=False)
    policy = coterie.load(run, actions="greedy")
    moves = [
        policy({"first": n}, {"first": {"action_mask": [1, 1]}})["first"] for n in (7, 5, 4, 2)
    ]
    assert moves == [0, 1, 0, 1]  # which leave a multiple of three


def test_names_that_cannot_be_made_say_why():
    with pytest.raises(coterie.InputError, match="pip install no_such_package"):
        registry.make("gym/no_such_package:Task-v0", {})
    with pytest.raises(coterie.InputError, match="Did you mean: `Pendulum`"):
        registry.make("gym/Pendulun-v1", {})
    with pytest.raises(coterie.InputError, match="gravity"):
        registry.make("gym/Pendulum-v1", {"gravity": 1})


@pytest.mark.slow
def test_vmas_earns_what_it_does_alone_whatever_else_plays():
    vmas = pytest.importorskip("vmas")
    environment = registry.make("vmas/balance", {"max_steps": 5})
    ours, other = environment.vector_env(3, 1000), environment.vector_env(3, 1000)
    theirs = vmas.make_env("balance", 3, max_steps=5)
    ours.reset(0)
    theirs.reset(seed=type(ours._random_state)(0).next_seed())
    push = np.full((3, 3, 2), 0.5, np.float32)
    for time in range(1, 6):
        step, (seen, rewards, *_) = ours.step((push,)), theirs.step(push.swapaxes(0, 1).tolist())
        np.testing.assert_allclose(step.reward, np.stack(rewards, 1), atol=1e-4)
        np.testing.assert_allclose(
            step.next_view.observations[0].vector, np.stack(seen, 1), atol=1e-5
        )
        assert step.done.all() == (time == 5) and step.next_view.alive.all()
        other.reset(time)
    ours.reset(0)
    again = [ours.step((push,)) for _ in range(5)][-1]
    jax.tree.map(np.testing.assert_array_equal, again, step)


@pytest.mark.slow
def test_a_battle_has_masks_and_a_state_and_its_dead_earn_on():
    pytest.importorskip("jaxmarl")
    steps = play("jaxmarl/smax/3m", 60, copies=8)
    masks = np.stack([step.view.observations[0].mask for step in steps])
    assert (masks.sum(-1) == 1).any() and all(step.view.alive.all() for step in steps)
    assert steps[0].view.state.shape == (8, 72)
    assert {bool(s.next_view.alive[c].any()) for s in steps for c in np.flatnonzero(s.done)} == {
        False
    }


@pytest.mark.slow
def test_jaxmarls_time_limit_is_a_truncation():
    pytest.importorskip("jaxmarl")
    steps = play("jaxmarl/overcooked/cramped_room", 8, max_steps=4)
    assert [step.done[0] for step in steps] == [False, False, False, True] * 2
    assert steps[3].next_view.alive.all()


@pytest.mark.slow
def test_a_jaxmarl_run_resumes_exactly(tmp_path):
    pytest.importorskip("jaxmarl")
    settings = SMALL | {"run.steps_per_update": 128}
    train = partial(
        coterie.train, "jaxmarl/MPE_simple_spread_v3", settings=settings, progress=False
    )
    whole = train(steps=800, out=tmp_path / "whole")
    halves = coterie.resume(train(steps=400, out=tmp_path / "halves"), steps=800, progress=False)
    assert whole.metrics[-1]["agent_returns"] == halves.metrics[-1]["agent_returns"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "gym/CartPole-v1",
        needing("lbforaging", "gym/lbforaging:Foraging-8x8-2p-2f-coop-v3"),
        needing("rware", "gym/rware:rware-tiny-2ag-v2"),
        needing("vmas", "vmas/balance"),
        needing("jaxmarl", "jaxmarl/smax/3m"),
        needing("jaxmarl", "jaxmarl/overcooked/cramped_room"),
        needing("jaxmarl", "jaxmarl/hanabi"),
    ],
)
def test_every_command_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    brief = "--steps 512 --set run.steps_per_update=256 --set run.eval_episodes=2"
    assert cli.run(["check", name]) == 0
    assert cli.run(["sweep", name, *f"--seeds 1 --workers 1 --out all {brief}".split()]) == 0
    (run,) = map(str, tmp_path.glob("all/*/*/seed-0"))
    for command in ("eval --episodes 2", "watch --seconds 1", "export --out onnx"):
        assert cli.run([command.split()[0], run, *command.split()[1:]]) == 0
    parallel_api_test(coterie.parallel_env(name), 20)
