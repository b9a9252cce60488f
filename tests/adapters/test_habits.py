"""With no setting but its length, the default learns what a plain reading would get wrong."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
from adapters import habits

import coterie


def trained(env, out, steps=40_000, **options):
    run = coterie.train(env, steps=steps, out=out / "run", progress=False, **options)
    return run, coterie.evaluate(run, episodes=32, env=env)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("env", "steps", "least"),
    [
        (habits.Generous, 40_000, 1009.5),
        slow(habits.Glitchy, 40_000, 9.5),
        slow(habits.TopForCount, 40_000, 9.5),
        slow(habits.Pictured, 40_000, 9.5),
        slow(habits.Forgetful, 100_000, 9.5),
        slow(habits.OnePerProcess, 40_000, 9.5),
        slow(habits.Savings, 200_000, 3.9),
    ],
)
def test_it_learns(env, steps, least, tmp_path):
    run, scores = trained(env, tmp_path, steps)
    assert scores["return_mean"] > least
    assert run.metrics[-1]["beats_random"]


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "maddpg", "iql"])
def test_a_reward_after_leaving_reaches_the_last_action(algo, tmp_path):
    _, scores = trained(habits.Pension, tmp_path, algo=algo)
    assert scores["agent_returns"] == {"agent_0": 1, "agent_1": 1}


@pytest.mark.slow
def test_observations_far_from_zero_are_learned_loaded_and_exported(tmp_path):
    run, scores = trained(habits.FarOff, tmp_path)
    assert scores["return_mean"] > 9.5
    seen, policy = 1e7 + 0.1 * np.eye(3), coterie.load(run, actions="greedy")
    assert [policy({"agent_0": row})["agent_0"] for row in seen] == [0, 1, 2]
    model = coterie.export(run, out=tmp_path / "onnx", actions="greedy")["agent_0"]
    (actions,) = onnxruntime.InferenceSession(model).run(None, {"observation": seen})
    assert actions.tolist() == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(("seats", "envs"), [(1, 1), (3, 3)])
def test_it_learns_with_as_many_copies_as_there_are_licences(seats, envs, tmp_path):
    (folder := tmp_path / "seats").mkdir()
    run, scores = trained(partial(habits.Licensed, folder, seats), tmp_path, 30_000)
    assert (run.config["run"]["envs"], [*folder.iterdir()]) == (envs, [])
    assert scores["return_mean"] > 9.5
