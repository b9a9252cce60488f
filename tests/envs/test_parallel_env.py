import copy
import pickle

import numpy as np
import pytest
import toy_envs as toys
from pettingzoo.test import parallel_api_test, parallel_seed_test

import coterie
from coterie.envs.registry import DESCRIPTIONS, WORLDS
from coterie.envs.robots import NAMES


def test_the_registry_lists_every_robot():
    assert set(DESCRIPTIONS) == {*WORLDS, *NAMES}


@pytest.mark.filterwarnings("ignore::UserWarning")  # PettingZoo's advice on style
# They allow no agent to return, or to join late, as a junction's do.
@pytest.mark.parametrize("name", [name for name in DESCRIPTIONS if name != "traffic-junction"])
def test_pettingzoos_own_api_and_seed_tests(name):
    parallel_api_test(coterie.parallel_env(name), num_cycles=45)
    parallel_seed_test(lambda: coterie.parallel_env(name), num_cycles=10)


@pytest.mark.parametrize("name", ["speaker-listener", "reference", "reference-3d", "reacher-2x1"])
def test_an_episode_stays_in_its_spaces_and_ends_by_truncation(name):
    env = coterie.parallel_env(name)
    observations, _ = env.reset(seed=3)
    steps = 0
    while env.agents:
        actions = {agent: env.action_space(agent).sample() for agent in env.agents}
        observations, _, terminated, truncated, _ = env.step(actions)
        assert all(env.observation_space(a).contains(seen) for a, seen in observations.items())
        assert env.state_space.contains(env.state())
        steps += 1
    assert steps == {"reference-3d": 40, "reacher-2x1": 50}.get(name, 25)
    assert all(truncated.values())
    assert not any(terminated.values())


def test_a_fall_terminates_and_agents_keep_their_natural_order():
    env = coterie.parallel_env("hopper-3x1")
    env.reset(seed=0)
    assert env.agents == ["agent_0", "agent_1", "agent_2"]
    while env.agents:
        *_, terminated, truncated, _ = env.step({a: -np.ones(1, np.float32) for a in env.agents})
    assert all(terminated.values())
    assert not any(truncated.values())


def test_options_are_keywords_and_mistakes_are_named():
    env = coterie.parallel_env("reference", render_mode="rgb_array", agents=3, symbols=4)
    observations, _ = env.reset(seed=0)
    assert observations["agent_2"].shape == (2 + 6 + 3 + 2 * 4,)
    assert env.render().shape[2] == 3
    with pytest.raises(coterie.InputError, match="agent_0 needs an action"):
        env.step({agent: {"move": np.zeros(2), "say": 4} for agent in env.agents})
    with pytest.raises(coterie.InputError, match=r"env\.agents"):
        coterie.parallel_env("reference", agent=3)


def play(env, steps):
    """All that the environment returns, through any resets, under seeded random actions."""
    results = []
    for step in range(steps):
        if not env.agents:
            results.append(env.reset())
        for agent in env.agents:
            env.action_space(agent).seed(step)
        actions = {agent: env.action_space(agent).sample() for agent in env.agents}
        results += [env.step(actions), env.state()]
    return results


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in WORLDS and name != "reference"))
        for name in DESCRIPTIONS
    ],
)
def test_a_copy_goes_on_as_the_original_does(name):
    env = pickle.loads(pickle.dumps(copy.deepcopy(coterie.parallel_env(name))))  # before any reset
    env.reset(seed=1)
    play(env, 7)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = [env.state(), *play(env, 60)]
    for twin in twins:
        np.testing.assert_equal([twin.state(), *play(twin, 60)], expected)


def test_a_copy_draws_the_same_picture():
    env = coterie.parallel_env("spread", render_mode="rgb_array")
    play(env, 2)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(env)).render(), env.render())


def test_a_wrapped_pettingzoo_environment_refuses_to_be_copied():
    with pytest.raises(coterie.InputError, match="Copy your own environment"):
        copy.deepcopy(coterie.parallel_env(toys.Clock))


def test_a_robots_infos_say_when_it_diverged():
    env = coterie.parallel_env("swimmer-2x1")
    env.reset(seed=0)
    for action, diverged in [(0, 0), (np.nan, 1)]:
        infos = env.step(dict.fromkeys(env.agents, np.full(1, action)))[-1]
        assert infos == {agent: {"diverged": diverged} for agent in env.possible_agents}
