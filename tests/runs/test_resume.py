import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomli_w
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tiny_worlds import SMALL, SMALL_REPLAY, forget_after, timeless, weights

import coterie
from coterie.runs.checkpoint import state_files
from coterie.runs.files import load_arrays
from coterie.training import collectors


def train(out, steps, env="reference", changes=None, **more):
    settings = SMALL_REPLAY | (changes or {})
    return coterie.train(env, steps=steps, settings=settings, out=out, progress=False, **more)


def everything(run):
    """The last checkpoint's whole state and replay, and every evaluation."""
    folder = run.path / "checkpoint"
    arrays, notes = load_arrays(state_files(folder)[0])
    pieces = (load_file(folder / f"replay-{a:010}-{b:010}.safetensors") for a, b in notes["pieces"])
    rows = [row.tobytes() for piece in pieces for row in piece["float32"]]
    state = {name: array.tobytes() for name, array in arrays.items()}
    return state, rows[-16:], timeless(run), weights(run)


def test_a_run_in_two_halves_equals_a_straight_one(small_run, tmp_path):
    run = coterie.resume(train(tmp_path, 800), steps=1600, progress=False)
    assert everything(run) == everything(small_run)
    assert run.config == small_run.config


@pytest.mark.slow
def test_the_same_on_a_robot(tmp_path):
    changes = {"run.eval_episodes": 2, "run.max_episode_steps": 30, "learner.random_steps": 0}
    halves = coterie.resume(
        train(tmp_path / "a", 400, "ant-4x2", changes), steps=800, progress=False
    )
    assert everything(halves) == everything(train(tmp_path / "b", 800, "ant-4x2", changes))


@pytest.mark.slow
def test_rounds_recorded_together_equal_rounds_recorded_one_by_one(tmp_path, monkeypatch):
    changes = {"run.eval_episodes": 1, "run.max_episode_steps": 7, "run.steps_per_update": 28}
    changes |= {"algo": "ddpg", "learner.memory": "gru", "learner.sequence_length": 2}
    together = train(tmp_path / "a", 800, "hopper-3x1", changes)
    monkeypatch.setattr(collectors, "PENDING_ROUNDS", 1)
    assert everything(together) == everything(train(tmp_path / "b", 800, "hopper-3x1", changes))
    assert together.metrics[-1]["updates"] == (800 - 64) // 28


def test_resuming_a_finished_run_does_nothing(own_copy):
    before = {path: path.stat().st_mtime_ns for path in own_copy.path.rglob("*")}
    coterie.resume(own_copy)
    assert {path: path.stat().st_mtime_ns for path in own_copy.path.rglob("*")} == before
    with pytest.raises(coterie.InputError, match="has done 1,600"):
        coterie.resume(own_copy, steps=800)


def test_a_run_killed_before_its_first_checkpoint_starts_from_its_config(small_run, tmp_path):
    shutil.copy(small_run.path / "config.toml", tmp_path)
    assert everything(coterie.resume(tmp_path, progress=False)) == everything(small_run)


@pytest.mark.parametrize("file", ["state", "replay"])
@pytest.mark.parametrize("damage", [lambda x: x[:-9], lambda x: x[:-1] + bytes([x[-1] ^ 1])])
def test_a_damaged_checkpoint_falls_back_and_says_so(file, damage, small_run, tmp_path, capsys):
    run = coterie.resume(train(tmp_path, 400), steps=800, progress=False)
    newest = max((tmp_path / "checkpoint").glob(f"{file}-*"))
    newest.write_bytes(damage(newest.read_bytes()))
    coterie.resume(run, steps=1600, progress=False)
    assert "Falling back to the checkpoint at step 400" in capsys.readouterr().err
    assert everything(run) == everything(small_run)


def test_with_no_whole_checkpoint_nothing_is_lost(own_copy):
    for path in state_files(own_copy.path / "checkpoint"):
        path.write_bytes(b"")
    before = own_copy.metrics, weights(own_copy), own_copy.config, own_copy.status
    with pytest.raises(coterie.InputError, match="No earlier checkpoint is whole"):
        coterie.resume(own_copy, steps=2000)
    assert (own_copy.metrics, weights(own_copy), own_copy.config, own_copy.status) == before


def test_a_full_disk_keeps_the_last_good_checkpoint(small_run, tmp_path, monkeypatch):
    run, replace = train(tmp_path, 800), Path.replace
    before = sorted(os.listdir(tmp_path / "checkpoint"))

    def full(draft, target):
        if target.name.startswith("state"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(draft, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full)
        with pytest.raises(coterie.RunError, match="No space left"):
            coterie.resume(run, steps=1600, progress=False)
    assert sorted(os.listdir(tmp_path / "checkpoint")) == before
    assert everything(coterie.resume(run, progress=False)) == everything(small_run)


def test_checkpoints_do_not_pile_up(tmp_path):
    train(tmp_path, 8000, changes={"run.checkpoint_seconds": 0})
    rows = sum(len(load_file(p)["float32"]) for p in (tmp_path / "checkpoint").glob("replay-*"))
    assert len(state_files(tmp_path / "checkpoint")) == 2
    assert rows * 8 <= 3 * 512


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_first(number, small_run, tmp_path):
    with pytest.raises(KeyboardInterrupt, match="Saved at step 400"):
        train(tmp_path, 1600, callback=lambda record: os.kill(os.getpid(), number))
    assert coterie.Run(tmp_path).status["state"] == "interrupted"
    assert everything(coterie.resume(tmp_path, progress=False)) == everything(small_run)


def test_a_second_process_on_the_folder_is_refused(own_copy):
    with own_copy.locked():
        command = [sys.executable, "-m", "coterie", "resume", own_copy, "--steps", "2000"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "Another process is training" in done.stderr


def test_files_from_a_newer_version_are_refused(own_copy):
    for path in [own_copy.path / "policy.safetensors", *state_files(own_copy.path / "checkpoint")]:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
        save_file(load_file(path), path, {**metadata, "format_version": "99"})
    with pytest.raises(coterie.InputError, match=r"version 99.*Upgrade"):
        coterie.load(own_copy)
    (own_copy.path / "policy.safetensors").unlink()
    with pytest.raises(coterie.InputError, match=r"version 99.*Upgrade"):
        coterie.resume(own_copy, steps=2000)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["maddpg", "comix-amortised", "mappo"])
@pytest.mark.parametrize(("env", "steps"), [("predator-prey", 320_000), ("hopper-3x1", 48_000)])
def test_twenty_kills_change_nothing(env, steps, algo, tmp_path):
    settings = {**SMALL, "run.checkpoint_seconds": 0, "run.eval_every": steps // 200}
    settings |= {"run.max_episode_steps": 25, "run.eval_episodes": 2}
    settings |= {"run.steps_per_update": 256} if algo == "mappo" else {"run.replay_size": 4000}
    calm = coterie.train(env, algo=algo, steps=steps, settings=settings, out=tmp_path / "calm")
    pace = (calm.metrics[-1]["seconds"] - calm.metrics[0]["seconds"]) / 40

    run, rng = coterie.Run(tmp_path / "killed"), random.Random(0)
    run.path.mkdir()
    (run.path / "config.toml").write_text(tomli_w.dumps(calm.config))
    for kill in range(20):
        before = len(run.metrics)
        process = subprocess.Popen([sys.executable, "-m", "coterie", "resume", run])
        # Most kills wait until it is under way, when it spends much of its time saving.
        while kill % 5 and len(run.metrics) <= before and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, pace if kill % 5 else 2))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert everything(coterie.resume(run)) == everything(calm)


def test_a_run_whose_checkpoint_was_deleted_is_never_trained_over(own_copy):
    shutil.rmtree(own_copy.path / "checkpoint")
    before = (weights(own_copy), own_copy.metrics, own_copy.config)
    with pytest.raises(coterie.InputError, match=r"checkpoint .* is gone"):
        coterie.resume(own_copy, steps=2400)
    (longer,) = coterie.sweep(
        "reference", steps=2400, seeds=1, settings=SMALL_REPLAY, out=own_copy.path.parent
    )
    assert longer.metrics[-1]["step"] == 2400
    assert (weights(own_copy), own_copy.metrics, own_copy.config) == before


def test_a_length_that_the_checkpoint_has_passed_since_its_last_evaluation_is_refused(own_copy):
    forget_after(own_copy, 1200)
    own_copy.set_status("interrupted")
    with pytest.raises(coterie.InputError, match="has done 1,600"):
        coterie.resume(own_copy, steps=1400)
