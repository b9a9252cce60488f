import base64
import csv
import json
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import coterie
from coterie import InputError, cli
from coterie.experiments.analysis.curves import learning_curve
from coterie.experiments.analysis.results import read_results

NASTY = '<b>&" $x^$ <script>'
GIF = b"GIF89a and the rest of it"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.source = path.read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


def numbers(*folders):
    return coterie.report(*folders, page=False)


def scores(summary):
    return {
        (task["name"], method["name"]): [run["score"] for run in method["runs"]]
        for task in summary["environments"]
        for method in task["methods"]
    }


def test_only_runs_that_differ_by_seed_alone_are_pooled(fabricate, tmp_path):
    for seed in range(3):
        fabricate(f"a/deep/{seed}", seed + 1, seed=seed, learner={"gamma": 0.9})
    fabricate("b", 7, learner={"gamma": 0.5})
    fabricate("c", 8, learner={"gamma": 0.9}, algo="ddpg", status={"code": {"mixer": "old"}})
    fabricate(
        "d", 9, learner={"gamma": 0.9}, algo="ddpg", status={"code": {"mixer": "new"}}, seed=1
    )
    summary = numbers(tmp_path)
    assert scores(summary) == {
        ("mine.py:make", "maddpg, learner.gamma=0.9"): [1, 2, 3],
        ("mine.py:make", "maddpg, learner.gamma=0.5"): [7],
        ("mine.py:make", "ddpg, mixer code=old"): [8],
        ("mine.py:make", "ddpg, mixer code=new"): [9],
    }
    *_, lonely, pooled = summary["environments"][0]["methods"]
    assert pooled["mean"] == {"value": 2, "interval": [1, 3]}
    assert pooled["settings"] == {"algo": "maddpg", "learner.gamma": "0.9", "mixer code": None}
    assert lonely["iqm"] == {"value": 7, "interval": None}
    assert any("Too few seeds for an interval in 3 of the 4" in note for note in summary["notes"])


def test_one_seed_counts_once_however_often_it_is_given(fabricate, tmp_path):
    run = fabricate("original")
    (tmp_path / "link").symlink_to(run)
    (run.parent / "loop").symlink_to(run.parent)
    shutil.copytree(run, run.parent / "twin")
    summary = numbers(run, run, tmp_path)
    assert list(scores(summary).values()) == [[1]]
    assert [(r["name"], r["state"]) for r in summary["left_out"]] == [("runs/twin", "duplicate")]


def test_failed_unfinished_and_damaged_runs_are_listed_and_not_scored(fabricate, tmp_path):
    fabricate("good")
    fabricate("crashed", 50, seed=1, reached=500, status={"state": "failed", "error": "Boom"})
    fabricate("killed", 50, seed=2, reached=750, status={"state": "running"})
    fabricate("nan", float("nan"), seed=3)
    fabricate("queued", seed=4, reached=0, algo="ddpg", status={"state": "waiting"})
    (fabricate("torn", seed=5) / "config.toml").write_text("not = = toml")
    summary = coterie.report(tmp_path / "runs")
    assert list(scores(summary).values()) == [[], [1]]
    assert {run["name"]: run["state"] for run in summary["left_out"]} == {
        "crashed": "failed",
        "killed": "unfinished",
        "nan": "failed",
        "queued": "unfinished",
        "torn": "unreadable",
    }
    json.dumps(summary, allow_nan=False)
    text = Page(tmp_path / "runs/report.html").text
    assert all(words in text for words in ("Boom", "750 of 1,000", "too few seeds", "valid TOML"))


def test_scores_across_environments_are_normalised_in_each(fabricate, tmp_path):
    table = {"small": {"a": [0, 1, 2], "b": [2, 3, 4]}, "big": {"a": [100] * 3, "b": [0, 0, 200]}}
    for environment, algos in table.items():
        for algo, values in algos.items():
            for seed, value in enumerate(values):
                name = f"{environment}{algo}{seed}"
                fabricate(name, value, seed=seed, algo=algo, environment=environment)
    overall = coterie.report(tmp_path)["overall"]
    a, b = overall["methods"]
    assert a["mean"]["value"] == pytest.approx((0.25 + 0.5) / 2)
    assert b["iqm"]["value"] == pytest.approx((0 + 0.5 + 0.75 + 1) / 4)
    (pair,) = overall["improvement"]
    assert (pair["method"], pair["value"]) == ("b", pytest.approx((8.5 / 9 + 3 / 9) / 2))
    assert "Across environments" in Page(tmp_path / "report.html").text


def test_variations_are_tasks_of_their_own_only_if_each_holds_a_comparison(fabricate, tmp_path):
    for name, algo, torus in [("1", "a", False), ("2", "b", False), ("3", "a", True)]:
        fabricate(name, environment="e", algo=algo, env={"torus": torus})
    ablation = numbers(tmp_path)
    assert [name for _, name in scores(ablation)] == [
        "a, env.torus=false",
        "a, env.torus=true",
        "b, env.torus=false",
    ]
    assert "In e, the task itself differs: env.torus." in ablation["notes"]
    fabricate("4", environment="e", algo="b", env={"torus": True})
    assert [*scores(numbers(tmp_path))] == [
        (f"e, env.torus={torus}", algo) for torus in ("false", "true") for algo in "ab"
    ]


def test_curves_hold_every_seed_at_every_point_and_mark_stages(fabricate, tmp_path):
    for seed, change in enumerate([250, 500, 9999]):
        fabricate(
            str(seed), 4 * seed, seed=seed, extra=lambda s, at=change: {"stage": int(s >= at)}
        )
    with (tmp_path / "runs/0/metrics.jsonl").open("a") as file:  # as an extended run has
        file.write(json.dumps({"step": 600, "seconds": 6, "return_mean": 0, "stage": 1}))
    results = read_results([tmp_path])
    found = learning_curve(results, "return_mean", "step")
    assert found.x.tolist() == [250, 500, 600, 750, 1000]
    assert found.mean == pytest.approx([1, 2, 2.4, 3, 4])
    assert found.half_width[-1] == pytest.approx(4.3027 * 4 / 3**0.5, rel=1e-4)
    assert found.stages == {1: 500}
    timed = learning_curve(results, "return_mean", "seconds")
    assert (timed.x[-1], timed.stages) == (11, {1: 6})


def test_the_page_stands_alone_and_users_text_stays_text(fabricate, tmp_path):
    language = {NASTY: {"matrix": [[0.83, 0.17], [0, 1]], "determinant": -0.83}}
    run = fabricate(
        NASTY,
        algo=NASTY,
        run={"infos": [NASTY]},
        extra=lambda step: {NASTY: step, "language": language, "determinant": 0.83},
    )
    fabricate("formula", -3, algo="=1+1\x07")
    (run / "watch.gif").write_bytes(GIF)
    before = set(run.parent.rglob("*"))
    out, figures, table = tmp_path / "new/page.html", tmp_path / "figures", tmp_path / "table.csv"
    coterie.report(run.parent, out=out, svg=figures, csv=table)
    assert set(run.parent.rglob("*")) == before

    page = Page(out)
    assert NASTY in page.text
    assert "script" not in page.tags
    assert "<b>&" not in page.source
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert not re.search(r"url\((?!#)|@import", page.source)
    assert base64.b64encode(GIF).decode() in page.source
    assert "|det| 0.83" in page.text

    drawn = {f.stem: "".join(ElementTree.parse(f).getroot().itertext()) for f in figures.iterdir()}
    assert len(drawn) == 6  # return twice, determinant, the info, scores and one lexicon
    assert NASTY in drawn["mine-make_return"]
    assert NASTY in drawn["mine-make_scores"]
    rows = {row["method"]: row for row in csv.DictReader(table.read_text().splitlines())}
    assert rows["'=1+1\x07"]["mean"] == "-3.0"
    assert rows[NASTY]["seed_0"] == "1.0"


def test_a_report_never_runs_the_users_code(fabricate, tmp_path, monkeypatch):
    watched = []
    monkeypatch.setattr("coterie.evaluation.api.watch", lambda run, **_: watched.append(run))
    fabricate("own-environment")
    fabricate("own-mixer", environment="spread", learner={"mixer": "mine.py:Mixer"})
    coterie.report(tmp_path)
    assert [run.path.name for run in watched] == ["own-mixer"]  # `watch` runs no part
    assert Page(tmp_path / "report.html").text.count("never runs your own code") == 1


def test_a_failure_to_animate_does_not_lose_the_report(fabricate):
    run = fabricate("no-policy", environment="spread")
    coterie.report(run)
    assert "No animation of no-policy" in Page(run / "report.html").text


def test_the_page_of_a_read_only_folder_goes_here(fabricate, tmp_path, monkeypatch):
    run = fabricate("run")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.access", lambda path, mode: path != run)  # modes do not bind root
    assert coterie.report(run)["files"] == {"page": "report.html"}
    assert (tmp_path / "report.html").exists()


def test_the_command_prints_a_table_or_json(fabricate, capsys):
    run = fabricate("run", 12.5)
    assert cli.run(["report", str(run), "--json"]) == 0
    assert list(scores(json.loads(capsys.readouterr().out)).values()) == [[12.5]]
    assert not (run / "report.html").exists()
    assert cli.run(["report", str(run)]) == 0
    assert re.search(r"maddpg +1 +12.5.*Too few seeds.*Wrote", capsys.readouterr().out, re.DOTALL)


def test_mistakes(fabricate, tmp_path):
    (tmp_path / "config.toml").write_text("someone = 'else'")
    for folders, message in [([], "Name a run"), ([tmp_path], "no runs"), (["nil"], "no folder")]:
        with pytest.raises(InputError, match=message):
            coterie.report(*folders)
    run = fabricate("run")
    with pytest.raises(InputError, match=r"must end in \.html"):
        coterie.report(run, out=run / "config.toml")
    with pytest.raises(InputError, match="Cannot write"):
        coterie.report(run, page=False, csv=run / "config.toml/table.csv")
