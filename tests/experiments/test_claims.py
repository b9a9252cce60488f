"""From runs to metrics, and from metrics to verdicts, against answers worked out on paper."""

import math
import runpy
from pathlib import Path

import pytest

from coterie.experiments.analysis.scores import final_score
from coterie.experiments.reproduction import metrics, verdicts
from coterie.experiments.reproduction.paper import Paper

DOCS = Path(__file__).parents[2] / "docs"


def scores_of(by_method, task="t", metric="x", steps=100, command="go"):
    shared = {"paper": "thesis", "command": command, "recipe": "paper", "task": task}
    shared |= {"steps": steps, "paper_steps": 100}
    return [
        metrics.ScoreRow(
            **shared, method=method, seed=seed, metrics={} if value is None else {metric: value}
        )
        for method, values in by_method.items()
        for seed, value in enumerate(values)
    ]


def judged(by_method, steps=100, **claim):
    claim = {"says": "", "where": "", "tasks": ["t"], "methods": ["a"], "figure": "x"} | claim
    paper = Paper(name="", title="", notes=(), subsets={}, claims=[claim])
    (found,) = verdicts.judge(paper, scores_of(by_method, steps=steps))
    return found


# The mean of 9, 10 and 11 is 10 ± 4.303 / √3 = 10 ± 2.484.
@pytest.mark.parametrize(
    ("test", "bound", "in_full", "when_short"),
    [
        ("above", 7.5, "held", "held"),
        ("above", 7.6, "undecided", "undecided"),
        ("above", 12.4, "undecided", "undecided"),
        ("above", 12.5, "did not hold", "undecided"),
        ("below", 12.5, "held", "undecided"),
        ("below", 7.5, "did not hold", "did not hold"),
    ],
)
def test_a_bound_and_what_a_short_run_cannot_show(test, bound, in_full, when_short):
    for steps, verdict in ((100, in_full), (99, when_short)):
        found = judged({"a": [9, 10, 11]}, steps, test=test, bound=bound)
        assert found["verdict"] == verdict
        assert found["checks"][0]["interval"] == pytest.approx([7.516, 12.484], abs=1e-3)


# With equal variances, 4 degrees of freedom: ± 2.776 √(2/3) = ± 2.267. With one variance 0, 2.
@pytest.mark.parametrize(
    ("theirs", "claim", "interval", "verdict"),
    [
        ([16, 17, 18], {"test": "above"}, (0.733, 5.267), "held"),
        ([16, 17, 18], {"test": "below"}, (0.733, 5.267), "did not hold"),
        ([17, 18, 19], {"test": "above"}, (-0.267, 4.267), "undecided"),
        ([17, 17, 17], {"test": "above"}, (0.516, 5.484), "held"),
        ([32, 34, 36], {"test": "below", "factor": 0.5}, (0.733, 5.267), "did not hold"),
        ([20, 21, 22], {"test": "like"}, (-3.267, 1.267), "held"),  # within 4.2
        ([17, 18, 19], {"test": "like"}, (-0.267, 4.267), "undecided"),  # within 3.6
        ([13, 14, 15], {"test": "like"}, (3.733, 8.267), "did not hold"),  # within 2.8
        # The F distribution with 2 and 2 degrees has its upper 2.5% above 39, and √39 = 6.245.
        ([13, 20, 27], {"test": "steadier"}, (1 / 7 / 6.245, 6.245 / 7), "held"),
        ([14, 20, 26], {"test": "steadier"}, (1 / 6 / 6.245, 6.245 / 6), "undecided"),
        ([0.9, 1, 1.1], {"test": "steadier"}, (10 / 6.245, 62.45), "did not hold"),
    ],
)
def test_a_comparison(theirs, claim, interval, verdict):
    found = judged({"a": [19, 20, 21], "b": theirs}, steps=10, rivals=["b"], **claim)
    assert found["checks"][0]["interval"] == pytest.approx(interval, abs=1e-3)
    assert found["verdict"] == verdict


@pytest.mark.parametrize("test", ["above", "like", "steadier"])
@pytest.mark.parametrize(
    "by_method",
    [
        {"a": [50, 50], "b": [1, 2]},
        {"a": [50, 50, 50, None], "b": [1, 2, 3, 4]},
        {"a": [0, 0, 0], "b": [0, 0, 0]},
    ],
    ids=["two seeds", "a failed run", "nothing learned"],
)
def test_poor_evidence_decides_nothing(by_method, test):
    assert judged(by_method, test=test, rivals=["b"])["verdict"] == "undecided"


def test_a_claim_needs_every_one_of_its_checks():
    by_method = {"a": [9, 10, 11], "low": [0, 1, 2], "same": [9, 10, 11], "high": [19, 20, 21]}
    rivals = (["low"], ["low", "same"], ["low", "same", "high"], ["low", "absent"])
    found = [judged(by_method, test="above", rivals=names)["verdict"] for names in rivals]
    assert found == ["held", "undecided", "did not hold", "not run"]


def test_a_runs_metrics():
    tenths = [0, 10, 50, 30, 20, 60, 70, 60, 80, 90]
    records = [
        {
            "step": 50 * count,
            "episodes": 400 * count,
            "seconds": 30 + 2 * count,  # of which 30 went on compiling
            "return_mean": tenths[(count - 1) // 2] + (-1) ** count,
            "sampled_determinant": count / 20,
        }
        for count in range(1, 21)
    ]
    matrices = ([[1, 0], [0, 1]], [[1, 0], [0.75, 0.25]])
    records[-1]["language"] = {name: {"matrix": m} for name, m in zip("ab", matrices, strict=True)}
    assert metrics.run_metrics(records) == {
        "return": 90,
        "average_return": 47,
        "deepest_fall": 30,
        "sampled_determinant": 0.975,
        "early_determinant": 0.625,
        "agreement": 0.625,
        "training_seconds": 40,
    }


def test_a_final_score_is_of_the_last_evaluation_or_the_last_tenth():
    records = [{"step": step, "x": x} for step, x in ((50, 99), (90, 50), (91, 1), (100, 4))]
    assert final_score(records, "x", over="last evaluation") == 4
    assert final_score(records, "x", over="last tenth") == 2.5
    assert math.isnan(final_score(records, "absent", over="last tenth"))


def test_the_page_matches_its_data():
    writer = runpy.run_path(str(DOCS / "reproductions_page.py"))
    assert writer["PAGE"].read_text("utf-8") == writer["page"]()


def test_the_page_has_a_row_for_each_file_that_tests_a_claim(tmp_path):
    for name, steps, success in (("long", 100, 0.1), ("short", 25, 0.9)):
        scores = scores_of(
            {"maddpg": [success] * 3}, "reference-3d", "success", steps, f"run {name}"
        )
        (tmp_path / f"{name}.csv").write_text(metrics.scores_csv(scores))
    lines = runpy.run_path(str(DOCS / "reproductions_page.py"))["page"](tmp_path).splitlines()
    assert [line.partition("reference-3d")[2] for line in lines if "from pixels" in line] == [
        " | held | success: maddpg 0.100 (0.100 to 0.100), needs below 0.8"
        " | 3 seeds of 100 steps (100% of the paper's), paper recipe | 1 |",
        " | did not hold | success: maddpg 0.900 (0.900 to 0.900), needs below 0.8"
        " | 3 seeds of 25 steps (25% of the paper's), paper recipe | 2 |",
    ]
    assert "| 2 | run short |" in lines
    assert all("| not run |" in line for line in lines if "FacMADDPG and COMIX" in line)


def test_runs_that_two_commands_share_give_one_verdict(tmp_path):
    for name in ("part", "whole"):
        scores = scores_of({"maddpg": [0.1] * 3}, "reference-3d", "success", command=f"run {name}")
        (tmp_path / f"{name}.csv").write_text(metrics.scores_csv(scores))
    page = runpy.run_path(str(DOCS / "reproductions_page.py"))["page"](tmp_path)
    assert page.count("from pixels (") == 1
    assert "\n1 held, 0 did not hold, 0 undecided" in page
