import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import coterie
from coterie.envs.registry import DESCRIPTIONS, WORLDS
from coterie.envs.robots import NAMES


def test_the_registry_lists_every_robot():
    assert set(DESCRIPTIONS) == {*WORLDS, *NAMES}


@pytest.mark.filterwarnings("ignore::UserWarning")  # PettingZoo's advice on style
@pytest.mark.parametrize("name", DESCRIPTIONS)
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
