"""A run knows what it was trained on, and finds its project's files wherever that goes."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import tomli_w
from tiny_worlds import EXAMPLES, SMALL_REPLAY

import coterie
from coterie import Run, RunError
from coterie._internal import plugins
from coterie._internal.modules import digest
from coterie.experiments.sweep import local
from coterie.runs.checkpoint import state_files

pytestmark = pytest.mark.usefixtures("project")

# Each episode returns what its helper and its file say. Every run here shares one program.
ENV = """
from gymnasium import spaces
from pettingzoo import ParallelEnv

from helper import PAY


class Paid(ParallelEnv):
    possible_agents, metadata = ["a"], {}

    def __init__(self, pay):
        self.pay = pay

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = ["a"]
        return {"a": 0}, {"a": {}}

    def step(self, actions):
        self.agents = []
        return {"a": 0}, {"a": self.pay}, {"a": True}, {"a": False}, {"a": {}}


def make(bonus=None, diary=None):
    if diary:
        with open(diary, "a") as file:
            file.write("made")
    return Paid(PAY + (float(open(bonus).read()) if bonus else 0))


def double():
    return Paid(2 * PAY)
"""
TINY = {"algo": "iql", "learner.hidden": [4], "learner.batch_size": 4, "run.envs": 1}
TINY |= {"run.learning_starts": 4, "run.steps_per_update": 4, "run.replay_size": 32}
TINY |= {"run.eval_episodes": 1, "run.eval_every": 8, "run.workers": 1}
TASK = {"steps": 8, "progress": False}


@pytest.fixture(autouse=True)
def paid(project, monkeypatch):
    """A project whose environment pays 5. Its sweeps train in this process."""
    monkeypatch.setattr(
        local, "run_locally", lambda jobs, *_, **__: ([(j, j.train())] for j in jobs)
    )
    return project({"env.py": ENV, "helper.py": "PAY = 5"})


def train(out, env="env.py:make", settings=None, **more):
    return coterie.train(env, out=out, settings=TINY | (settings or {}), **TASK | more)


def sweep(env="env.py:make", settings=None, out="runs", **more):
    request = TASK | {"seeds": 1} | more
    return coterie.sweep(env, out=out, settings=TINY | (settings or {}), **request)


def resume(run, steps=16, **more):
    return coterie.resume(run, steps=steps, progress=False, **more)


def pay(run, **more):
    return coterie.evaluate(run, episodes=1, **more)["return_mean"]


def pooled(*folders):
    """The last returns of each method's runs."""
    tasks = coterie.report(list(folders or ["runs"]), page=False)["environments"]
    return sorted([run["score"] for run in m["runs"]] for task in tasks for m in task["methods"])


def as_released(run, **code):
    """Make a run's files those that the first release wrote."""
    (run.path / "config.toml").write_text(tomli_w.dumps(run.config))
    code = code or {"environment": digest(Path("env.py").read_bytes())}
    (run.path / "status.json").write_text(json.dumps({"state": "finished", "code": code}))
    return run


@pytest.mark.slow
def test_an_edited_helper_makes_another_method(project):
    (first,) = sweep()
    project({"helper.py": "PAY = 500"})
    assert first not in sweep(seeds=2)
    assert pooled() == [[5], [500, 500]]
    project({"helper.py": "PAY = 5"})
    assert sweep() == [first]


@pytest.mark.slow
def test_so_does_a_file_that_a_setting_names_unless_it_is_written(project):
    settings = {"env.bonus": "bonus.txt", "env.diary": "diary.txt"}
    project({"bonus.txt": "1"})
    assert sweep(settings=settings)[0] in sweep(settings=settings, seeds=2)
    project({"bonus.txt": "2"})
    sweep(settings=settings)
    assert pooled() == [[6, 6], [7]]


@pytest.mark.parametrize("env", ["env.py:make", "script"])
def test_a_helper_that_is_edited_while_a_run_waits_is_refused(paid, project, monkeypatch, env):
    def edit_first(jobs, *_, **__):
        project({"helper.py": "PAY = 500"})
        yield [(job, job.train()) for job in jobs]

    if env == "script":
        sys.path.append(str(paid))
        exec("import env\ndef make(): return env.make()", scope := {"__name__": "__main__"})
        env = scope["make"]
    monkeypatch.setattr(local, "run_locally", edit_first)
    with pytest.raises(RunError, match="environment is not what it was"):
        sweep(env)


@pytest.mark.slow
def test_a_run_that_is_resumed_with_other_code_is_neither_version(project, capfd):
    (old,), mixed = sweep(steps=16), train("runs/mixed", seed=1)
    project({"helper.py": "PAY = 500"})
    resume(mixed)
    assert "from step 8" in capfd.readouterr().err
    new = sweep(steps=16, seeds=2)
    assert mixed not in new and pooled() == [[5], [500], [500, 500]]
    versions = [f"make {run.code['environment']}" for run in (old, new[0])]
    assert mixed.code == {"environment": "{} until step 8, then {}".format(*versions)}
    capfd.readouterr()
    assert pay(resume(mixed, 24)) == 500 and "changed" not in capfd.readouterr().err
    assert mixed.code["environment"].count("until") == 1


@pytest.mark.parametrize(("env", "paid_then"), [("env.py:double", 10), ("other.py:make", 15)])
@pytest.mark.slow
def test_a_run_that_is_resumed_on_another_environment_keeps_to_it(project, env, paid_then):
    project({"other.py": ENV.replace("Paid(PAY +", "Paid(3 * PAY +")})
    run = resume(train("runs/mixed", seed=1), env=env)
    train("runs/pure", env, steps=16)
    assert pay(run) == paid_then and pooled() == [[paid_then], [paid_then]]


@pytest.mark.slow
def test_a_file_that_has_only_moved_is_no_change(paid, capfd):
    code = (run := train("runs/a")).code
    (paid / "env.py").rename("renamed.py")
    assert resume(run, env="renamed.py:make").code == code and pay(run) == 5
    assert "changed" not in capfd.readouterr().err


@pytest.mark.slow
def test_a_scripts_run_is_resumed_from_that_script_as_a_file(paid, monkeypatch):
    sys.path.append(str(paid))
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(paid / "env.py"), raising=False)
    exec(ENV, scope := {"__name__": "__main__"})
    code = (run := train("runs/a", scope["make"])).code
    assert resume(run, env="env.py:make").code == code
    scope["PAY"] = 500
    assert "until step 16" in resume(run, 24, env=scope["make"]).code["factory"]


@pytest.mark.slow
def test_a_change_counts_from_the_checkpoint_that_was_restored(project):
    code = (run := resume(train("runs/a"))).code
    state_files(run.path / "checkpoint")[0].write_bytes(b"")
    project({"helper.py": "PAY = 500"})
    assert "until step 8," in resume(run, 24).code["environment"]
    state_files(run.path / "checkpoint")[0].write_bytes(b"")
    (run.path / "metrics.jsonl").write_text(json.dumps(run.metrics[0]) + "\n")
    project({"helper.py": "PAY = 5"})
    assert resume(run, 32).code == code


@pytest.mark.slow
def test_a_run_whose_record_was_lost_is_pooled_with_no_other():
    ((run := train("runs/a")).path / "status.json").write_text("{}")
    assert "unknown until step 8" in resume(run).code["environment"]


@pytest.mark.slow
def test_other_weights_behind_init_make_another_method():
    (first,) = sweep(settings={"init": str(train("base"))})
    early = Run(
        Path(
            shutil.copytree(
                first,
                "early",
                ignore=shutil.ignore_patterns("checkpoint", "*.jsonl", "*.safetensors"),
            )
        )
    )
    shutil.move("base", "renamed")
    assert sweep(settings={"init": "renamed"}) == [first]
    shutil.rmtree("renamed")
    assert resume(first).code == early.code  # which has no more need of it
    (second,) = sweep(settings={"init": str(train("base", seed=7))}, steps=16)
    assert second != first and pooled() == [[5], [5]]
    assert resume(early).code == second.code


@pytest.mark.parametrize("released", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_copy_of_a_project_uses_its_own_files(paid, project, capfd, released):
    project({"bonus.txt": "1"})
    (run,) = sweep(settings={"env.bonus": str(paid / "bonus.txt")})
    if released:
        as_released(run)
    copy = shutil.copytree(paid, paid.with_name("copy"))
    project({"helper.py": "PAY = 500", "bonus.txt": "2", "env.py": ENV + "#"}, "copy")
    twin = Run(copy / run.path.relative_to(paid))
    assert pay(twin) == 502 and "has changed" in capfd.readouterr().err
    again = coterie.train(config=twin.path / "config.toml", out="again", progress=False)
    assert [r.metrics[-1]["return_mean"] for r in (again, resume(twin))] == [502, 502]
    assert pay(run) == 6


@pytest.mark.slow
def test_so_does_one_that_names_them_from_its_folder(paid, project):
    project({"pkg/env.py": ENV.replace("from helper", "from .helper"), "pkg/helper.py": "PAY = 5"})
    project({"bonus.txt": "1"})
    run = train("runs/a", "pkg.env:make", {"env.bonus": "bonus.txt"})
    assert (run.config["environment"], run.config["env"]) == (
        "pkg.env:make",
        {"bonus": "bonus.txt"},
    )
    copy = shutil.copytree(paid, paid.with_name("copy"))
    assert resume(copy / "runs/a").code == run.code
    project({"pkg/helper.py": "PAY = 500", "bonus.txt": "2"}, "copy")
    assert (pay(copy / "runs/a"), pay(run)) == (502, 6)
    os.chdir(copy)
    assert (pay("runs/a"), pay(paid / "runs/a")) == (502, 6)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("out", ["runs", "../outside"])
@pytest.mark.slow
def test_a_renamed_project_goes_on_with_its_sweep(paid, capfd, out, released):
    (run,) = sweep(out=out)
    if released:
        as_released(run)
    os.chdir(paid.rename(paid.with_name("renamed")))
    before = (run := Run(Path(out, "env-make/iql/seed-0").resolve())).metrics
    assert pay(run) == 5
    assert sweep(out=out, seeds=2)[0] == run and run.metrics == before
    assert pooled(out) == [[5, 5]] and "changed" not in capfd.readouterr().err


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.slow
def test_a_run_that_is_moved_alone_keeps_its_projects_files(paid, project, released):
    run = as_released(train("runs/a")) if released else train("runs/a")
    os.chdir(far := project({"env.py": "a stranger's"}, "far"))
    (far / "x/y").mkdir(parents=True)
    moved = shutil.move(paid / run.path, far / "x/y/b")
    assert pay(resume(moved)) == 5


def test_every_path_in_a_config_follows_its_project(paid, project):
    def config(folder):
        return {
            **{key: f"{folder}/code/{key}.py:x" for key in ("environment", "algo")},
            **{"init": f"{folder}/runs/base", "curriculum": f"{folder}/stages.toml"},
            "env": {"xml": [f"{folder}/robot.xml"], "shared": __file__, "word": "code"},
            "learner": {"torso": f"{folder}/code/algo.py:Torso", "encoder": "x", "optimiser": "y"},
        }

    files = "code/environment.py code/algo.py runs/base/a stages.toml robot.xml runs/a/a runs/old/a"
    project(dict.fromkeys(files.split(), ""))
    Run(paid / "runs/a").write_config(config(paid))
    (paid / "runs/a").rename("runs/old/best")
    copy = shutil.copytree(paid, paid / "copy")
    assert Run(copy / "runs/old/best").config == config(copy)
    assert Run(paid / "runs/old/best").config == config(paid)


@pytest.mark.slow
def test_a_released_run_is_unchanged_until_what_it_recorded_changes(project, capfd):
    project({"env.py": ENV.replace("\n", "\r\n")})
    pure, run, edited = (train(f"runs/{seed}", seed=seed) for seed in range(3))
    assert pay(as_released(run)) == 5 and resume(run).code == pure.code
    assert "changed" not in capfd.readouterr().err
    as_released(edited)
    project({"env.py": ENV + "#"})
    assert edited not in sweep(seeds=[2])
    assert "until step 8" in resume(edited).code["environment"]


@pytest.mark.slow
def test_released_runs_of_like_files_in_two_folders_stay_apart(project):
    hard = project({"env.py": ENV, "helper.py": "PAY = 500"}, "project/hard")
    as_released(train("runs/easy"))
    as_released(train("runs/hard", f"{hard}/env.py:make", seed=1))
    assert pooled() == [[5], [500]]


def test_a_scripts_factory_has_the_digest_that_the_first_release_gave_it():
    script = "import coterie\nclass Mine(coterie.World):\n    horizon = 5\n    spec = {1: [0.5]}"
    exec(script, scope := {"__name__": "__main__"})
    assert plugins.fingerprint(scope["Mine"]).released_values == "02ce0d2c1e930d8c"


@pytest.mark.slow
def test_a_parts_helper_counts_and_is_found_in_a_copy(paid, project):
    torso = (EXAMPLES / "own_torso.py").read_text()
    project({"nets/torso.py": "from blocks import Torso", "nets/blocks.py": torso})
    settings = SMALL_REPLAY | {"learner.torso": "nets/torso.py:Torso"}
    run = coterie.train("reference", out="runs/a", settings=settings, steps=56, progress=False)
    copy = shutil.copytree(paid, paid.with_name("copy"))
    project({"nets/blocks.py": torso.replace("gelu", "silu")}, "copy")
    assert (
        resume(copy / "runs/a", 112).code["torso"].startswith(f"{run.code['torso']} until step 56")
    )
