"""A report's numbers, as plain data: what `--json` prints and the page lays out."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.experiments.analysis import statistics
from coterie.experiments.analysis.bandwidth import bandwidth_curves
from coterie.experiments.analysis.caveats import method_caveats
from coterie.experiments.analysis.pooling import (
    Method,
    Task,
    defines_task,
    differing_keys,
    group_by,
)
from coterie.experiments.analysis.results import RunResult
from coterie.experiments.analysis.scores import is_finite, mean_of
from coterie.experiments.analysis.statistics import MIN_SEEDS, Estimate, bootstrap
from coterie.runs.records import AGAINST_RANDOM, OWN_KEYS, add_metrics, side_name

USUAL_FIGURES = ("success", "distance", "determinant", "consistency", "bits_per_step")
OTHER_RETURNS = ("greedy_return", "sampled_return", "return_sum")
# The fields of a run in the summary, and the columns of its CSV file.
FIELDS = re.compile(
    r"name|path|environment|method|score|stopped|caveats|seed(s|_\d+)?|(mean|iqm)(_low|_high)?"
)
MAX_PAIRWISE = 8  # with more methods than this, only the best is compared with each of the others
FEW_SEEDS = 10

Scores = Mapping[str, Sequence[ArrayLike]]
"""Each method's final scores, environment by environment."""


def summarise(tasks: Sequence[Task], results: Sequence[RunResult]) -> dict[str, Any]:
    left_out = [result for result in results if result.state != "finished"]
    overall, notes = _across_tasks(tasks), _notes(tasks, left_out)
    if overall is None and sum(len(task.scored_methods) > 1 for task in tasks) > 1:
        notes.append("No scores across environments: that takes two methods that all of them have.")
    return {
        "runs": len(results),
        "environments": [_task_summary(task) for task in tasks],
        "overall": overall,
        "left_out": [_left_out_summary(result) for result in left_out],
        "notes": notes,
    }


def figures_of(task: Task) -> dict[str, str]:
    """The metrics to show beside the score, by names that no field of the summary has."""
    records = _last_records(task)
    names = [*USUAL_FIGURES, *(name for r in records for name in r if name not in OWN_KEYS)]
    present = _present(names, records)
    reserved = [name for name in present if FIELDS.fullmatch(name)]
    return add_metrics({}, {name: name for name in present}, "env_", reserved)


def _last_records(task: Task) -> list[Mapping[str, Any]]:
    return [result.last_record for method in task.methods for result in method.plotted]


def _present(names: Sequence[str], records: Sequence[Mapping[str, Any]]) -> list[str]:
    return [name for name in dict.fromkeys(names) if any(is_finite(r.get(name)) for r in records)]


def _task_summary(task: Task) -> dict[str, Any]:
    keys, figures = differing_keys(task.methods), figures_of(task)
    # With sides, means and sums over all agents say nothing.
    returns = (
        [] if task.score_key == AGAINST_RANDOM else _present(OTHER_RETURNS, _last_records(task))
    )
    metrics = {name: name for name in ("step", "seconds", *returns)} | figures
    return {
        "name": task.name,
        "score": task.score_key,
        "returns": returns,
        "figures": list(figures),
        "methods": [_method_summary(method, keys, metrics) for method in task.methods],
        "improvement": _improvements({m.name: [m.scores] for m in task.scored_methods}),
        "bandwidth": bandwidth_curves(task),
    }


def _method_summary(method: Method, keys: list[str], metrics: Mapping[str, str]) -> dict[str, Any]:
    runs = [
        {
            "name": result.name,
            "path": str(result.run),
            "seed": result.seed,
            "score": result.score,
            "actions": _actions([result]),
            "stopped": result.stopped,
            "sides": _sides([result]),
            **_means([result.last_record], metrics),
        }
        for result in method.finished
    ]
    return {
        "name": method.name,
        "algo": method.settings["algo"],
        "settings": {key: method.settings.get(key) for key in keys},
        "actions": _actions(method.finished),
        "caveats": method_caveats(method),
        "sides": _sides(method.finished),
        "runs": runs,
        "final": _means([result.last_record for result in method.finished], metrics),
        **(_estimates([method.scores]) if runs else {"mean": None, "iqm": None}),
    }


def _actions(results: Sequence[RunResult]) -> str:
    """How the runs acted when they were scored, such as "greedy" or "2 greedy, 1 sampled"."""
    ways = Counter(sorted(str(result.last_record.get("actions", "greedy")) for result in results))
    return ", ".join(f"{count} {way}" if len(ways) > 1 else way for way, count in ways.items())


def _sides(results: Sequence[RunResult]) -> list[dict[str, Any]]:
    """Each side's returns, as means over the runs."""
    sides = [side for result in results for side in result.last_record.get("sides", ())]
    metrics = {name: name for name in ("return_mean", AGAINST_RANDOM)}
    return [
        {"name": side_name(seeds[0]), "agents": seeds[0]["agents"], **_means(seeds, metrics)}
        for seeds in group_by(sides, lambda side: tuple(side["agents"]))
    ]


def _means(records: Sequence[Any], metrics: Mapping[str, str]) -> dict[str, float | None]:
    """The mean of each of `metrics`' values, under its key. JSON has no NaN, so missing is None."""
    means = {name: mean_of(records, metric) for name, metric in metrics.items()}
    return {name: mean if is_finite(mean) else None for name, mean in means.items()}


def _estimates(scores: Sequence[ArrayLike]) -> dict[str, Estimate]:
    return {
        "mean": bootstrap(statistics.mean, scores),
        "iqm": bootstrap(statistics.interquartile_mean, scores),
    }


def _improvements(scores: Scores) -> list[dict[str, Any]]:
    ranked = sorted(scores, key=lambda name: -statistics.interquartile_mean(scores[name]))
    pairs = list(itertools.combinations(ranked, 2))
    comparisons = []
    for ours, theirs in pairs[: len(ranked) - 1] if len(ranked) > MAX_PAIRWISE else pairs:
        strata = [*itertools.chain(*zip(scores[ours], scores[theirs], strict=True))]
        probability = bootstrap(statistics.probability_of_improvement, strata)
        comparisons.append({"method": ours, "over": theirs, **probability})
    return comparisons


def _across_tasks(tasks: Sequence[Task]) -> dict[str, Any] | None:
    """Across the environments that hold a comparison, for the methods that all of those have."""
    tables = {
        task.name: {method.name: method.scores for method in task.scored_methods}
        for task in tasks
        if len(task.scored_methods) > 1
    }
    counts = Counter(name for table in tables.values() for name in table)
    names = [name for name, count in counts.items() if count == len(tables)]
    if len(tables) < 2 or len(names) < 2:
        return None
    columns = [statistics.normalise([table[name] for name in names]) for table in tables.values()]
    scores = dict(zip(names, zip(*columns, strict=True), strict=True))
    return {
        "environments": list(tables),
        "methods": [
            {"name": name, "scores": np.concatenate(strata).tolist(), **_estimates(strata)}
            for name, strata in scores.items()
        ],
        "improvement": _improvements(scores),
    }


def _left_out_summary(result: RunResult) -> dict[str, Any]:
    return {
        "name": result.name,
        "path": str(result.run),
        "state": result.state,
        "reason": result.reason,
        "step": result.last_record.get("step", 0),
        "steps": result.settings.get("steps"),
    }


def _notes(tasks: Sequence[Task], left_out: Sequence[RunResult]) -> list[str]:
    """What a reader must know before trusting the numbers."""
    notes = []
    if left_out:
        counts = Counter(result.state for result in left_out)
        listed = ", ".join(f"{count} {state}" for state, count in counts.items())
        notes.append(f"Runs left out of the scores: {listed}.")
    seeds = [len(method.finished) for task in tasks for method in task.scored_methods]
    if too_few := sum(count < MIN_SEEDS for count in seeds):
        which = "" if too_few == len(seeds) else f" in {too_few} of the {len(seeds)} rows"
        notes.append(f"Too few seeds for an interval{which}: it takes at least {MIN_SEEDS}.")
    if any(MIN_SEEDS <= count < FEW_SEEDS for count in seeds):
        notes.append(f"With under {FEW_SEEDS} seeds, bootstrap intervals tend to be too narrow.")
    for task in tasks:
        if qualified := [m.name for m in task.methods if method_caveats(m)]:
            notes.append(f"In {task.name}, see the caveats on {'; '.join(qualified)}.")
        keys = differing_keys(task.scored_methods)
        if changed := [key for key in keys if defines_task(key)]:
            notes.append(f"In {task.name}, the task itself differs: {', '.join(changed)}.")
        if any(curve["silent"] is None for curve in bandwidth_curves(task)):
            notes.append(f"In {task.name}, add channel.symbols=1 to see what talking is worth.")
        if "steps" in keys:
            notes.append(f"In {task.name}, the methods trained for different numbers of steps.")
    return notes
