import base64
import csv
import json
import ntpath
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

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
        self.source = path.read_text("utf-8")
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


class Outputs:
    """A report in all of its forms."""

    def __init__(self, folder, capsys, svg=False):
        table, figures = folder / "table.csv", folder / "figures"
        assert cli.run(["report", str(folder), f"--csv={table}", *[f"--svg={figures}"] * svg]) == 0
        self.terminal = " ".join(capsys.readouterr().out.split())
        self.page = " ".join(re.sub(r"<[^>]*>", " ", Page(folder / "report.html").source).split())
        rows = csv.DictReader(table.read_text("utf-8").splitlines())
        self.rows = {row["method"]: row for row in rows}
        self.figures = {f.stem: ElementTree.parse(f).getroot() for f in figures.glob("*")}
        self.summary = json.loads(json.dumps(numbers(folder), allow_nan=False))
        self.methods = {m["name"]: m for m in self.summary["environments"][0]["methods"]}


def test_a_report_says_how_each_method_acted(fabricate, tmp_path, capsys):
    both = {"actions": "sampled", "greedy_return": 0.08, "sampled_return": 0.97, "return_sum": 2.91}
    fabricate("old", 0.5)
    fabricate("new", 0.97, algo="mappo", extra=lambda _: both)
    for seed, way in enumerate(["sampled", "greedy", "greedy"]):
        fabricate(f"mixed{seed}", algo="masac", seed=seed, extra=lambda _, w=way: {"actions": w})
    found = Outputs(tmp_path, capsys)
    expected = {"maddpg": "greedy", "mappo": "sampled", "masac": "2 greedy, 1 sampled"}
    assert {name: method["actions"] for name, method in found.methods.items()} == expected
    assert {name: row["actions"] for name, row in found.rows.items()} == expected
    assert re.search(r"maddpg 1 .* greedy .*mappo 1 0.970 .* sampled .*masac", found.terminal)
    assert "sampled 0.080 0.970 2.910" in found.page
    assert found.rows["mappo"]["greedy_return"] == "0.08"


def duel(skill):
    def record(step):
        east, west = (skill + more for more in (1, -1))
        sides = [
            {"agents": ["east"], "return_mean": 0.25, "return_against_random": east * step / 1000},
            {"agents": ["west"], "return_mean": -0.25, "return_against_random": west * step / 1000},
        ]
        measured = {"sides": sides, "return_against_random": skill * step / 1000, "return_sum": 0}
        return measured if step > 250 else {}

    return record


def test_a_game_with_sides_is_ranked_against_random_play(fabricate, tmp_path, capsys):
    for algo, skills in {"weak": [1, 3], "strong": [60, 80]}.items():
        for seed, skill in enumerate(skills):
            fabricate(f"{algo}{seed}", 0, seed=seed, algo=algo, extra=duel(skill))
    fabricate("queued", reached=0, algo="queued", status={"state": "waiting"})
    found = Outputs(tmp_path, capsys, svg=True)
    (task,) = found.summary["environments"]
    assert [(p["method"], p["value"]) for p in task["improvement"]] == [("strong", 1)]
    assert (task["score"], found.methods["strong"]["mean"]["value"]) == (
        "return_against_random",
        70,
    )
    for text in (found.terminal, found.page):
        assert "strong east 0.250 71.00 strong west -0.250 69.00" in text
        assert "return against random play" in text and "return_sum" not in text
    assert found.rows["weak"]["east/return_against_random"] == "3.0"
    assert "60" in found.figures["mine-make_return"].itertext()  # a tick, which zeros would lack


def test_runs_that_did_not_measure_their_sides_are_kept_apart(fabricate, tmp_path):
    fabricate("new", 0, extra=duel(5))
    fabricate("old", 0, seed=1, extra=lambda _: {"agent_returns": {"east": 2.5, "west": -2.5}})
    summary = numbers(tmp_path)
    assert scores(summary) == {
        ("mine.py:make, by return", "maddpg"): [0],
        ("mine.py:make, by return against random play", "maddpg"): [5],
    }
    old, new = (task["methods"][0]["caveats"] for task in summary["environments"])
    assert "returns cancel out" in old[0] and not new


def test_caveats_reach_every_form_of_the_report_by_method(fabricate, tmp_path, capsys):
    fabricate("sound", algo="sound", extra=lambda _: {"updates": 9, "cut": 0, "eval_cut": 0})
    for seed in range(3):
        fabricate(f"cut{seed}", algo="a", seed=seed, extra=lambda _, n=seed: {"cut": 1200 * n})
    fabricate("stuck", algo="b", stages=[{"steps": 9}], extra=lambda _: {"stage": 0})
    fabricate("unstable", algo="c", extra=lambda _: {"eval_diverged": 0.5})
    fabricate("untrained", algo="d", extra=lambda _: {"updates": 0})
    found = Outputs(tmp_path, capsys)
    expected = {
        "a": "Seed 1: .* cut .* 1,200 in training. Likewise seed 2.",
        "b": "curriculum ended in stage 0",
        "c": "diverged: 50% in evaluation",
        "d": "never updated",
    }
    for name, pattern in expected.items():
        (caveat,) = found.methods[name]["caveats"]
        assert re.search(pattern, caveat) and found.rows[name]["caveats"] == caveat
        assert f"{name}. {caveat}" in found.terminal and f"{name} {caveat[:30]}" in found.page
    assert found.methods["sound"]["caveats"] == []
    assert "In mine.py:make, see the caveats on a; b; c; d." in found.summary["notes"]


def test_every_figure_of_ones_own_is_shown_whatever_its_name(fabricate, tmp_path, capsys):
    own = {"fuel": 11, "score": 12, "env_score": 13, "mean": 14, "seed_0": 15, "env_language": 16}
    fabricate("run", 3, extra=lambda _: own | {"critic_loss": 17})
    found = Outputs(tmp_path, capsys)
    shown = {"fuel": 11, "env_env_score": 12, "env_score": 13, "env_mean": 14, "env_seed_0": 15}
    shown["env_language"] = 16
    (run,), row = found.methods["maddpg"]["runs"], found.rows["maddpg"]
    assert found.summary["environments"][0]["figures"] == list(shown)
    assert {name: (run[name], int(row[name])) for name in shown} == {
        name: (value, value) for name, value in shown.items()
    }
    assert (run["score"], row["mean"], row["seed_0"]) == (3, "3.0", "3.0")
    assert "greedy 11 12 13 14 15 16" in found.page
    assert all(found.page.count(f" {name} ") == 4 for name in shown)  # two tables, title and axis


def test_a_run_that_its_callback_stopped_is_scored_and_marked(fabricate, tmp_path, capsys):
    fabricate("early", 8, reached=500, status={"state": "stopped"})
    fabricate("whole", 6, seed=1)
    found = Outputs(tmp_path, capsys)
    runs = found.methods["maddpg"]["runs"]
    assert [(run["score"], run["stopped"]) for run in runs] == [(4, True), (6, False)]
    assert "stopped it at step 500 of 1,000" in found.terminal and "early stopped" in found.page
    assert (found.rows["maddpg"]["stopped"], found.summary["left_out"]) == ("1", [])


def test_broken_files_never_break_a_report(fabricate, tmp_path, capsys):
    statuses = ["", "{}", "[]", "null", '{"state": [1]}', "[" * 100_000, "\udcff"]
    statuses += [json.dumps({"state": "failed", "error": {"a": float("nan")}})]
    statuses += [json.dumps({"state": "finished", "code": c}) for c in (None, 3, {"mixer": [1]})]
    statuses += [json.dumps({"state": "finished", "code": {}, "label": {"a": 1}})]
    whole = 'environment = "e"\nalgo = "a"\nseed = 0\nsteps = 1000\n'
    configs = [
        "",
        whole[:25],
        "a = " + "[" * 2000,
        "\udcff",
        whole + "stages = 3",
        whole + "run = 1",
    ]
    for wrong in ('"x"', "nan", "[1]", "{a = 1}", "2020-01-01"):
        configs += [whole.replace(f"= {value}\n", f"= {wrong}\n") for value in (0, 1000, '"e"')]
    fabricate("good", 5, algo="good")
    files = [("status.json", text) for text in statuses] + [("config.toml", t) for t in configs]
    for seed, (file, text) in enumerate(files):
        (fabricate(str(seed), seed=seed) / file).write_bytes(text.encode(errors="surrogateescape"))
    found = Outputs(tmp_path, capsys)
    assert found.rows["good"]["mean"] == "5.0"
    assert sum(map(len, scores(found.summary).values())) + len(found.summary["left_out"]) == (
        len(files) + 1
    )


def test_runs_that_lost_their_digests_are_pooled_only_if_they_had_none(fabricate, tmp_path):
    for seed in range(2):
        (fabricate(f"own{seed}", seed=seed) / "status.json").unlink()
        (fabricate(f"built-in{seed}", seed=seed, environment="spread") / "status.json").unlink()
    assert [len(runs) for runs in scores(numbers(tmp_path)).values()] == [1, 1, 2]


def test_methods_with_other_code_have_short_distinct_names(fabricate, tmp_path):
    a, b = "0123456789abcdef", "fedcba9876543210"
    histories = [f"{a} until step {n:,}, then {b}" for n in (500, 750)]
    histories += [f"{a} until step 1, then {b} until step {n}, {f'then {a} ' * 9}" for n in (2, 3)]
    codes = [{"mixer": a}, {"mixer": a, "init": b}, *({"mixer": text} for text in histories)]
    for seed, code in enumerate(codes):
        fabricate(str(seed), seed=seed, status={"code": code})
    names = [name for _, name in scores(numbers(tmp_path))]
    assert len(set(names)) == len(codes) and max(map(len, names)) < 80
    assert "maddpg, mixer code=012345, init code=fedcba" in names
    assert "maddpg, mixer code=012345 until step 500, then fedcba" in names


def test_a_copied_environment_is_one_task(fabricate, tmp_path):
    for algo, folder, digest in [("a", "/here", "1"), ("b", "C:\\copy", "1"), ("c", "/other", "2")]:
        environment, status = f"{folder}/mine.py:make", {"code": {"environment": digest}}
        fabricate(algo, algo=algo, environment=environment, status=status)
    assert [*scores(numbers(tmp_path))] == [
        ("/here/mine.py:make", "a"),
        ("/here/mine.py:make", "b"),
        ("/other/mine.py:make", "c"),
    ]


def test_no_label_is_clipped(fabricate, tmp_path, capsys):
    own = "a_very_long_name_for_a_figure_of_ones_own_" * 3
    fabricate("run", -123_456, algo="W" * 80, extra=lambda step: {own: step * 1e-7})
    figures = Outputs(tmp_path, capsys, svg=True).figures
    inline = re.findall(r"<svg.*?</svg>", Page(tmp_path / "report.html").source, re.DOTALL)
    font = FontProperties(family="DejaVu Sans", size=9)
    for svg in [*figures.values(), *map(ElementTree.fromstring, inline)]:
        size = [float(number) for number in svg.get("viewBox").split()[2:]]
        for text in svg.findall(".//{*}text[@x]"):
            length = text_to_path.get_text_width_height_descent(text.text, font, False)[0]
            anchor = re.search(r"text-anchor: (\w+)|$", text.get("style"))[1]
            before = length * {"middle": 0.5, "end": 1}.get(anchor, 0)
            x, y = float(text.get("x")), float(text.get("y"))
            corners = [(x - before, y - 7), (x - before + length, y)]
            if "rotate(-90" in text.get("transform"):
                corners = [(x - 7, y - length / 2), (x, y + length / 2)]
            assert np.all((np.array(corners) >= 0) & (np.array(corners) <= size)), text.text


def test_folders_on_two_drives_are_reported_together(fabricate, monkeypatch):
    runs = [fabricate(str(seed), seed=seed) for seed in range(4)]
    monkeypatch.setattr("os.path.commonpath", lambda _: ntpath.commonpath(["C:/a", "D:/b"]))
    assert list(scores(numbers(*runs)).values()) == [[1] * 4]
