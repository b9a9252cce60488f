"""Choosing a run to show at work, and getting its animation."""

import base64
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coterie._internal import plugins
from coterie.envs import registry
from coterie.experiments.analysis import statistics
from coterie.experiments.analysis.pooling import Task
from coterie.experiments.analysis.results import Result
from coterie.runs.folder import POLICY

SAVED = "watch.gif"
SECONDS = 6.0


class Animation(NamedTuple):
    caption: str
    gif: str | None = None  # in base 64


def animate(task: Task) -> Animation | None:
    """A middling seed of the best method, since its best seed would flatter it."""
    if not (candidates := _by_preference(task)):
        return None
    result = candidates[0]
    if _has_own_code(result):
        # Runs get passed around, and to read about one should not be to execute it.
        result = next((other for other in candidates if _saved(other)), result)
    try:
        gif = _saved(result) or (None if _has_own_code(result) else _filmed(result))
    except Exception as error:  # whatever it is, the numbers matter more
        return Animation(f"No animation of {result.name}: {error}")
    if gif is None:
        return Animation(
            "No animation, as a report never runs your own code. Make one with "
            f"`coterie watch` on {result.name}, and the next report will show it."
        )
    return Animation(result.name, base64.b64encode(gif).decode())


def _by_preference(task: Task) -> list[Result]:
    best_first = sorted(
        task.scored, key=lambda method: -statistics.interquartile_mean([np.array(method.scores)])
    )
    middle_first = [
        result
        for method in best_first
        for result in sorted(method.finished, key=lambda r: abs(r.score - np.median(method.scores)))
    ]
    return middle_first or [result for method in task.methods for result in method.drawn]


def _has_own_code(result: Result) -> bool:
    names = (str(result.settings.get(key, "")) for key in ("algo", "learner.mixer"))
    built_in = result.settings["environment"] in registry.DESCRIPTIONS
    return not built_in or any(map(plugins.is_reference, names))


def _saved(result: Result) -> bytes | None:
    """The run's own animation, unless it has trained on since and another can be made."""
    gif, policy = result.run.path / SAVED, result.run.path / POLICY
    try:
        stale = policy.exists() and gif.stat().st_mtime + 2 < policy.stat().st_mtime
        data = gif.read_bytes()
    except OSError:
        return None
    return data if data.startswith(b"GIF8") and (_has_own_code(result) or not stale) else None


def _filmed(result: Result) -> bytes:
    from coterie.evaluation.api import watch  # JAX is slow to import

    with tempfile.TemporaryDirectory() as scratch:  # the run's folder may be read-only
        return watch(result.run, out=Path(scratch, SAVED), seconds=SECONDS).read_bytes()
