"""From a method's runs to the lines that a figure draws."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie.experiments.analysis.results import Result, is_number
from coterie.experiments.analysis.statistics import margin

MAX_POINTS = 200  # more would only make the page heavy


class Curve(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    margin: np.ndarray | None
    stages: dict[int, float]  # where along x each stage of a curriculum was first seen


def curve(results: Sequence[Result], metric: str, against: str) -> Curve | None:
    """The mean over seeds at each step. Against `seconds`, x is the mean time to reach it."""
    having = [result for result in results if len(_series(result, metric))]
    clocks = [_series(result, against) for result in having]
    if not having or not all(map(len, clocks)):
        return None
    series = [_series(result, metric) for result in having]
    steps = np.unique(np.concatenate([one[:, 0] for one in series]))
    # Nothing is extrapolated: every point has every seed in it.
    steps = steps[
        (steps >= max(s[0, 0] for s in series)) & (steps <= min(s[-1, 0] for s in series))
    ]
    if not len(steps):
        return None
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), MAX_POINTS)).round().astype(int)]
    values = np.array([np.interp(steps, *one.T) for one in series])
    x = np.mean([np.interp(steps, *clock.T) for clock in clocks], axis=0)
    stages = {stage: float(np.interp(at, steps, x)) for stage, at in _stages(having).items()}
    return Curve(x, values.mean(0), margin(values), stages)


def _series(result: Result, name: str) -> np.ndarray:
    """Rows of step and value."""
    return np.array([(r["step"], r[name]) for r in result.records if is_number(r.get(name))], float)


def _stages(results: Sequence[Result]) -> dict[int, float]:
    """The step by which half of the seeds had reached each stage after the first."""

    def arrival(result: Result, stage: int) -> float:
        return next((r["step"] for r in result.records if r.get("stage", 0) >= stage), np.inf)

    last = max(int(result.last.get("stage", 0)) for result in results)
    halfway = {
        stage: sorted(arrival(result, stage) for result in results)[(len(results) - 1) // 2]
        for stage in range(1, last + 1)
    }
    return {stage: step for stage, step in halfway.items() if step < np.inf}
