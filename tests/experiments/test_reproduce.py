import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import tomli_w

import coterie
from coterie import InputError, Run, RunError, cli
from coterie.config.keys import flatten
from coterie.config.resolve import resolve
from coterie.experiments.report import page
from coterie.experiments.reproduction import metrics, paper, time_estimate, verdicts
from coterie.experiments.reproduction.budget import apply_budget, paper_steps
from coterie.experiments.reproduction.paper import PAPERS, Paper
from coterie.experiments.sweep import local
from coterie.experiments.sweep.job import Failure
from coterie.experiments.sweep.plan import plan_sweep
from coterie.runs.folder import read_toml

DATA = Path(__file__).parents[2] / "docs" / "data"


def points_of(name, recipe="paper"):
    return plan_sweep(Paper.named(name).sweep_file, {}, {"recipe": recipe}).points


def settings_of(point):
    return flatten(resolve(point.source, point.file, point.flags)[0].to_toml())


def scaled(name, recipe, label, scale):
    every = points_of(name, recipe)
    (point,) = [point for point in every if str(point) == label]
    (budgeted,) = apply_budget([point], every, scale)
    return paper_steps(point), settings_of(budgeted)


def save_at(run, step):
    """Leave a checkpoint's name, with nothing in it."""
    shutil.rmtree(folder := run.path / "checkpoint", ignore_errors=True)
    folder.mkdir()
    (folder / f"state-{step // run.config['run']['envs']:010}.safetensors").touch()


@pytest.fixture
def pretend(monkeypatch, tmp_path):
    """Runs end at once, and only MADDPG with communication does well. It lists those trained."""
    trained = []

    def train(jobs, *_, **__):
        for job in jobs:
            config = job.run.config
            trained.append(job.run)
            if config["seed"] == 13:
                yield [(job, Failure("unlucky"))]
                continue
            good = config["algo"] == "maddpg" and config["env"].get("communication")
            values = dict.fromkeys(["return_mean", *metrics.FINAL_METRICS], 0.95 if good else 0.2)
            for step in (job.steps // 2, job.steps):
                job.run.log({"step": step, "episodes": step // 25, "seconds": step / 100} | values)
            save_at(job.run, job.steps)
            job.run.set_status("finished")
            yield [(job, None)]

    monkeypatch.setattr(local, "run_locally", train)
    monkeypatch.setattr(time_estimate.TimedTrainer, "seconds_per_step", lambda _: 0.001)
    monkeypatch.setattr(page, "build_sections", lambda *_, **__: [])  # drawing takes seconds
    monkeypatch.chdir(tmp_path)
    return trained


@pytest.mark.parametrize("name", PAPERS)
def test_claims_and_subsets_fit_the_sweep_file(name):
    known, points = Paper.named(name), points_of(name)
    pairs = {(point.task, point.method) for point in points}
    assert len(pairs) == len(points)
    for claim in known.claims:
        assert {(t, m) for t in claim.tasks for m in (*claim.methods, *claim.rivals)} <= pairs
        assert bool(claim.rivals) != bool(claim.bound)
    assert all(any(subset.contains(point) for subset in known.subsets.values()) for point in points)
    for label, subset in known.subsets.items():
        assert {point.task for point in points if subset.contains(point)} == set(subset.tasks)
        assert label in cli.experiments.reproduce.__doc__


@pytest.mark.parametrize("name", PAPERS)
def test_at_full_scale_the_runs_are_those_of_the_sweep_file(name):
    points = [point for point in points_of(name) if point.method.startswith(("maddpg", "lexicon"))]
    for point, full in zip(points, apply_budget(points, points, 1), strict=True):
        assert settings_of(full) == settings_of(point)


def test_a_method_gets_the_longest_default_of_its_rivals_even_if_they_are_not_run():
    published, settings = scaled("thesis", "tuned", "maddpg-shared on reference", 0.5)
    own, rival = (resolve("reference", {}, {"algo": a})[0] for a in ("maddpg-shared", "maddpg"))
    assert settings["steps"] == rival.top.steps / 2 > own.top.steps / 2
    assert published == 250_000


def test_schedules_shrink_with_the_run_and_intervals_only_if_they_must():
    _, short = scaled("thesis", "paper", "landmarks curriculum on reference", 0.02)
    assert [stage["steps"] for stage in short["stages"]] == [1280, 1280]
    keys = ("steps", "learner.explore_half_life", "run.learning_starts", "run.eval_every")
    assert [short[key] for key in keys] == [5000, 500, 500, 1000]
    _, short = scaled("comix", "paper", "comix on hopper-3x1", 0.02)
    keys = ("steps", "learner.random_steps", "run.learning_starts", "run.eval_every")
    assert [short[key] for key in keys] == [80_000, 8000, 1000, 4000]
    full, half = (scaled("comix", "tuned", "comix on hopper-3x1", s)[1] for s in (1, 0.5))
    assert full["learner.lr_decay_steps"] == 2 * half["learner.lr_decay_steps"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "thesys"}, "Did you mean 'thesis'"),
        *(({"scale": bad}, f"scale = {bad!r}") for bad in (0, -1, 2, float("nan"), "half", True)),
        ({"only": "games,robots"}, "Unknown part 'robots'. Choose from: games"),
        ({"only": ","}, "names no part"),
        ({"recipe": "best"}, "Unknown recipe 'best'"),
        ({"seeds": 0}, "give a count"),
        ({"workers": 0}, "workers = 0"),
    ],
)
def test_a_mistake_is_refused_with_nothing_written(pretend, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        coterie.reproduce(**{"name": "thesis", "out": "out"} | options)
    assert not Path("out").exists()


def test_the_estimate_counts_what_is_left_and_the_same_command_does_only_that(pretend, monkeypatch):
    monkeypatch.setattr("coterie._internal.machine.usable_cores", lambda: 2)
    asked = {"only": ["speaker-listener"], "scale": 0.04, "seeds": 2, "out": "out"}
    found = coterie.reproduce("thesis", estimate=True, **asked)
    assert (found["core_seconds"], found["seconds"]) == (6 * 13, 3 * 13)  # 10 s and a start each
    assert not Path("out").exists()

    coterie.reproduce("thesis", **asked)
    cut = pretend.pop()
    save_at(cut, 5000)
    cut.set_status("interrupted")
    found = coterie.reproduce("thesis", estimate=True, **asked)
    assert (found["runs"], found["core_seconds"], found["seconds"]) == (1, 8, 8)
    pretend.clear()
    coterie.reproduce("thesis", **asked)
    assert pretend == [cut]


def test_without_its_checkpoint_a_run_counts_only_if_it_finished(pretend):
    asked = {"only": "speaker-listener", "scale": 0.04, "seeds": 1, "out": "out"}
    coterie.reproduce("thesis", **asked)
    for run in pretend:
        shutil.rmtree(run.path / "checkpoint")
    pretend[0].set_status("interrupted")
    found = coterie.reproduce("thesis", estimate=True, **asked)
    assert [cell["seconds"] for cell in found["cells"]] == [[13], [], []]
    coterie.reproduce("thesis", **asked)
    assert [run.path.parent.name for run in pretend[3:]] == ["maddpg-2"]


def test_the_terminal_and_every_file_give_the_same_verdicts(pretend, capsys):
    words = shlex.split("reproduce thesis --only games --recipe paper --seeds 3 --out runs/thesis")
    assert cli.run(words) == 0
    shown, out = capsys.readouterr(), Path("runs/thesis")
    assert shown.err.index("Estimate") < shown.err.index("24 to train")
    saved = json.loads((out / "claims.json").read_text())
    assert saved["command"] == shlex.join(["coterie", *words])
    assert saved["claims"] == verdicts.judge(
        Paper.named("thesis"), metrics.read_scores(out / "scores.csv")
    )
    assert [row["seconds"]["value"] for row in saved["times"]] == [2500] * 3
    # MADDPG and DDPG give 14 that hold. The variants do as badly as DDPG, and times are tied.
    texts = (shown.out, *((out / name).read_text() for name in ("claims.md", "report.html")))
    for text in texts:
        assert "14 held, 3 did not hold, 4 undecided, 2 not run." in text
        assert "maddpg 0.950 against ddpg 0.200: difference 0.750" in text
        assert "3 seeds of 250,000 steps" in text
        assert "5 h 35 min" in text


def test_a_failed_run_leaves_its_claims_undecided_but_written(pretend):
    with pytest.raises(RunError, match=r"(?s)seed-13: unlucky.*report\.html"):
        coterie.reproduce("comix", only="torus", seeds="10-13", out="out", progress=False)
    claims = json.loads(Path("out/claims.json").read_text())["claims"]
    checks = [check for claim in claims for check in claim["checks"]]
    assert [(c["verdict"], "failed" in c["text"]) for c in checks] == [("undecided", True)] * 3


@pytest.mark.parametrize("path", sorted(DATA.glob("*.csv")), ids=lambda path: path.stem)
def test_a_published_command_asks_for_the_runs_in_its_file(pretend, path, capsys):
    def runs(scores):
        return [row._replace(metrics={}) for row in scores]

    published = metrics.read_scores(path)
    assert cli.run([*shlex.split(published[0].command)[1:], "--json"]) == 0
    written = json.loads(capsys.readouterr().out)["files"]["scores"]
    assert runs(metrics.read_scores(Path(written))) == runs(published)


def train_for_real(name, scale, out, capsys):
    words = ["reproduce", name, "--scale", str(scale), "--seeds", "1", "--out", str(out), "--json"]
    status = cli.run(words)
    return status, json.loads(capsys.readouterr().out), metrics.read_scores(out / "scores.csv")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "case", "steps"), [("thesis", 0, 1250), ("comix", -1, 200)])
def test_one_point_from_end_to_end(name, case, steps, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(paper, "FOLDER", shutil.copytree(paper.FOLDER, tmp_path / "papers"))
    monkeypatch.setattr(page, "animate", lambda _: None)
    file = read_toml(path := Paper.named(name).sweep_file)
    file["sweep"]["cases"] = [file["sweep"]["cases"][case] | {"learner.hidden": [8]}]
    file["sweep"]["cases"][0]["name"] = "maddpg"
    path.write_text(tomli_w.dumps(file))
    scale = steps / settings_of(points_of(name)[0])["steps"]
    status, found, (row,) = train_for_real(name, scale, tmp_path / "out", capsys)
    (run,) = tmp_path.glob("out/*/*/seed-0")
    last = Run(run).metrics[-1]
    assert (status, row.steps, last["step"], last["updates"] > 0) == (0, steps, steps, True)
    assert row.metrics["return"] == pytest.approx(last["return_mean"], rel=1e-4)
    assert "<svg" in Path(found["files"]["page"]).read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "scale"), [("thesis", 0.0002), ("comix", 0.0001)])
def test_a_whole_paper_from_end_to_end(name, scale, tmp_path, capsys):
    status, found, scores = train_for_real(name, scale, tmp_path, capsys)
    assert (status, len(scores)) == (0, len(points_of(name)))
    assert {claim["verdict"] for claim in found["claims"]} == {"undecided"}  # with a single seed
    lacking = {c["figure"] for c in found["claims"] for x in c["checks"] if "failed" in x["text"]}
    assert lacking <= {"training_seconds"}  # which takes two evaluations


@pytest.mark.slow
def test_ray_gives_the_same_scores(cluster, tmp_path):
    def scored(out, **where):
        found = coterie.reproduce(
            "thesis", only="speaker-listener", scale=0.01, seeds=1, out=tmp_path / out, **where
        )
        return [
            row.metrics["return"] for row in metrics.read_scores(Path(found["files"]["scores"]))
        ]

    far = scored("far", ray=cluster.address)
    assert len(set(far)) == 3
    assert far == scored("near")
