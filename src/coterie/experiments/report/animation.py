"""Choosing the run whose policy a report shows, and getting its animation."""

import base64
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coterie.envs import registry
from coterie.experiments.analysis.pooling import Task
from coterie.experiments.analysis.results import RunResult
from coterie.experiments.analysis.statistics import interquartile_mean
from coterie.runs.folder import POLICY

GIF_NAME = "watch.gif"
SECONDS = 6.0


class Animation(NamedTuple):
    caption: str
    gif: str | None = None  # in base 64


def animate(task: Task) -> Animation | None:
    """The median seed of the best method, since its best seed would overstate it."""
    if not (candidates := _runs_by_preference(task)):
        return None
    result = candidates[0]
    if _has_own_environment(result):
        # The run may be someone else's, so a report must not execute its code.
        result = next((other for other in candidates if _saved_gif(other)), result)
    try:
        gif = _saved_gif(result) or (None if _has_own_environment(result) else _render_gif(result))
    except Exception as error:  # the rest of the report is still worth having
        return Animation(f"No animation of {result.name}: {error}")
    if gif is None:
        return Animation(
            "No animation, as a report never runs your own code. Make one with "
            f"`coterie watch` on {result.name}, and the next report will show it."
        )
    return Animation(result.name, base64.b64encode(gif).decode())


def _runs_by_preference(task: Task) -> list[RunResult]:
    best_first = sorted(task.scored_methods, key=lambda m: -interquartile_mean([m.scores]))
    median_first = [
        result
        for method in best_first
        for result in sorted(method.finished, key=lambda r: abs(r.score - np.median(method.scores)))
    ]
    return median_first or [result for method in task.methods for result in method.plotted]


def _has_own_environment(result: RunResult) -> bool:
    return result.settings["environment"] not in registry.DESCRIPTIONS


def _saved_gif(result: RunResult) -> bytes | None:
    """The run's watch.gif, unless that is older than its policy and a new one can be made."""
    gif, policy = result.run.path / GIF_NAME, result.run.path / POLICY
    try:
        stale = policy.exists() and gif.stat().st_mtime + 2 < policy.stat().st_mtime
        data = gif.read_bytes()
    except OSError:
        return None
    return (
        data if data.startswith(b"GIF8") and (_has_own_environment(result) or not stale) else None
    )


def _render_gif(result: RunResult) -> bytes:
    from coterie._internal.entry_points import working  # JAX is slow to import
    from coterie.evaluation.api import watch

    with working(), tempfile.TemporaryDirectory() as scratch:  # the run's folder may be read-only
        return watch(result.run, out=Path(scratch, GIF_NAME), seconds=SECONDS).read_bytes()
