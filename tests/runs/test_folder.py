"""A run's folder when its files are damaged, its disk is full, or its disk cannot lock."""

import errno
import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
from tiny_worlds import SMALL_REPLAY

import coterie
from coterie import InputError, Run
from coterie.runs.folder import read_toml

TASK = {"steps": 1600, "settings": SMALL_REPLAY, "progress": False}


@pytest.mark.parametrize("file", ["config.toml", "status.json"])
@pytest.mark.parametrize("command", [coterie.train, coterie.sweep])
def test_a_disk_that_is_full_at_the_start_leaves_no_run(tmp_path, monkeypatch, file, command):
    def full(draft, target, replace=Path.replace):
        if target.name == file:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", full)
    with pytest.raises(InputError, match=r"Cannot write a run .* No space left"):
        command("reference", out=tmp_path / "out", **TASK)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {".lock"}
    assert (tmp_path / "out").exists() == (command is coterie.sweep)


def test_a_config_that_is_cut_anywhere_is_refused(own_copy):
    text = (path := own_copy.path / "config.toml").read_text().rstrip()
    for length in range(len(text)):
        path.write_text(text[:length])
        with pytest.raises(InputError, match=r"config\.toml"):
            own_copy.config  # noqa: B018


@pytest.mark.parametrize("end", ["environment", "[learner]", "max_episode_steps"])
def test_no_command_takes_a_cut_config_for_default_settings(own_copy, tmp_path, end):
    path = own_copy.path / "config.toml"
    path.write_text(path.read_text().partition(end)[0])
    with pytest.raises(InputError, match="empty or cut short"):
        coterie.evaluate(own_copy)
    (own_copy.path / "policy.safetensors").unlink()
    with pytest.raises(InputError, match="empty or cut short"):
        coterie.resume(own_copy, steps=2000)
    with pytest.raises(InputError, match="empty or cut short"):
        coterie.train("reference", config=path, out=tmp_path / "again")


@pytest.mark.parametrize(
    "text",
    [
        *("{}", "[]", "null", '{"state": 3}', "[" * 5000),
        *('{"state": "failed", "code": []}', '{"state": "failed", "code": {"mixer": 1}}'),
        *('{"state": "failed", "earlier": [1]}', '{"state": "failed", "earlier": 1}'),
    ],
    ids=lambda text: text[-24:],
)
def test_a_wrong_status_is_as_good_as_none(own_copy, text):
    (own_copy.path / "status.json").write_text(text)
    assert (own_copy.status, own_copy.code) == ({"state": "running"}, {})


def test_a_run_with_a_wrong_status_and_stray_lines_goes_on(own_copy):
    before = own_copy.metrics
    (own_copy.path / "status.json").write_text("{}")
    with (own_copy.path / "metrics.jsonl").open("a") as file:
        file.write('[]\n{}\n""\n[["step", 1]]\n{"step": "late"}\n{"step": null}\n' + "[" * 5000)
    assert own_copy.metrics == before
    coterie.resume(own_copy, steps=2000, progress=False)
    assert own_copy.metrics[:-1] == before and own_copy.status["state"] == "finished"
    assert own_copy.code == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 2000 + "]" * 2000, "32 deep"),
        ("a = " + "{b = " * 2000 + "1" + "}" * 2000, "32 deep"),
        ("a = " + "[" * 40 + "]" * 40, "32 deep"),
        ("a." * 500_000 + "a = 1", "32 deep"),
        ("[" + "'a' . " * 500_000 + "a]", "32 deep"),
        ("a = " + "9" * 5000, "not valid TOML"),
        ("#" * 4_000_001, "over 4 MB"),
    ],
    ids=["lists", "tables", "lists that parse", "keys", "header", "digits", "size"],
)
def test_toml_beyond_the_limits_is_refused(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_toml(tmp_path / "a.toml")


def test_toml_within_them_is_read(tmp_path):
    (tmp_path / "a.toml").write_text(f"a = {'[' * 32}{']' * 32}\nb = [{'0.5, ' * 10_000}]")
    assert json.dumps(read_toml(tmp_path / "a.toml")["a"]) == "[" * 32 + "]" * 32


@pytest.fixture(params=["on the disk", "in Python"])
def without_flock(request, monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    if request.param == "on the disk":
        monkeypatch.setattr(fcntl, "flock", missing)
    else:
        monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)


def test_without_flock_a_folder_takes_one_process_and_outlives_it(tmp_path, without_flock):
    run = Run.claim(tmp_path / "run", "")
    with run.locked(), pytest.raises(InputError, match="Another process"), run.locked():
        pass
    (run.path / ".lock").touch()  # as in a run that was copied from another disk
    die = "import filelock, os, sys\nwith filelock.SoftFileLock(sys.argv[1]): os._exit(0)"
    subprocess.run([sys.executable, "-c", die, run.path / ".soft-lock"], check=True)
    assert (run.path / ".soft-lock").exists()
    with run.locked():
        pass
