"""The metrics that claims are judged from, for each run, and scores.csv, which keeps them."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coterie.experiments.analysis.scores import final_score, is_finite, mean_by_tenth
from coterie.experiments.report.tables import as_csv
from coterie.runs.records import Record

FINAL_METRICS = (
    "success",
    "train_last_reward",
    "determinant",
    "sampled_determinant",
    "sampled_consistency",
)
EARLY_EPISODES = 5000


class ScoreRow(NamedTuple):
    """One run, as a row of scores.csv."""

    paper: str
    command: str
    recipe: str
    task: str
    method: str
    seed: int
    steps: int
    paper_steps: int
    metrics: dict[str, float]  # a column each; empty if the run failed


RUN_COLUMNS = {name: kind for name, kind in ScoreRow.__annotations__.items() if name != "metrics"}


def run_metrics(records: Sequence[Record]) -> dict[str, float]:
    """The metrics of a finished run, as the manual defines them, without those that it lacks."""
    returns = mean_by_tenth(records, "return_mean")
    metrics = {
        "return": final_score(records, "return_mean", over="last tenth"),
        "average_return": returns.mean(),
        "deepest_fall": (np.maximum.accumulate(returns) - returns).max(),
        **{name: final_score(records, name, over="last tenth") for name in FINAL_METRICS},
        "early_determinant": _early_determinant(records),
        "agreement": _agreement(records[-1]),
        "training_seconds": _training_seconds(records),
    }
    # Rounded here, so that the file gives the same verdicts as the runs.
    return {name: float(f"{value:.5g}") for name, value in metrics.items() if is_finite(value)}


def scores_csv(scores: list[ScoreRow]) -> str:
    columns = dict.fromkeys([*RUN_COLUMNS, *(name for row in scores for name in row.metrics)])
    return as_csv(list(columns), [row._asdict() | row.metrics for row in scores], newline="\n")


def read_scores(path: Path) -> list[ScoreRow]:
    scores = []
    for row in csv.DictReader(path.read_text("utf-8").splitlines()):
        fields = {name: kind(row.pop(name)) for name, kind in RUN_COLUMNS.items()}
        metrics = {name: float(text) for name, text in row.items() if text}
        scores.append(ScoreRow(**fields, metrics=metrics))
    return scores


def _early_determinant(records: Sequence[Record]) -> float | None:
    """The sampled determinant at EARLY_EPISODES, or at the end of a shorter run."""
    name = "sampled_determinant"
    samples = [(r["episodes"], r[name]) for r in records if is_finite(r.get(name))]
    return float(np.interp(EARLY_EPISODES, *np.transpose(samples))) if samples else None


def _agreement(record: Record) -> float | None:
    """How much of two speakers' matrices is the same, from 0 to 1."""
    matrices = [speaker["matrix"] for speaker in record.get("language", {}).values()]
    return float(np.min(matrices, axis=0).sum(1).mean()) if len(matrices) > 1 else None


def _training_seconds(records: Sequence[Record]) -> float | None:
    """The whole run's time at its speed after the first evaluation, which leaves out compiling."""
    if len(records) < 2:
        return None
    first, last = records[0], records[-1]
    return (last["seconds"] - first["seconds"]) * last["step"] / (last["step"] - first["step"])
