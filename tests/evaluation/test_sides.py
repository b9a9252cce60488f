"""Games with sides: finding them from rewards, and scoring each."""

import numpy as np
import pytest
from evaluation.games import Pennies, Quiz
from mpe2 import simple_adversary_v3, simple_spread_v4, simple_tag_v4

import coterie
from coterie import cli
from coterie.config.resolve import resolve
from coterie.envs import registry
from coterie.envs.look import Look
from coterie.envs.sides import find_sides
from coterie.evaluation.scoring import sides_in_scores
from coterie.runs.saved_policy import SavedPolicy

SMALL = {"learner.hidden": [16], "learner.batch_size": 64, "learner.random_steps": 0}
SMALL |= {"run.envs": 8, "run.workers": 1, "run.learning_starts": 64, "run.steps_per_update": 8}
SMALL |= {"run.eval_episodes": 16, "run.eval_every": 800, "run.replay_size": 4000}


def at_the_end(final):
    return np.vstack([np.zeros((9, len(final))), final])


def coin(rng, *shape):
    return rng.choice([-1.0, 1.0], shape)


def one_winner(rng, agents):
    return np.eye(agents)[rng.integers(agents)]


def chase(rng):
    """Rare catches, beside a cost for the prey that has nothing to do with them."""
    caught = 10.0 * (rng.random(25) < 0.02)
    return np.stack([caught, caught, -caught - 10 * rng.random(25) ** 4], 1)


EPISODES = {
    "two teams": (lambda rng: coin(rng, 10, 1) * [1, -1, 1, -1], [[0, 2], [1, 3]]),
    "three against one": (lambda rng: at_the_end(coin(rng) * [1, 1, 1, -1]), [[0, 1, 2], [3]]),
    "each for itself": (lambda rng: at_the_end(3 * one_winner(rng, 3) - 1), [[0], [1], [2]]),
    "win 1, lose 0": (lambda rng: at_the_end(one_winner(rng, 2)), [[0], [1]]),
    "with a cost of time": (lambda rng: at_the_end(coin(rng) * [1, -1]) - 0.01, [[0], [1]]),
    "chase": (chase, [[0, 1], [2]]),
    "shared": (lambda rng: rng.normal(size=(10, 1)) * [1, 1], []),
    "nothing": (lambda rng: np.zeros((10, 2)), []),
    "independent": (lambda rng: rng.normal(size=(10, 30)).cumsum(0), []),
    "paid in turn": (lambda rng: rng.random((10, 1)) * np.tile(np.eye(2), (5, 1)), []),
    "a bonus and a cost": (lambda rng: np.ones((10, 1)) * [1, -0.1], []),
    "scarce food": (lambda rng: at_the_end(one_winner(rng, 3)[:2]), []),
}


@pytest.mark.parametrize("name", EPISODES)
def test_sides_are_found_where_one_gains_what_others_lose_and_only_there(name):
    episode, sides = EPISODES[name]
    for seed in range(10):
        rng = np.random.default_rng(seed)
        assert find_sides([episode(rng) for _ in range(100)]) == sides


def test_one_goal_is_enough_to_show_a_zero_sum_game():
    assert find_sides([at_the_end([1.0, -1.0])]) == [[0], [1]]
    scores = {"episodes": 8, "return_mean": 0.0, "return_std": 0.0}
    assert sides_in_scores(scores | {"agent_returns": {"a": 2, "b": -2}}) == (("a",), ("b",))
    assert sides_in_scores(scores | {"agent_returns": {"a": 0, "b": 0}}) == ()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "sizes"),
    [(simple_tag_v4, [3, 1]), (simple_adversary_v3, [1, 2]), (simple_spread_v4, [])],
)
def test_the_sides_of_mpe2(module, sizes):
    environment = registry.make(module.parallel_env, {}, workers=1)
    assert [len(side) for side in Look.at(environment, 1000).sides] == sizes


def test_a_run_records_its_sides_which_its_user_may_give():
    found, _ = resolve(Pennies, {}, {})
    assert (found.top.algo, found.to_toml()["run"]["sides"]) == (
        "mappo",
        [["agent_0"], ["agent_1"]],
    )
    assert resolve(Pennies, {}, {"run.sides": []})[0].run.sides is None
    with pytest.raises(coterie.InputError, match="each agent once: agent_0, agent_1"):
        resolve(Pennies, {}, {"run.sides": [["agent_0"], ["agent_2"]]})


def test_each_side_is_scored_against_random_play_and_best_follows_that(tmp_path, capfd):
    run = coterie.train(Quiz, algo="maddpg", steps=4000, settings=SMALL, out=tmp_path)
    assert "against random)  agent_1 " in capfd.readouterr().err
    assert {record["return_mean"] for record in run.metrics} == {0}
    top = max(record["return_against_random"] for record in run.metrics)
    assert SavedPolicy.load(run, best=True).score == top

    # Four right answers, less the two that chance gets.
    scores = coterie.evaluate(run, best=True, episodes=200)
    assert [side["agents"] for side in scores["sides"]] == [["agent_0"], ["agent_1"]]
    for side in scores["sides"]:
        assert side["return_against_random"] == pytest.approx(2, abs=0.25)
    assert cli.run(["eval", str(run), "--episodes=16"]) == 0
    assert "against random play" in capfd.readouterr().out


@pytest.mark.slow
def test_at_pennies_each_side_plays_each_action_about_half_the_time(tmp_path):
    run = coterie.train(Pennies, steps=150_000, out=tmp_path, progress=False)
    policy, seen = coterie.load(run, seed=0), dict.fromkeys(("agent_0", "agent_1"), np.ones(3))
    heads = np.mean([[*policy(seen).values()] for _ in range(2000)], axis=0)
    np.testing.assert_allclose(heads, 0.5, atol=0.15)
