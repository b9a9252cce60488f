"""Sweeps that are stopped midway, here and with what Windows and macOS lack taken away."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from tiny_worlds import SMALL_REPLAY

import coterie
from coterie import Run
from coterie.experiments.sweep.progress import SweepProgress
from coterie.runs.checkpoint import saved_rounds

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
WINDOWS = {
    "PYTHONPATH": os.pathsep.join([str(HERE / "windows"), *sys.path]),
    "PYTHONIOENCODING": "cp1252",
    "PYTHONWARNDEFAULTENCODING": "1",
}
RARE_SAVES = SMALL_REPLAY | {"run.checkpoint_seconds": 3600}
SETTINGS = RARE_SAVES | {"run.workers": 2}
ENDLESS = 10**8
CHATTY = """
from toy_envs import Toy

class Chatty(Toy):
    def begin(self):
        print("γ")
"""


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def assert_nothing_lost(run):
    assert run.status["state"] == "interrupted"
    assert 8 * saved_rounds(run.path / "checkpoint") >= run.last_record["step"] > 0


def have_ended(processes):
    return all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in processes)


@pytest.fixture
def start(tmp_path):
    """Starts a sweep of one run with a worker of its own, and lets it train a while."""
    (tmp_path / "own.py").write_text(CHATTY, "utf-8")
    (tmp_path / "sweep.toml").write_text("[[sweep.cases]]\nname = 'aux'")
    started = []

    def command(variables=None, steps=ENDLESS, **options):
        words = f"-m coterie sweep own.py:Chatty --config sweep.toml --seeds 1 --steps {steps}"
        words = [*words.split(), "--out=out", *(f"--set={k}={v}" for k, v in SETTINGS.items())]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | (variables or {})
        started.append(
            sweep := psutil.Popen([sys.executable, *words], cwd=tmp_path, env=env, **options)
        )
        if steps == ENDLESS:
            wait_for(lambda: sweep.poll() is not None or any(Run(p).metrics for p in runs()))
        return sweep

    def runs():
        return tmp_path.glob("out/*/*/seed-0")

    yield command
    for sweep in started:
        if sweep.poll() is None:
            sweep.kill()
        sweep.wait()


def only_run(folder):
    (path,) = folder.glob("out/*/*/seed-0")
    return Run(path)


@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_to_a_sweep_whose_terminal_has_gone_loses_nothing(start, tmp_path, name):
    sweep = start(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    sweep.stdout.close()
    workers = sweep.children(recursive=True)
    assert len(workers) == 2
    # A shell signals the sweep alone, and a scheduler every process.
    for process in [*(workers if name == "SIGTERM" else []), sweep]:
        process.send_signal(getattr(signal, name))
    assert sweep.wait() == 130
    assert_nothing_lost(only_run(tmp_path))
    wait_for(lambda: have_ended(workers))


def test_a_sweep_finishes_though_nobody_reads_it(start, tmp_path):
    sweep = start(steps=800, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    sweep.stdout.close()
    assert sweep.wait() == 0
    assert only_run(tmp_path).status["state"] == "finished"


def test_an_error_in_the_sweeps_own_process_loses_nothing(tmp_path, monkeypatch):
    def fail_midway(progress):
        if only_run(tmp_path).metrics:
            raise OSError("no terminal")

    monkeypatch.setattr(SweepProgress, "update", fail_midway)
    with pytest.raises(OSError, match="no terminal"):
        coterie.sweep(
            "reference", seeds=1, steps=ENDLESS, settings=RARE_SAVES, out=tmp_path / "out"
        )
    assert_nothing_lost(only_run(tmp_path))


def test_on_windows_a_sweep_saves_at_ctrl_c_and_its_workers_end_with_it(start, tmp_path, capfd):
    sweep = start(WINDOWS)
    sweep.send_signal(signal.SIGINT)
    assert sweep.wait() == 130
    assert_nothing_lost(run := only_run(tmp_path))
    assert capfd.readouterr().err.count("Stopping") == 1
    assert {"γ", "\\u03b3"} < set((run.path / "log.txt").read_text("utf-8").split())  # each process

    sweep, before = start(WINDOWS), run.last_record
    wait_for(lambda: run.last_record != before)
    workers = sweep.children(recursive=True)
    assert len(workers) == 2
    sweep.kill()
    wait_for(lambda: have_ended(workers))


def test_on_windows_a_paper_is_reproduced(tmp_path):
    words = "reproduce thesis --only speaker-listener --scale 0.002 --seeds 1 --out out"
    line = [sys.executable, "-m", "coterie", *words.split()]
    subprocess.run(line, cwd=tmp_path, env=os.environ | WINDOWS, check=True)
    assert [Run(p).status["state"] for p in tmp_path.glob("out/*/*/seed-0")] == ["finished"] * 3
    assert (tmp_path / "out" / "report.html").exists()
