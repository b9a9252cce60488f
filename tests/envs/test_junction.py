"""The traffic junction, against IC3Net's rules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import coterie
from coterie.envs import registry
from coterie.envs.junction.roads import LEVELS
from coterie.evaluation.evaluator import Evaluator
from coterie.evaluation.players import scripted_player

GAS, BRAKE = np.eye(2, dtype=np.float32)


@pytest.mark.parametrize(
    ("level", "cells", "lengths"),
    [
        ("easy", 13, [[7]] * 2),
        ("medium", 52, [[13, 14, 15]] * 4),
        ("hard", 128, [[9, 17, 18, 19, 20, 26, 27]] * 4 + [[11, 16, 17, 18, 19, 25, 26]] * 4),
    ],
)
def test_routes_are_connected_and_have_the_published_lengths(level, cells, lengths):
    entries = LEVELS[level].routes()
    assert sorted(sorted(map(len, routes)) for routes in entries) == lengths
    routes = [route for own in entries for route in own]
    assert len({cell for route in routes for cell in route}) == cells
    assert all((abs(np.diff(route, axis=0)).sum(1) == 1).all() for route in routes)


def test_a_step_by_hand():
    world = registry.make("traffic-junction", {"arrival_chance": 1.0})
    # Two cars are a cell short of the crossing, one is about to leave and one waits at its entry.
    state = world.reset(jax.random.key(0))._replace(
        present=jnp.array([True, True, True, True, False]),
        route=jnp.array([0, 1, 0, 1, 0]),
        progress=jnp.array([2, 2, 6, 0, 0]),
        age=jnp.array([2, 4, 6, 0, 0]),
    )
    actions = (np.stack([GAS, GAS, GAS, BRAKE, GAS]),)
    after, reward = jax.jit(world.step)(state, actions, jax.random.key(0))
    # The first arrival takes the empty place. The second takes the one just left, and crashes.
    assert (after.route.tolist(), after.progress.tolist()) == ([0, 1, 1, 1, 0], [3, 3, 0, 0, 0])
    np.testing.assert_allclose(reward, [-10.03, -10.05, -10, -10.01, 0])
    assert world.measure(after) == {"success": 0, "cars_through": 1}


def test_cars_that_never_brake_do_as_published():
    evaluator = Evaluator(registry.make("traffic-junction", {"level": "medium"}), 500, 40)
    drive = scripted_player(lambda view: (np.broadcast_to(GAS, (*view.alive.shape, 2)),))
    scores = evaluator.score(drive, 0).scores
    assert scores["episode_length"] == 40  # though the roads start empty
    assert scores["success"] == pytest.approx(0.034, abs=0.025)  # IC3Net's, without talk
    assert scores["cars_through"] == pytest.approx(16.9, abs=0.4)


def test_through_pettingzoo_cars_come_and_go_until_the_end():
    env, through, crashes = coterie.parallel_env("traffic-junction"), [], []
    for seed in range(60):
        env.reset(seed=seed)
        while env.agents:
            observations, *_, infos = env.step(dict.fromkeys(env.agents, 0))
            assert all(env.observation_space(a).contains(x) for a, x in observations.items())
        last = next(iter(infos.values()))
        through.append(last["cars_through"])
        crashes.append(1 - last["success"])
    assert np.mean(through) == pytest.approx(7.2, abs=0.7) and 0.5 < np.mean(crashes) < 0.9
