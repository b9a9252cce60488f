"""A report's numbers, as plain data: what `--json` prints and the page lays out."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.experiments.analysis import statistics
from coterie.experiments.analysis.pooling import Method, Task, defines_task, differing
from coterie.experiments.analysis.results import Result, is_number
from coterie.experiments.analysis.statistics import MIN_SEEDS, estimate

FIGURES = ("success", "distance", "determinant", "consistency")
MAX_PAIRED = 8  # with more methods than this, only the best is compared with each of the others
FEW_SEEDS = 10

Scores = Mapping[str, Sequence[ArrayLike]]
"""Each method's final scores, environment by environment."""


def summarise(tasks: Sequence[Task], results: Sequence[Result]) -> dict[str, Any]:
    left_out = [result for result in results if result.state != "finished"]
    overall, notes = _overall(tasks), _notes(tasks, left_out)
    if overall is None and sum(len(task.scored) > 1 for task in tasks) > 1:
        notes.append("No scores across environments: that takes two methods that all of them have.")
    return {
        "runs": len(results),
        "environments": [_task(task) for task in tasks],
        "overall": overall,
        "left_out": [_left_out(result) for result in left_out],
        "notes": notes,
    }


def figures_of(task: Task) -> list[str]:
    """The metrics that are shown beside the return, of those that the task's runs have."""
    drawn = [result for method in task.methods for result in method.drawn]
    infos = (name for result in drawn for name in result.settings.get("run.infos", ()))
    names = [*FIGURES, *(name + ending for name in infos for ending in ("", "_final"))]
    return [n for n in dict.fromkeys(names) if any(is_number(r.last.get(n)) for r in drawn)]


def _task(task: Task) -> dict[str, Any]:
    keys, figures = differing(task.methods), figures_of(task)
    scores = {method.name: [method.scores] for method in task.scored}
    estimates = _estimates(scores)
    return {
        "name": task.name,
        "figures": figures,
        "methods": [
            _method(method, keys, figures) | estimates.get(method.name, {"mean": None, "iqm": None})
            for method in task.methods
        ],
        "improvement": _improvements(scores),
    }


def _method(method: Method, keys: list[str], figures: list[str]) -> dict[str, Any]:
    runs = [
        {
            "name": result.name,
            "path": str(result.run),
            "seed": result.seed,
            "score": result.score,
            **{name: _average([result], name) for name in ("step", "seconds", *figures)},
        }
        for result in method.finished
    ]
    return {
        "name": method.name,
        "algo": method.traits["algo"],
        "settings": {key: method.traits.get(key) for key in keys},
        "runs": runs,
        "final": {name: _average(method.finished, name) for name in ("step", "seconds", *figures)},
    }


def _average(results: Iterable[Result], name: str) -> float | None:
    values = [result.last[name] for result in results if is_number(result.last.get(name))]
    if len(set(values)) == 1:
        return values[0]  # so that a count stays whole
    return float(np.mean(values)) if values else None


def _estimates(scores: Scores) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "mean": estimate(statistics.mean, strata),
            "iqm": estimate(statistics.interquartile_mean, strata),
        }
        for name, strata in scores.items()
    }


def _improvements(scores: Scores) -> list[dict[str, Any]]:
    def merit(name: str) -> float:
        return float(statistics.interquartile_mean([np.asarray(s) for s in scores[name]]))

    ranked = sorted(scores, key=merit, reverse=True)
    pairs = itertools.combinations(ranked, 2)
    found = []
    for ours, theirs in itertools.islice(
        pairs, len(ranked) - 1 if len(ranked) > MAX_PAIRED else None
    ):
        strata = [*itertools.chain(*zip(scores[ours], scores[theirs], strict=True))]
        found.append({"method": ours, "over": theirs, **estimate(statistics.improvement, strata)})
    return found


def _overall(tasks: Sequence[Task]) -> dict[str, Any] | None:
    """Across the environments that hold a comparison, for the methods that all of those have."""
    tables = {
        task.name: {method.name: method.scores for method in task.scored}
        for task in tasks
        if len(task.scored) > 1
    }
    counts = Counter(name for table in tables.values() for name in table)
    names = [name for name, count in counts.items() if count == len(tables)]
    if len(tables) < 2 or len(names) < 2:
        return None
    columns = [statistics.normalised([table[name] for name in names]) for table in tables.values()]
    scores = dict(zip(names, zip(*columns, strict=True), strict=True))
    return {
        "environments": list(tables),
        "methods": [
            {"name": name, "scores": np.concatenate(scores[name]).tolist(), **found}
            for name, found in _estimates(scores).items()
        ],
        "improvement": _improvements(scores),
    }


def _left_out(result: Result) -> dict[str, Any]:
    return {
        "name": result.name,
        "path": str(result.run),
        "state": result.state,
        "reason": result.reason,
        "step": result.last.get("step", 0),
        "steps": result.settings.get("steps"),
    }


def _notes(tasks: Sequence[Task], left_out: Sequence[Result]) -> list[str]:
    """What a reader must know before trusting the numbers."""
    notes = []
    if left_out:
        counts = Counter(result.state for result in left_out)
        listed = ", ".join(f"{count} {state}" for state, count in counts.items())
        notes.append(f"Runs left out of the scores: {listed}.")
    seeds = [len(method.finished) for task in tasks for method in task.scored]
    if too_few := sum(count < MIN_SEEDS for count in seeds):
        which = "" if too_few == len(seeds) else f" in {too_few} of the {len(seeds)} rows"
        notes.append(f"Too few seeds for an interval{which}: it takes at least {MIN_SEEDS}.")
    if any(MIN_SEEDS <= count < FEW_SEEDS for count in seeds):
        notes.append(f"With under {FEW_SEEDS} seeds, bootstrap intervals tend to be too narrow.")
    for task in tasks:
        keys = differing(task.scored)
        if changed := [key for key in keys if defines_task(key)]:
            notes.append(f"In {task.name}, the task itself differs: {', '.join(changed)}.")
        if "steps" in keys:
            notes.append(f"In {task.name}, the methods trained for different numbers of steps.")
    return notes
