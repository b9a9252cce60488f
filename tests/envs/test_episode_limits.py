"""How long episodes may last, and which of them count as cut."""

from functools import partial
from itertools import islice

import numpy as np
import pytest
import toy_envs as toys
from tiny_worlds import Recall

import coterie
from coterie.envs import base, registry, robots
from coterie.envs.base import random_play


@pytest.fixture(autouse=True)
def short_probe(monkeypatch):
    monkeypatch.setattr(base, "PROBE_STEPS", 2000)


@pytest.mark.parametrize(
    ("length", "limit", "played"), [(5, 2000, 5), (1200, 20_000, 1200), (10**9, 1000, 2000)]
)
def test_the_limit_is_far_beyond_an_episode_that_ends(length, limit, played):
    log = []
    environment = registry.make(partial(toys.Constant, length=length, log=log), {})
    log.clear()
    assert environment.episode_limit() == limit
    assert len(log) == played


def test_a_declared_time_limit_spares_the_probe():
    class Long(toys.Constant):
        length = max_cycles = 30_000

    log = []
    environment = registry.make(partial(Long, log=log), {})
    log.clear()
    assert (environment.episode_limit(), log) == (2_000_000, [])


def test_a_known_horizon_is_never_cut():
    world = Recall()
    assert world.episode_limit() == 1000
    world.horizon = 1200
    assert world.episode_limit() == 1200


def test_a_slow_or_failing_probe_says_how_to_skip_it(monkeypatch, capsys):
    class Crashing(toys.Constant):
        def advance(self, actions):
            assert self.time < 30

    monkeypatch.setattr(base, "SLOW_PROBE_SECONDS", 0)
    with pytest.raises(AssertionError, match=r"step 30 .* Set run\.max_episode_steps"):
        registry.make(partial(Crashing, length=99), {}).episode_limit()
    assert capsys.readouterr().err.count("Set run.max_episode_steps") == 1


class Outlasting(Recall):
    """Its agents terminate at the fifth step, before its horizon."""

    horizon = 9

    def observe(self, state):
        return super().observe(state)._replace(alive=np.ones(2, bool) & (state[1] < 5))


def falling_robot():
    robot = robots.make("reacher-2x1")
    robot.terminated = lambda now: now.time > 4.5 * robot.dt
    robot.fields_after.append("time")
    return robot


@pytest.mark.parametrize(
    ("make", "length"),
    [
        (partial(registry.make, "spread", {}), 25),
        (Outlasting, 5),
        (partial(robots.make, "reacher-2x1"), 50),
        (falling_robot, 5),
        (partial(registry.make, toys.Constant, {}), 5),
    ],
)
def test_an_episode_is_cut_only_if_it_would_have_gone_on(make, length):
    environment = make()
    for limit, is_cut in [(length - 1, True), (length, False)]:
        with environment.vector_env(1, limit) as vector_env:
            steps = [s for s, _ in islice(random_play(vector_env, environment.spec, 0), limit)]
        assert [step.done[0] for step in steps] == [False] * (limit - 1) + [True]
        cuts = [step.cut is not None and step.cut[0] for step in steps]
        assert cuts == [False] * (limit - 1) + [is_cut]


def test_a_variation_with_longer_episodes_is_not_cut(small_run):
    longer = registry.make("reference", {})
    longer.horizon = 1200
    scores = coterie.evaluate(small_run, episodes=1, env=longer)
    assert scores["episode_length"] == 1200 and "cut" not in scores
