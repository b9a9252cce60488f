"""Estimating how long a sweep will take, by timing a moment of each method on this machine.

What is compiled here goes into the cache, from which the real runs take it.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from coterie._internal.compilation import repairing_cache
from coterie._internal.console import duration
from coterie.config.resolve import resolve
from coterie.evaluation.evaluator import Greedy
from coterie.experiments.sweep.folders import earlier_runs, experiment
from coterie.experiments.sweep.plan import Design
from coterie.runs.folder import Run
from coterie.training.trainer import Trainer

TIMED_SECONDS = 0.3
TIMED_MOMENTS = 20  # steps of an evaluation
START_SECONDS = 3  # for a run to trace its loop, and load the compiled code


class Rehearsal(Trainer):
    """The start of a run, which writes nothing."""

    def seconds_per_step(self) -> float:
        """Of training once it has warmed up, with that step's share of the evaluations."""
        with repairing_cache():
            return self._training() + self._scoring() / self.config.run.eval_every

    def _training(self) -> float:
        with contextlib.closing(self._collector()) as self.collector:
            self._take_up(None)
            self.chunk(self.loop.warm_up + 2, 1)
            began, first, chunk = time.monotonic(), self.steps, 1
            while (spent := time.monotonic() - began) < TIMED_SECONDS:
                chunk = self.chunk(self.rounds + chunk, chunk)
        return spent / (self.steps - first)

    def _scoring(self) -> float:
        """As if no episode ended early."""
        longest, team = self.config.run.max_episode_steps, self.state.learner.team
        length = min(self.environment.horizon or longest, longest)
        with self._trial(self._episodes()) as trial:
            moments = trial.play(lambda: Greedy(team, self.loop.spec), seed=0)
            clock = [time.monotonic() for _ in itertools.islice(moments, TIMED_MOMENTS)]
        each = (clock[-1] - clock[0]) / max(len(clock) - 1, 1)  # the first one compiles
        return each * length * math.ceil(trial.episodes / trial.copies)


def costs(plan: Design, out: Path) -> Iterator[dict[str, Any]]:
    """For each cell, the seconds that each of its unfinished runs still needs."""
    earlier = earlier_runs(out)
    for cell in plan.cells:
        rehearsal = Rehearsal(*resolve(cell.source, cell.file, cell.flags), cell.source)
        key, steps = experiment(rehearsal.settings(), {}), rehearsal.config.top.steps
        done = [_reached(earlier[key, seed], steps) for seed in plan.seeds]
        left = [steps - reached for reached in done if reached < steps]
        pace = rehearsal.seconds_per_step() if left else 0.0
        seconds = [START_SECONDS + pace * count for count in left]
        yield {"task": cell.task, "method": cell.method, "steps": steps, "seconds": seconds}


def total(cells: Sequence[dict[str, Any]], workers: int | None) -> dict[str, Any]:
    """`workers` is None on a cluster of unknown size, where the longest run is all that is sure."""
    runs = [seconds for cell in cells for seconds in cell["seconds"]]
    work, longest = sum(runs), max(runs, default=0.0)
    seconds = max(work / workers, longest) if workers else longest
    if workers:
        wait = f"about {duration(seconds)} with {workers} at a time"
    else:
        wait = f"at least {duration(seconds)} however large the cluster"
    text = (
        f"Estimate: {duration(work)} of one core, so {wait}.\nThat is from timing each method's "
        f"training for {TIMED_SECONDS} s, and {TIMED_MOMENTS} steps of its evaluation, on this "
        f"machine as busy as it is now, plus {START_SECONDS} s to start each run."
    )
    numbers = {"runs": len(runs), "core_seconds": work, "seconds": seconds, "workers": workers}
    return numbers | {"cells": list(cells), "text": text if runs else "Every run has finished."}


def _reached(lengths: dict[int, Run], steps: int) -> int:
    usable = (run for length, run in lengths.items() if length <= steps)
    return max((record["step"] for run in usable for record in run.metrics), default=0)
