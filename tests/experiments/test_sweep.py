"""Sweeps that really train, in processes of their own."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file
from tiny_worlds import SMALL_REPLAY, Roles

import coterie
from coterie import Run
from coterie._internal import machine
from coterie._internal.machine import usable_cores
from coterie.runs.checkpoint import state_files

ENV = "speaker-listener"
TINY = {"run.eval_episodes": 8, "run.replay_size": 4000, "run.checkpoint_seconds": 0}
LONG = 160_000  # steps: enough to be caught in the middle of

NO_MAIN_GUARD = """
import os, sys, coterie
from coterie.envs import registry

PARENT = os.getpid()
print("the script ran")

def make(fate):
    if os.getpid() != PARENT:
        print(sorted(os.sched_getaffinity(0)))
        if fate == "raise":
            raise KeyError("mine")
        if fate == "die":
            os.kill(os.getpid(), 9)
    return registry.make("speaker-listener", {})

grid = {"env.fate": %r}
coterie.sweep(make, out="out", seeds=1, steps=2000, grid=grid, settings=%r)
"""


def assert_same_weights(first, second):
    ours, theirs = (load_file(Path(run, "policy.safetensors")) for run in (first, second))
    np.testing.assert_equal(ours, theirs)


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def is_midway(run):
    saved = [int(path.stem.removeprefix("state-")) for path in state_files(run / "checkpoint")]
    return any(saved) and Run(run).status["state"] == "running"


@pytest.fixture
def start(tmp_path):
    """Starts `coterie sweep` as a shell would, in a process group of its own."""
    started = []

    def command(*words):
        words = ["sweep", ENV, "--seeds", "2", "--steps", str(LONG), "--out", "out", *words]
        words += [f"--set={key}={value}" for key, value in TINY.items()]
        line = [sys.executable, "-m", "coterie", *words]
        started.append(subprocess.Popen(line, cwd=tmp_path, process_group=0))
        return started[-1], [tmp_path / "out" / ENV / "maddpg" / f"seed-{s}" for s in (0, 1)]

    yield command
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    return [
        coterie.train(ENV, seed=seed, steps=LONG, settings=TINY, out=folder / str(seed))
        for seed in (0, 1)
    ]


def run_script(folder, *fates):
    (folder / "script.py").write_text(NO_MAIN_GUARD % (list(fates), TINY))
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert done.stdout == "the script ran\n"
    return done.stderr, [Run(folder / f"out/make/maddpg_env.fate={f}/seed-0") for f in fates]


@pytest.mark.slow
def test_a_script_sweeps_its_own_factory_and_hears_of_each_failure(tmp_path):
    said, (raised, died) = run_script(tmp_path, "raise", "die")
    assert "SweepError: 2 of the sweep's runs" in said
    assert "in make\n" in said  # the user's own traceback
    assert (died.status["state"], raised.status["error"]) == ("failed", "KeyError: 'mine'")
    assert "killed by SIGKILL" in died.status["error"]
    if usable_cores() > 1:
        first, second = (
            json.loads((r.path / "log.txt").read_text().split("\n")[0]) for r in (raised, died)
        )
        assert sorted(first + second) == machine.cores()


@pytest.mark.slow
def test_one_failure_stops_nothing(tmp_path):
    _, runs = run_script(tmp_path, "raise", "die", "live")
    assert [run.status["state"] for run in runs] == ["failed", "failed", "finished"]


@pytest.mark.slow
def test_an_extended_sweep_has_the_weights_of_plain_runs(tmp_path, undisturbed):
    for steps in (2000, LONG):
        runs = coterie.sweep(ENV, seeds=2, steps=steps, settings=TINY, out=tmp_path, workers=1)
    for run, expected in zip(runs, undisturbed, strict=True):
        assert 2000 <= run.metrics[0]["step"] < 3000
        assert_same_weights(run, expected)
    coterie.report(runs, out=tmp_path / "page.html")
    assert "data:image/gif;base64,R0lGOD" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_ctrl_c_saves_and_no_worker_outlives_a_killed_sweep(start, undisturbed):
    process, runs = start("--workers", "1")
    wait_for(lambda: is_midway(runs[0]))
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 130
    assert [Run(run).status["state"] for run in runs] == ["interrupted", "waiting"]

    process, _ = start("--workers", "1")
    wait_for(lambda: is_midway(runs[1]))
    (worker,) = psutil.Process(process.pid).children()
    process.kill()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 5)
    assert Run(runs[1]).status["state"] == "running"

    assert start()[0].wait() == 0
    for run, expected in zip(runs, undisturbed, strict=True):
        assert_same_weights(run, expected)


def trainer_of(run):
    """The process of our own cluster that is training a run."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if str(run / "log.txt") in (file.path for file in process.open_files()):
                return process


@pytest.mark.slow
def test_ray_gives_the_same_weights_despite_ctrl_c_and_a_killed_worker(cluster, start, undisturbed):
    process, runs = start("--ray", cluster.address, "--workers", "1")
    wait_for(lambda: is_midway(runs[0]))
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 130
    assert [Run(run).status["state"] for run in runs] == ["interrupted", "waiting"]

    process, _ = start("--ray", cluster.address)
    first, second = (wait_for(functools.partial(trainer_of, run)) for run in runs)
    assert first.ppid() != second.ppid()  # a node each
    wait_for(lambda: is_midway(runs[1]))
    second.kill()
    assert Run(runs[1]).status["state"] == "running"
    assert process.wait() == 0
    for run, expected in zip(runs, undisturbed, strict=True):
        assert_same_weights(run, expected)


@pytest.mark.slow
@pytest.mark.parametrize("factory", [Roles, functools.partial(Roles)], ids=["named", "unnamed"])
def test_runs_from_train_and_from_a_sweep_are_pooled(factory, tmp_path):
    task = {"steps": 80, "settings": SMALL_REPLAY, "progress": False}
    coterie.train(factory, seed=1, out=tmp_path / "alone", **task)
    coterie.sweep(factory, seeds=1, out=tmp_path / "swept", **task)
    (found,) = coterie.report(tmp_path, page=False)["environments"]
    (method,) = found["methods"]
    assert [run["seed"] for run in method["runs"]] == [0, 1]
