"""Judging a paper's claims: each holds if a 95% interval lies wholly where the claim needs it."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from coterie._internal.console import format_number
from coterie.experiments.analysis import statistics
from coterie.experiments.analysis.statistics import Estimate
from coterie.experiments.reproduction.paper import Claim, Paper
from coterie.experiments.reproduction.scores import Sheet
from coterie.experiments.text import with_interval

HELD, FAILED, UNDECIDED, NOT_RUN = "held", "did not hold", "undecided", "not run"
ALIKE = 0.2  # of the rival's mean


class Range(NamedTuple):
    """Where a claim needs an estimate to be. The ends are neither inside nor outside."""

    low: float
    high: float

    def verdict(self, estimate: Estimate) -> str:
        if estimate["interval"] is None:
            return UNDECIDED
        low, high = estimate["interval"]
        if self.low < low and high < self.high:
            return HELD
        return FAILED if high < self.low or self.high < low else UNDECIDED

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"above {self.low:g}"
        return (
            f"below {self.high:g}"
            if self.low == -math.inf
            else f"within ±{format_number(self.high)}"
        )


def judge(paper: Paper, sheet: Sheet) -> list[dict[str, Any]]:
    """A finding for each claim in each of its tasks."""
    return [_finding(claim, task, sheet) for claim in paper.claims for task in claim.tasks]


def times(paper: Paper, sheet: Sheet) -> list[dict[str, Any]]:
    """Our training times beside the paper's, if it gives any and all of those methods ran."""
    if (published := paper.times) is None:
        return []
    ours = {
        method: _values(_runs(sheet, published.task, method), "training_seconds")
        for method in published.minutes
    }
    if not all(values.size for values in ours.values()):
        return []
    return [
        {"method": name, "paper_minutes": minutes, "seconds": statistics.student(ours[name])}
        for name, minutes in published.minutes.items()
    ]


def _finding(claim: Claim, task: str, sheet: Sheet) -> dict[str, Any]:
    finding = {"says": claim.says, "where": claim.where, "task": task, "figure": claim.figure}
    runs = {method: _runs(sheet, task, method) for method in (*claim.methods, *claim.rivals)}
    if not all(runs.values()):
        return finding | {"verdict": NOT_RUN, "checks": []}
    own = runs[claim.methods[0]]
    budget = {key: own[0][key] for key in ("steps", "paper_steps", "recipe", "command")}
    values = {method: _values(rows, claim.figure) for method, rows in runs.items()}
    checks = [
        _check(claim, method, rival, values, budget["steps"] < budget["paper_steps"])
        for method, rival in itertools.product(claim.methods, claim.rivals or [None])
    ]
    verdicts = {check["verdict"] for check in checks}
    worst = next(verdict for verdict in (FAILED, UNDECIDED, HELD) if verdict in verdicts)
    return finding | {"verdict": worst, "checks": checks, "seeds": len(own)} | budget


def _check(
    claim: Claim, method: str, rival: str | None, values: Mapping[str, np.ndarray], short: bool
) -> dict[str, Any]:
    check = {"method": method, "rival": rival}
    if lacking := [name for name in (method, rival) if name and not values[name].size]:
        text = f"a run of {lacking[0]} failed, or was too short to give the figure"
        return check | {"value": None, "interval": None, "verdict": UNDECIDED, "text": text}
    subject, estimate, needed = _comparison(claim, method, rival, values)
    verdict, text = needed.verdict(estimate), f"{subject} {with_interval(estimate)}, needs {needed}"
    if short and not rival and verdict != UNDECIDED and values[method].mean() < claim.bound:
        verdict, text = UNDECIDED, f"{text}; it might yet rise by the paper's length"
    return check | estimate | {"verdict": verdict, "text": text}


def _comparison(
    claim: Claim, method: str, rival: str | None, values: Mapping[str, np.ndarray]
) -> tuple[str, Estimate, Range]:
    """What is estimated, in words; the estimate; and where it needs to be."""
    ours = values[method]
    side = Range(claim.bound, math.inf) if claim.test == "above" else Range(-math.inf, claim.bound)
    if rival is None:
        return method, statistics.student(ours), side
    theirs = claim.factor * values[rival]
    if claim.test == "steadier":
        subject = f"deviation of {method} over that of {rival}"
        return subject, statistics.spread_ratio(ours, theirs), Range(-math.inf, 1)
    if claim.test == "like":
        slack = ALIKE * abs(float(theirs.mean()))
        side = Range(-slack, slack)
    other = rival if claim.factor == 1 else f"{claim.factor:g} × {rival}"
    our_mean, their_mean = format_number(ours.mean()), format_number(theirs.mean())
    subject = f"{method} {our_mean} against {other} {their_mean}: difference"
    return subject, statistics.welch(ours, theirs), side


def _runs(sheet: Sheet, task: str, method: str) -> Sheet:
    return [row for row in sheet if (row["task"], row["method"]) == (task, method)]


def _values(runs: Sequence[Mapping[str, Any]], figure: str) -> np.ndarray:
    """None at all if any run lacks the figure, since those that survive would flatter a method."""
    return np.array([run[figure] for run in runs] if all(figure in run for run in runs) else [])
