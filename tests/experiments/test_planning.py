"""All that a sweep decides before it trains."""

import functools
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import coterie
from coterie import InputError, RunError, cli
from coterie._internal.fingerprints import object_digest
from coterie.experiments.sweep import local
from coterie.experiments.sweep.job import Job
from coterie.experiments.sweep.plan import plan_sweep

OWN = """
from coterie.envs import registry

def make(broken=False):
    return 1 / 0 if broken else registry.make("speaker-listener", {})
"""

FILE = """
steps = 100
learner.gamma = 0.5

[sweep]
environments = ["reference", "own.py:make"]
algos = ["maddpg"]
seeds = "3-4"
grid.learner.tau = [0.1, 0.2]

[[sweep.cases]]
name = "mute"
environment = "reference"
algo = "ddpg"
env.communication = false
learner.tau = 0.3
"""


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """A sweep whose runs finish at once. It gives the names of those that it had to train."""
    trained = []

    def pretend(jobs, *_, **__):
        for job in jobs:
            job.run.write_config(job.run.config | {"steps": job.steps})
            job.run.set_status("finished")
            trained.append(str(job.run.path.relative_to(tmp_path / "out")))
            yield [(job, None)]

    def run(envs="speaker-listener", **options):
        trained.clear()
        coterie.sweep(envs, **{"out": tmp_path / "out", "seeds": 1, "steps": 100} | options)
        return trained

    monkeypatch.setattr(local, "run_locally", pretend)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    return run


def test_a_file_gives_the_product_and_the_cases(tmp_path):
    (tmp_path / "own.py").touch()
    (config := tmp_path / "sweep.toml").write_text(FILE)
    plan = plan_sweep(config, {}, {"steps": 7})
    assert plan.seeds == [3, 4]
    assert [str(point) for point in plan.points] == [
        *(
            f"maddpg on {name}, learner.tau={tau}"
            for name in ("reference", f"{tmp_path}/own.py:make")
            for tau in (0.1, 0.2)
        ),
        "mute on reference",
    ]
    assert plan.points[-1].file == {"steps": 100, "learner.gamma": 0.5}
    assert plan.points[-1].flags == {
        "algo": "ddpg",
        "env.communication": False,
        "learner.tau": 0.3,
        "steps": 7,
    }
    narrowed = plan_sweep(config, {"environments": ["spread"], "seeds": "2"}, {"learner.tau": 0.9})
    assert ([str(c) for c in narrowed.points], narrowed.seeds) == (["maddpg on spread"], [0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"envs": None}, "Name an environment"),
        ({"envs": ["speaker-listener", "refrence"]}, "Did you mean 'reference'"),
        ({"algos": "maddpg,madpg"}, "Did you mean 'maddpg'"),
        ({"algos": "maddpg,comix"}, "comix needs continuous actions"),
        ({"envs": ["spread", "reference"], "algos": "comix"}, "reference: comix needs"),
        ({"algos": ""}, "one or more"),
        *(({"seeds": bad}, "give a count") for bad in (0, -1, "5-2", "x", 1.5, [True], 10**9)),
        ({"workers": 0}, "workers = 0"),
        ({"grid": {"learner.gamma": [0.5, 7]}}, "learner.gamma=7: learner.gamma = 7"),
        ({"grid": {"learner.gamma": 0.5}}, "give a list"),
        ({"grid": {"seed": [1]}}, "sweep.seeds"),
        ({"cases": [{"seed": 1}]}, "cannot set seed"),
        ({"cases": [{"lerner.tau": 1}]}, "Did you mean 'learner.tau'"),
        ({"settings": {"run.replay_size": 10**12}}, "is free. Lower run.replay_size"),
        ({"seeds": "0-999999999"}, "from 1 to 10,000"),
        ({"seeds": range(10**30)}, "from 1 to 10,000"),
        ({"grid": {key: [*range(7)] for key in "abcde"}}, "16,807 combinations"),
        ({"grid": {f"a{axis}": [*range(30)] for axis in range(4000)}}, "over 10^15"),
        ({"grid": {"a": [*range(100)]}, "cases": [{}] * 101}, "10,100 combinations"),
        ({"algos": "ddpg," * 11, "seeds": 10_000}, "110,000 runs"),
        ({"gpus": 0.5}, "only with --ray"),
    ],
)
def test_a_mistake_is_refused_with_nothing_written(sweep, tmp_path, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        sweep(**options)
    assert not (tmp_path / "out").exists()


def test_the_command_refuses_an_unknown_key_of_the_table(tmp_path, capsys):
    (config := tmp_path / "sweep.toml").write_text("[sweep]\nalgo = ['ddpg']")
    assert cli.run(["sweep", "--config", str(config), "--out", str(tmp_path / "out")]) == 2
    assert "Did you mean 'sweep.algos'" in capsys.readouterr().err


def test_an_algorithm_is_skipped_where_it_cannot_act(sweep, capsys):
    trained = sweep(["speaker-listener", "predator-prey"], algos="ddpg,comix")
    assert trained == [
        "speaker-listener/ddpg/seed-0",
        "predator-prey/ddpg/seed-0",
        "predator-prey/comix/seed-0",
    ]
    assert "Skipping on speaker-listener: comix needs continuous" in capsys.readouterr().err


def test_a_crash_in_one_point_spares_the_others(sweep, tmp_path, capsys):
    with pytest.raises(ZeroDivisionError):
        sweep("own.py:make", settings={"env.broken": True})
    with pytest.raises(RunError, match=r"env\.broken=true: ZeroDivisionError"):
        sweep("own.py:make", grid={"env.broken": [True, False]})
    assert len([*tmp_path.glob("out/*/*/seed-0")]) == 1
    assert "return 1 / 0" in capsys.readouterr().err


def test_a_second_sweep_does_only_what_is_missing(sweep):
    method = "speaker-listener/maddpg"
    assert sweep(seeds=2, algos="maddpg,maddpg") == [f"{method}/seed-0", f"{method}/seed-1"]
    assert sweep(seeds=2) == []
    assert sweep(seeds=3) == [f"{method}/seed-2"]
    gamma = coterie.Run(Path("out", method, "seed-0")).config["learner"]["gamma"]
    assert sweep(grid={"learner.gamma": [gamma, 0.1]}) == [f"{method}_learner.gamma=0.1/seed-0"]
    assert sweep(grid={"steps": [200, 100]}, steps=None) == [f"{method}_steps=200/seed-0"]
    assert sweep(seeds=[1], steps=300) == [f"{method}/seed-1"]


def test_other_settings_or_code_get_other_folders(sweep, tmp_path):
    assert sweep("own.py:make") == ["own-make/mappo/seed-0"]
    first = {path: path.read_bytes() for path in tmp_path.glob("out/*/*/seed-0/*")}
    assert sweep("own.py:make", seeds=[1], settings={"learner.gamma": 0.5}) == [
        "own-make/mappo-2/seed-1"
    ]
    assert sweep("own.py:make", steps=50) == ["own-make/mappo-3/seed-0"]
    (tmp_path / "own.py").write_text(OWN + "# edited")
    assert sweep("own.py:make") == ["own-make/mappo-4/seed-0"]
    (tmp_path / "own.py").write_text(OWN)
    assert sweep("own.py:make") == []
    assert first == {path: path.read_bytes() for path in first}


def test_code_that_is_edited_while_a_run_waits_is_not_trained(sweep, tmp_path, monkeypatch):
    def edit_first(jobs, *_, **__):
        (tmp_path / "own.py").write_text(OWN + "# edited")
        yield [(job, job.train()) for job in jobs]

    monkeypatch.setattr(local, "run_locally", edit_first)
    with pytest.raises(RunError, match="environment is not what it was"):
        sweep("own.py:make")


def test_a_folder_takes_one_sweep_at_a_time(sweep, tmp_path):
    with (
        coterie.Run.claim(tmp_path / "out", "").locked(),
        pytest.raises(InputError, match="Another"),
    ):
        sweep()


def test_a_factorys_digest_follows_what_it_uses_and_nothing_else():
    script = """
SIZE, SEEDS = 3, 5
class Env:
    speed = 1
    def step(self):
        return [SIZE * 2 for _ in "a"]
def make(n=1):
    return Env()
"""

    def of(source):
        scope = {"__name__": "__main__"}
        exec(source, scope)
        return object_digest(scope["make"])

    assert of(script) == of("\n\n" + script.replace("3, 5", "3, 6"))
    edits = [("3, 5", "4, 5"), ("speed = 1", "speed = 2"), ("* 2", "* 3"), ("n=1", "n=2")]
    assert len({of(script), *(of(script.replace(*edit)) for edit in edits)}) == 5

    def closure(value):
        return lambda: value

    for bind in (closure, lambda value: functools.partial(coterie.parallel_env, name=value)):
        assert (
            object_digest(bind(np.zeros(2)))
            == object_digest(bind(np.zeros(2)))
            != object_digest(bind(np.ones(2)))
        )


def test_cores_are_shared_out():
    assert local.divide_cores(2, [4, 7]) == [[4], [7]]
    assert local.divide_cores(2, [0, 1, 2, 3]) == [[0, 2], [1, 3]]
    assert local.divide_cores(3, [0, 1]) == [[0], [1], [0]]


@pytest.mark.parametrize(
    ("memory", "disk", "quota", "expected"),
    [(1000, 1000, 4, 4), (1000, 1000, 3, 3), (250, 1000, 4, 2), (1000, 15, 4, 1), (1, 1, 4, 1)],
)
def test_as_many_run_at_once_as_cores_memory_and_disk_allow(
    monkeypatch, idle_workers, memory, disk, quota, expected
):
    monkeypatch.setattr(local.machine, "usable_cores", lambda: quota)
    monkeypatch.setattr(local.machine, "free_system_memory", lambda: memory)
    monkeypatch.setattr(local.shutil, "disk_usage", lambda _: SimpleNamespace(free=disk))
    jobs = [Job(".", Mock(memory_bytes=100, disk_bytes=10, replay_bytes=1)) for _ in range(6)]
    waves = [len(ended) for ended in local.run_locally(jobs, None, lambda: False)]
    assert (max(waves), sum(waves)) == (expected, 6)


@pytest.mark.parametrize(("workers", "share"), [(None, "1"), (2, "3"), (1, "6")])
def test_each_worker_is_told_its_share_of_a_quota(monkeypatch, idle_workers, workers, share):
    monkeypatch.setattr(local.machine, "cores", lambda: [*range(64)])
    monkeypatch.setenv("COTERIE_CORES", "6")
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    monkeypatch.setenv("MKL_NUM_THREADS", "1")
    jobs = [Job(".", Mock(memory_bytes=1, disk_bytes=1, replay_bytes=1)) for _ in range(6)]
    list(local.run_locally(jobs, workers, lambda: False))
    names = ("COTERIE_CORES", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
    assert {tuple(map(given.get, names)) for given in idle_workers} == {(share, share, "1")}


def test_the_largest_sweep_is_planned_and_a_fixed_axis_does_not_count():
    grid = {key: [*range(10)] for key in "abcde"}
    plan = plan_sweep(None, {"environments": ["spread"], "grid": grid, "seeds": 10}, {"e": 0})
    assert (len(plan.points), len(plan.seeds)) == (10_000, 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep reference --config grid.toml", "729,000,000 combinations"),
        ("sweep reference --seeds 0-999999999", "from 1 to 10,000"),
        ("reproduce comix --seeds 10000", "takes up to 100,000"),
    ],
)
def test_an_oversized_sweep_is_refused_within_4_gb(tmp_path, words, message):
    axes = "".join(f"{name} = {[*range(30)]}\n" for name in "abcdef")
    (tmp_path / "grid.toml").write_text(f"[sweep.grid]\n{axes}")
    line = f"ulimit -v 4000000 -t 30; {sys.executable} -m coterie {words} --out out"
    done = subprocess.run(["bash", "-c", line], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "out").exists()
