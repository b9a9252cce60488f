"""Seeds that train in one program."""

import shutil
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import load_file
from tiny_worlds import SMALL_REPLAY, Roles

import coterie
from coterie.experiments.sweep import job, local
from coterie.training import multi_seed

SETTINGS = {**SMALL_REPLAY, "learner.actor_every": 2, "run.checkpoint_seconds": 0}
WENT_ALONE = "goes on alone"
TASK = {"steps": 480, "settings": SETTINGS, "progress": False}


@pytest.fixture
def group_sizes(monkeypatch):
    """Sweeps train in this process. Gives the number of seeds in each multi-seed trainer."""
    sizes, init = [], multi_seed.MultiSeedTrainer.__init__

    def here(jobs, workers, asked_to_stop, mapped):
        for group in job.seed_groups(jobs, mapped):
            yield list(zip(group, job.train_seed_group(group), strict=True))

    def counted(self, members):
        init(self, members)
        sizes.append(len(members))

    monkeypatch.setattr(local, "run_locally", here)
    monkeypatch.setattr(multi_seed.MultiSeedTrainer, "__init__", counted)
    return sizes


def weights(run):
    arrays = load_file(run.path / "policy.safetensors")
    return np.concatenate([arrays[name].ravel() for name in sorted(arrays)])


@pytest.mark.slow
def test_a_mapped_seed_learns_what_it_would_alone_and_resumes_alone(group_sizes, tmp_path):
    runs = coterie.sweep("reference", seeds=3, mapped=3, out=tmp_path / "all", **TASK)
    assert group_sizes == [3]
    assert not list(tmp_path.rglob("log.txt"))
    alone = coterie.train("reference", seed=2, out=tmp_path / "alone", **TASK)
    assert abs(weights(runs[1]) - weights(alone)).max() > 0.1
    for steps in (480, 640):
        for run in (runs[2], alone):
            coterie.resume(run, steps=steps, progress=False)
        np.testing.assert_allclose(weights(runs[2]), weights(alone), atol=1e-4)
    for ours, theirs in zip(runs[2].metrics, alone.metrics, strict=True):
        for name in ("step", "updates", "episodes", "return_mean", "critic_loss"):
            assert ours[name] == pytest.approx(theirs[name], rel=1e-3)


@pytest.mark.slow
def test_seeds_that_stand_at_different_steps_all_reach_the_end(group_sizes, tmp_path):
    runs = coterie.sweep(Roles, seeds=3, mapped=3, out=tmp_path, **TASK)
    shutil.rmtree(runs[0].path / "checkpoint")
    (runs[0].path / "metrics.jsonl").unlink()
    runs = coterie.sweep(Roles, seeds=3, mapped=3, out=tmp_path, **TASK | {"steps": 800})
    assert group_sizes == [3, 1, 2]
    assert [run.metrics[-1]["step"] for run in runs] == [800] * 3


class Fragile(Roles):
    """About one episode in five hundred pays NaN."""

    def step(self, state, actions, key):
        state, reward = super().step(state, actions, key)
        return state, jnp.where(jax.random.uniform(key) < 0.002, jnp.nan, reward)


@pytest.mark.slow
def test_a_seed_that_fails_spoils_no_other(group_sizes, tmp_path):
    with pytest.raises(coterie.RunError, match="NaN") as failure:
        coterie.sweep(Fragile, seeds=6, mapped=6, out=tmp_path, **TASK)
    assert group_sizes == [6]
    assert WENT_ALONE in (failure.value.runs[0].path / "log.txt").read_text()
    assert {run.status["state"] for run in failure.value.runs} == {"failed", "finished"}


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["masac", "mappo", "comix"])
def test_every_learner_maps_in_a_real_worker(algo, tmp_path):
    settings = {"run.envs": 8, "run.eval_episodes": 8, "learner.memory": "gru"}
    runs = coterie.sweep(
        "spread", algos=algo, seeds=2, mapped=2, steps=8000, settings=settings, out=tmp_path
    )
    assert not any(WENT_ALONE in log.read_text() for log in tmp_path.rglob("log.txt"))
    assert all(run.metrics[-1]["updates"] for run in runs)
    assert runs[0].metrics[-1]["return_mean"] != runs[1].metrics[-1]["return_mean"]


@pytest.mark.parametrize(
    ("gpu", "mapped", "sizes"),
    [
        (0, None, [1] * 9),
        (0, 4, [4, 1, 1, 3]),
        (4000, None, [7, 1, 1]),
        (1200, None, [3, 1, 1, 3, 1]),
    ],
)
def test_a_gpu_takes_as_many_seeds_as_fit_and_robots_go_alone(monkeypatch, gpu, mapped, sizes):
    monkeypatch.setattr(job, "accelerator_memory", lambda: gpu)
    world, robot = (Mock(replay_bytes=100, mappable=mappable) for mappable in (True, False))
    jobs = [job.Job(run, point) for run, point in enumerate([world, robot, robot, *[world] * 6])]
    assert [len(group) for group in job.seed_groups(jobs, mapped)] == sizes
