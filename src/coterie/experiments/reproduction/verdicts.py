"""Judging a paper's claims: each holds if a 95% interval lies wholly where the claim needs it."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from coterie._internal.console import format_number
from coterie.experiments.analysis import statistics
from coterie.experiments.analysis.statistics import Estimate
from coterie.experiments.reproduction.metrics import ScoreRow
from coterie.experiments.reproduction.paper import Claim, Paper
from coterie.experiments.text import format_estimate

HELD, DID_NOT_HOLD, UNDECIDED, NOT_RUN = ALL = "held", "did not hold", "undecided", "not run"
EQUIVALENCE_MARGIN = 0.2  # for the test `like`, as a fraction of the rival's mean


class RequiredRange(NamedTuple):
    """Where a claim needs an estimate to be. An interval that touches an end is undecided."""

    low: float = -math.inf
    high: float = math.inf

    def verdict(self, estimate: Estimate) -> str:
        if estimate["interval"] is None:
            return UNDECIDED
        low, high = estimate["interval"]
        if self.low < low and high < self.high:
            return HELD
        return DID_NOT_HOLD if high < self.low or self.high < low else UNDECIDED

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"above {self.low:g}"
        if self.low == -math.inf:
            return f"below {self.high:g}"
        return f"within ±{format_number(self.high)}"


def judge(paper: Paper, scores: list[ScoreRow]) -> list[dict[str, Any]]:
    """Each claim in each of its tasks, with its verdict and evidence, as in claims.json."""
    return [_judge_claim(claim, task, scores) for claim in paper.claims for task in claim.tasks]


def training_times(paper: Paper, scores: list[ScoreRow]) -> list[dict[str, Any]]:
    """Our training times beside the paper's, if it gives any and all of those methods ran."""
    if (published := paper.times) is None:
        return []
    rows = []
    for method, minutes in published.minutes.items():
        seconds = _values(_select(scores, published.task, method), "training_seconds")
        if not seconds.size:
            return []
        mean = statistics.student_mean(seconds)
        rows.append({"method": method, "paper_minutes": minutes, "seconds": mean})
    return rows


def _judge_claim(claim: Claim, task: str, scores: list[ScoreRow]) -> dict[str, Any]:
    judged = {"says": claim.says, "where": claim.where, "task": task, "figure": claim.figure}
    runs = {method: _select(scores, task, method) for method in (*claim.methods, *claim.rivals)}
    if not all(runs.values()):
        return judged | {"verdict": NOT_RUN, "checks": []}
    ours = runs[claim.methods[0]]
    budget = {key: getattr(ours[0], key) for key in ("steps", "paper_steps", "recipe", "command")}
    values = {method: _values(rows, claim.figure) for method, rows in runs.items()}
    checks = [
        _check(claim, method, rival, values, shortened=ours[0].steps < ours[0].paper_steps)
        for method, rival in itertools.product(claim.methods, claim.rivals or [None])
    ]
    verdicts = {check["verdict"] for check in checks}
    worst = next(verdict for verdict in (DID_NOT_HOLD, UNDECIDED, HELD) if verdict in verdicts)
    return judged | {"verdict": worst, "checks": checks, "seeds": len(ours)} | budget


def _check(
    claim: Claim, method: str, rival: str | None, values: Mapping[str, np.ndarray], shortened: bool
) -> dict[str, Any]:
    """Test one method against the claim's bound, or against one rival."""
    check = {"method": method, "rival": rival}
    if lacking := [name for name in (method, rival) if name and not values[name].size]:
        text = f"a run of {lacking[0]} failed, or was too short to give the figure"
        return check | {"value": None, "interval": None, "verdict": UNDECIDED, "text": text}
    subject, estimate, required = _comparison(claim, method, rival, values)
    verdict = required.verdict(estimate)
    text = f"{subject} {format_estimate(estimate)}, needs {required}"
    if shortened and not rival and verdict != UNDECIDED and values[method].mean() < claim.bound:
        verdict, text = UNDECIDED, f"{text}; it might yet rise by the paper's length"
    return check | estimate | {"verdict": verdict, "text": text}


def _comparison(
    claim: Claim, method: str, rival: str | None, values: Mapping[str, np.ndarray]
) -> tuple[str, Estimate, RequiredRange]:
    """What is estimated, in words; the estimate; and where it needs to be."""
    ours, bound = values[method], claim.bound
    required = RequiredRange(low=bound) if claim.test == "above" else RequiredRange(high=bound)
    if rival is None:
        return method, statistics.student_mean(ours), required
    theirs = claim.factor * values[rival]
    if claim.test == "steadier":
        subject = f"deviation of {method} over that of {rival}"
        return subject, statistics.std_ratio(ours, theirs), RequiredRange(high=1)
    if claim.test == "like":
        margin = EQUIVALENCE_MARGIN * abs(float(theirs.mean()))
        required = RequiredRange(-margin, margin)
    other = rival if claim.factor == 1 else f"{claim.factor:g} × {rival}"
    our_mean, their_mean = format_number(ours.mean()), format_number(theirs.mean())
    subject = f"{method} {our_mean} against {other} {their_mean}: difference"
    return subject, statistics.welch_difference(ours, theirs), required


def _select(scores: list[ScoreRow], task: str, method: str) -> list[ScoreRow]:
    return [row for row in scores if (row.task, row.method) == (task, method)]


def _values(scores: list[ScoreRow], metric: str) -> np.ndarray:
    """Each run's value. Empty if any run lacks it, since the rest would be a biased sample."""
    values = [row.metrics.get(metric) for row in scores]
    return np.array([] if None in values else values)
