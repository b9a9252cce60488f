"""Learning curves: a metric's mean over a method's seeds, with a confidence band."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie.experiments.analysis.results import RunResult
from coterie.experiments.analysis.scores import is_finite
from coterie.experiments.analysis.statistics import t_half_width

MAX_LENGTH = 200  # of a curve, in values; more would only make the page heavy


class Curve(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    half_width: np.ndarray | None
    stages: dict[int, float]  # where along x each stage of a curriculum was first seen


def learning_curve(results: Sequence[RunResult], metric: str, against: str) -> Curve | None:
    """The mean over seeds at each step. Against `seconds`, x is the mean time to reach it."""
    results = [result for result in results if len(_series(result, metric))]
    x_series = [_series(result, against) for result in results]
    if not results or not all(map(len, x_series)):
        return None
    series = [_series(result, metric) for result in results]
    steps = np.unique(np.concatenate([rows[:, 0] for rows in series]))
    # Nothing is extrapolated: the curve spans only the steps that every seed has.
    first, last = max(rows[0, 0] for rows in series), min(rows[-1, 0] for rows in series)
    steps = steps[(first <= steps) & (steps <= last)]
    if not len(steps):
        return None
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), MAX_LENGTH)).round().astype(int)]
    values = np.array([np.interp(steps, *rows.T) for rows in series])
    x = np.mean([np.interp(steps, *rows.T) for rows in x_series], axis=0)
    stages = {stage: float(np.interp(at, steps, x)) for stage, at in _stage_starts(results).items()}
    return Curve(x, values.mean(0), t_half_width(values), stages)


def _series(result: RunResult, metric: str) -> np.ndarray:
    """Rows of step and value."""
    rows = [(r["step"], r[metric]) for r in result.records if is_finite(r.get(metric))]
    return np.array(rows, float)


def _stage_starts(results: Sequence[RunResult]) -> dict[int, float]:
    """The step by which half of the seeds had reached each stage after the first."""

    def first_step(result: RunResult, stage: int) -> float:
        return next((r["step"] for r in result.records if r.get("stage", 0) >= stage), np.inf)

    last = max(int(result.last_record.get("stage", 0)) for result in results)
    medians = {
        stage: sorted(first_step(result, stage) for result in results)[(len(results) - 1) // 2]
        for stage in range(1, last + 1)
    }
    return {stage: step for stage, step in medians.items() if step < np.inf}
