"""No fallback or signal loses a policy, and a run that never learned is not served."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from evaluation.games import Counted
from tiny_worlds import SMALL_REPLAY, timeless, weights

import coterie
from coterie import cli
from coterie._internal import signals
from coterie.runs.checkpoint import state_files
from coterie.training.runner import Runner
from coterie.training.trainer import Trainer

TINY = {"algo": "iql", "learner.hidden": [8], "learner.batch_size": 8, "run.replay_size": 99}
TINY |= {"run.envs": 1, "run.workers": 1, "run.learning_starts": 8, "run.eval_episodes": 2}


def results(run):
    names = ("policy.safetensors", "best.safetensors", "metrics.jsonl")
    return [(run.path / name).read_bytes() for name in names]


def interrupt_after(monkeypatch, steps):
    check = Runner.run_chunk

    def run_chunk(self, *arguments):
        chunk = check(self, *arguments)
        if self.steps >= steps:
            os.kill(os.getpid(), signal.SIGTERM)
        return chunk

    monkeypatch.setattr(Runner, "run_chunk", run_chunk)


@pytest.mark.parametrize("lost", ["replay-*", "state-*200*"])
def test_a_fallback_keeps_the_policy_and_metrics_until_it_passes_them(
    lost, own_copy, tmp_path, monkeypatch
):
    before = results(own_copy)
    for path in (own_copy.path / "checkpoint").glob(f"{lost}.safetensors"):
        path.unlink()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, 800)
        coterie.resume(own_copy, steps=2000, progress=False)
    assert state_files(own_copy.path / "checkpoint")[0].stem == "state-0000000100"
    assert results(own_copy) == before

    coterie.resume(own_copy, progress=False)
    straight = coterie.train(config=own_copy.path / "config.toml", out=tmp_path / "straight")
    assert (weights(own_copy), timeless(own_copy)) == (weights(straight), timeless(straight))


def test_a_signal_cuts_an_evaluation_short_at_once_and_resuming_makes_it_up(
    tmp_path, capfd, monkeypatch
):
    def count_from_here(*arguments):  # past the look at the environment
        Counted.steps, Counted.after = 0, 200
        Counted.then = lambda: os.kill(os.getpid(), signal.SIGTERM)
        monkeypatch.undo()
        return Trainer.train(*arguments)

    monkeypatch.setattr(Trainer, "train", count_from_here)
    settings = TINY | {"env.length": 900, "run.max_episode_steps": 1000}
    with pytest.raises(KeyboardInterrupt, match="Saved at step 40"):
        coterie.train(
            lambda length: Counted(length=length), steps=40, settings=settings, out=tmp_path
        )
    run = coterie.Run(tmp_path)
    assert Counted.steps <= 201 and (run.metrics, run.status["state"]) == ([], "interrupted")
    assert "Stopping after saving" in capfd.readouterr().err
    coterie.resume(run, env=lambda length: Counted(length=length), progress=False)
    assert ([r["step"] for r in run.metrics], run.status["state"]) == ([40], "finished")


def test_only_a_second_ctrl_c_quits_at_once_and_nohup_is_respected():
    with signals.deferred() as asked:
        for number in (signal.SIGHUP, signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
            signal.raise_signal(number)
        assert asked.is_set()
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with signals.deferred() as asked:
        signal.raise_signal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
    assert not asked.is_set()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_whole_group_with_its_workers_saves(number, tmp_path):
    command = [sys.executable, "-m", "coterie", "train", "toy_envs:Constant", f"--out={tmp_path}"]
    command += ["--steps=99000000", "--set=run.workers=2", "--set=run.eval_every=4000"]
    tests, run = Path(__file__).parents[1], coterie.Run(tmp_path)
    process = subprocess.Popen(command, cwd=tests, start_new_session=True)
    while not run.metrics and process.poll() is None:
        time.sleep(0.05)
    os.killpg(process.pid, number)
    assert (process.wait(), run.status["state"]) == (130, "interrupted")
    assert int(state_files(tmp_path / "checkpoint")[0].stem[6:]) * 16 >= 4000


def test_a_run_that_failed_before_it_learned_is_refused_everywhere(tmp_path, capfd):
    def fail(record):
        raise ValueError("no licence")

    settings = SMALL_REPLAY | {"run.learning_starts": 500}
    with pytest.raises(ValueError, match="no licence"):
        coterie.train("reference", steps=1600, settings=settings, out=tmp_path, callback=fail)
    for command in (["eval"], ["eval", "--best"], ["language"], ["watch"], ["export", "--out=x"]):
        capfd.readouterr()
        assert cli.run([*command, str(tmp_path)]) == 2
        assert "no trained policy. Its state is 'failed': ValueError: no" in capfd.readouterr().err
    with pytest.raises(coterie.InputError, match="no trained policy"):
        coterie.load(tmp_path)
    with pytest.raises(coterie.InputError, match="no trained policy"):
        coterie.train("reference", settings=settings, init=tmp_path, out=tmp_path / "next")
    coterie.load(tmp_path / "policy.safetensors")
    assert "is untrained" in capfd.readouterr().err

    assert cli.run(["resume", str(tmp_path), "--steps=400"]) == 0
    assert "this is an untrained policy's score" in capfd.readouterr().out
