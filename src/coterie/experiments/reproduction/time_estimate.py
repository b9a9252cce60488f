"""Estimating how long a sweep will take, by briefly timing each method on this machine.

What is compiled here goes into the cache, from which the real runs take it.
"""

import contextlib
import itertools
import math
import time
from pathlib import Path
from typing import Any

from coterie._internal import machine
from coterie._internal.console import console, duration
from coterie._internal.jax_settings import own_settings
from coterie.config.resolve import resolve
from coterie.evaluation.players import policy_player
from coterie.experiments.sweep.folders import existing_runs, resume_identity
from coterie.experiments.sweep.plan import SweepPlan
from coterie.runs.checkpoint import saved_rounds
from coterie.runs.folder import CHECKPOINT, Run
from coterie.training.trainer import Trainer

TIMED_SECONDS = 0.3
TIMED_EVAL_STEPS = 20
START_SECONDS = 3  # for a run to trace its loop, and load the compiled code


class TimedTrainer(Trainer):
    """Trains and evaluates briefly to measure its speed, and writes nothing."""

    def seconds_per_step(self) -> float:
        """The cost of a training step after the warm-up, with its share of the evaluations."""
        return self._time_step() + self._time_evaluation() / self.config.run.eval_every

    def _time_step(self) -> float:
        with contextlib.closing(self._collector()) as self.collector:
            self._restore(None)
            self.run_chunk(self.loop.warm_up_rounds + 2, 1)
            started_at, first_step, chunk = time.perf_counter(), self.steps, 1
            while (elapsed := time.perf_counter() - started_at) < TIMED_SECONDS:
                chunk = self.run_chunk(self.rounds + chunk, chunk)
        return elapsed / (self.steps - first_step)

    def _time_evaluation(self) -> float:
        """The seconds for one evaluation, if no episode ends early."""
        longest, policy = self.config.run.max_episode_steps, self.state.learner.joint_policy
        length = min(self.environment.horizon or longest, longest)
        with self._evaluator(self._eval_episodes()) as evaluator:
            eval_steps = evaluator.play(policy_player(policy, self.loop.spec), seed=0)
            timestamps = [
                time.perf_counter() for _ in itertools.islice(eval_steps, TIMED_EVAL_STEPS)
            ]
        # Timed from the end of the first step, which compiles.
        per_step = (timestamps[-1] - timestamps[0]) / max(len(timestamps) - 1, 1)
        return per_step * length * math.ceil(evaluator.episodes / evaluator.copies)


@own_settings()
def estimate_time(
    plan: SweepPlan, out: Path, workers: int | None, ray: str | None, shown: bool
) -> dict[str, Any]:
    """The time that the plan's unfinished runs need, as `reproduce --estimate --json` prints it."""
    if shown:
        console.print("Timing each method, to estimate what is left:", style="bold")
    existing, by_point = existing_runs(out), []
    for point in plan.points:
        trainer = TimedTrainer(*resolve(point.source, point.file, point.flags), point.source)
        key, steps = resume_identity(trainer.settings(), {}), trainer.config.top.steps
        done = [_steps_done(existing[key, seed], steps) for seed in plan.seeds]
        left = [steps - reached for reached in done if reached < steps]
        seconds_per_step = trainer.seconds_per_step() if left else 0.0
        seconds = [START_SECONDS + seconds_per_step * count for count in left]
        entry = {"task": point.task, "method": point.method, "steps": steps, "seconds": seconds}
        by_point.append(entry)
        if shown and left:
            console.print(f"  {point}: {len(left)} × {steps:,} steps, {duration(sum(seconds))}")
    if ray is None:
        workers = min(workers or machine.usable_cores(), machine.usable_cores())
    return _total(by_point, workers)


def _total(points: list[dict[str, Any]], workers: int | None) -> dict[str, Any]:
    """`workers` is None on a cluster of unknown size, where the longest run is a lower bound."""
    runs = [seconds for point in points for seconds in point["seconds"]]
    work, longest = sum(runs), max(runs, default=0.0)
    seconds = max(work / workers, longest) if workers else longest
    if workers:
        wait = f"about {duration(seconds)} with {workers} at a time"
    else:
        wait = f"at least {duration(seconds)} however large the cluster"
    text = (
        f"Estimate: {duration(work)} of one core, so {wait}.\nThat is from timing each method's "
        f"training for {TIMED_SECONDS} s, and {TIMED_EVAL_STEPS} steps of its evaluation, on this "
        f"machine as busy as it is now, plus {START_SECONDS} s to start each run."
    )
    numbers = {"runs": len(runs), "core_seconds": work, "seconds": seconds, "workers": workers}
    return numbers | {"cells": points, "text": text if runs else "Every run has finished."}


def _steps_done(by_length: dict[int, Run], steps: int) -> int:
    """A run without its checkpoint counts only if it has finished, as it cannot go on."""
    if steps in by_length and by_length[steps].status["state"] == "finished":
        return steps
    usable = [run for length, run in by_length.items() if length <= steps]
    saved = (
        (saved_rounds(run.path / CHECKPOINT) or 0) * run.config["run"]["envs"] for run in usable
    )
    return max(saved, default=0)
