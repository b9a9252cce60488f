"""A run from its start to its folder."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file
from tiny_worlds import SMALL_REPLAY, Roles, timeless, weights

import coterie
from coterie.runs.saved_policy import SavedPolicy


def train(out, env="reference", steps=1600, changes=None, **more):
    settings = SMALL_REPLAY | (changes or {})
    return coterie.train(env, steps=steps, settings=settings, out=out, progress=False, **more)


def test_the_folder_holds_what_is_promised(small_run):
    names = {"config.toml", "metrics.jsonl", "policy.safetensors", "best.safetensors", "checkpoint"}
    assert names <= set(os.listdir(small_run))
    assert [record["step"] for record in small_run.metrics] == [400, 800, 1200, 1600]
    last = small_run.metrics[-1]
    assert last["episodes"] == 1600 / 25
    wanted = {"seconds", "return_mean", "critic_loss", "actor_loss", "success", "saturation"}
    assert wanted | {"determinant", "consistency", "sampled_determinant"} <= set(last)
    np.testing.assert_allclose(np.sum(last["language"]["agent_0"]["sampled"]["matrix"], 1), 1, 1e-5)


def test_its_config_repeats_it(small_run, tmp_path):
    again = coterie.train(config=small_run.path / "config.toml", out=tmp_path, progress=False)
    assert (weights(again), timeless(again)) == (weights(small_run), timeless(small_run))


def test_evaluating_and_saving_do_not_change_the_weights_but_the_seed_does(small_run, tmp_path):
    busy = {"run.eval_every": 56, "run.checkpoint_seconds": 0}
    assert weights(train(tmp_path / "busy", changes=busy)) == weights(small_run)
    assert weights(train(tmp_path / "other", seed=1)) != weights(small_run)


def test_best_is_the_policy_that_evaluated_best(small_run):
    top = max(small_run.metrics, key=lambda record: record["return_mean"])
    assert SavedPolicy.load(small_run, best=True).step == top["step"]


def test_evaluate_agrees_with_the_policy_played_through_pettingzoo(small_run):
    policy, env, returns = coterie.load(small_run), coterie.parallel_env("reference"), []
    for seed in range(150):
        observations, _ = env.reset(seed=seed)
        returns.append(0.0)
        while env.agents:
            observations, rewards, *_ = env.step(policy(observations))
            returns[-1] += np.mean(list(rewards.values()))
    scores = coterie.evaluate(small_run, episodes=1100)
    assert scores["episodes"] == 1100
    assert scores["return_mean"] == pytest.approx(np.mean(returns), abs=3 * np.std(returns) / 11)
    assert scores["return_std"] == pytest.approx(np.std(returns), rel=0.3)


def test_muting_is_the_same_as_having_no_channel(small_run):
    muted = coterie.evaluate(small_run, episodes=8, messages="mute")
    assert muted == coterie.evaluate(small_run, episodes=8, settings={"env.communication": False})
    assert muted != coterie.evaluate(small_run, episodes=8)


def test_watch_writes_an_animation(small_run, tmp_path):
    with Image.open(coterie.watch(small_run, out=tmp_path / "new" / "a.gif", seconds=2)) as gif:
        assert gif.n_frames > 40
        assert gif.info["duration"] == 40


@pytest.mark.parametrize("copies", [1, 3, 16])
@pytest.mark.slow
def test_the_number_of_updates_does_not_depend_on_the_copies(copies, tmp_path):
    changes = {"run.envs": copies, "run.steps_per_update": 25, "run.learning_starts": 96}
    last = train(tmp_path, Roles(), 1099, changes).metrics[-1]
    assert 1099 <= last["step"] < 1099 + copies
    assert last["updates"] == 40


@pytest.mark.slow
def test_nan_losses_stop_the_run_and_keep_the_last_good_policy(tmp_path):
    changes = {"learner.reward_scale": 1e30, "run.learning_starts": 500}
    with pytest.raises(coterie.RunError, match="NaN or infinity in the"):
        train(tmp_path, Roles(), changes=changes)
    assert all(np.isfinite(x).all() for x in load_file(tmp_path / "policy.safetensors").values())
    run = coterie.Run(tmp_path)
    assert (run.status["state"], [record["step"] for record in run.metrics]) == ("failed", [400])


def test_tensorboard_gets_the_same_figures(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    run = train(tmp_path, changes={"run.tensorboard": True})
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("return_mean")
    logged = {event.step: float(make_ndarray(event.tensor_proto)) for event in events}
    assert logged == pytest.approx({r["step"]: r["return_mean"] for r in run.metrics})


@pytest.mark.slow
def test_a_damaged_or_unwritable_cache_is_silent_and_another_process_agrees(small_run, tmp_path):
    def train_with(cache, out):
        config = small_run.path / "config.toml"
        done = subprocess.run(
            [sys.executable, "-m", "coterie", "train", "--config", config, "--out", out],
            env={**os.environ, "JAX_COMPILATION_CACHE_DIR": str(cache)},
            capture_output=True,
            text=True,
            check=True,
        )
        assert "Warning" not in done.stderr
        assert weights(out) == weights(small_run)

    train_with(tmp_path / "cache", tmp_path / "cold")
    entries = list((tmp_path / "cache").glob("*-cache"))
    assert entries
    for entry in entries:
        entry.write_bytes(b"rubbish")
    train_with(tmp_path / "cache", tmp_path / "damaged")
    assert not any(entry.exists() and entry.read_bytes() == b"rubbish" for entry in entries)
    train_with(small_run.path / "config.toml" / "cache", tmp_path / "unwritable")


def test_metrics_are_strict_json(small_run):
    def refuse(constant):
        raise AssertionError(constant)

    lines = (small_run.path / "metrics.jsonl").read_text().splitlines()
    assert len([json.loads(line, parse_constant=refuse) for line in lines]) == 4


def test_init_refuses_networks_of_the_same_shape_that_compute_something_else(small_run, tmp_path):
    with pytest.raises(coterie.InputError, match="normalisation or activation differs"):
        train(tmp_path, changes={"learner.actor_layer_norm": True}, init=small_run)
