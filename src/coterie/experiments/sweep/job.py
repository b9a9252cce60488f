"""One run of a sweep, and how a worker trains it, on this machine or on a cluster."""

import contextlib
import gc
import math
import os
import pickle
import traceback
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

from coterie._internal.compilation import accelerator_memory
from coterie._internal.entry_points import working
from coterie.errors import InputError, RunError
from coterie.experiments.analysis.pooling import group_by
from coterie.experiments.sweep.plan import ResolvedPoint
from coterie.runs.folder import Run
from coterie.runs.identity import Code
from coterie.training.api import resuming
from coterie.training.multi_seed import train_together
from coterie.training.trainer import Trainer

LOG = "log.txt"
POLL_SECONDS = 0.5
GPU_REPLAY_FRACTION = 0.25  # of a GPU's memory, for the replays of seeds that train together


class Failure(NamedTuple):
    cause: str
    traceback: str = ""  # empty for Coterie's own errors, whose message is enough

    @classmethod
    def from_exception(cls, error: BaseException) -> Failure:
        if isinstance(error, InputError | RunError):
            return cls(str(error))
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


@dataclass(frozen=True)
class Job:
    """One seed of a point. Its folder exists, so starting, retrying and extending all resume it."""

    run: Run  # by its absolute path
    point: ResolvedPoint

    @property
    def steps(self) -> int:
        return self.point.settings["steps"]

    def is_finished(self) -> bool:
        return self.run.status["state"] == "finished" and self.run.config["steps"] == self.steps

    def train(self) -> Failure | None:
        try:
            with _logging_to(self.run.path / LOG), working():
                if not self.is_finished():
                    with self.resuming() as trainer:
                        trainer.train(self.run, None, False)
        except (Exception, SystemExit) as error:
            return Failure.from_exception(error)
        finally:
            gc.collect()  # frees the replay, before the worker's next run makes another
        return None

    def resuming(self) -> contextlib.AbstractContextManager[Trainer]:
        """Refuses code that has been edited since the sweep began."""
        factory = pickle.loads(self.point.factory) if self.point.factory else None
        return resuming(self.run, self.steps, factory, cast(Code, self.point.code))


FinishedJobs = Generator[list[tuple[Job, Failure | None]]]
"""Yields at least every POLL_SECONDS: the jobs that have ended since, each with any failure."""


def seed_groups(jobs: Sequence[Job], mapped: int | None) -> list[list[Job]]:
    """Group a point's seeds to train together: up to `mapped`, or by default what fits a GPU."""
    groups = []
    for seeds in group_by(jobs, lambda job: job.point if job.point.mappable else job):
        replay_bytes = seeds[0].point.replay_bytes
        limit = mapped or max(int(GPU_REPLAY_FRACTION * accelerator_memory() / replay_bytes), 1)
        size = math.ceil(len(seeds) / math.ceil(len(seeds) / limit))  # evenly, to compile less
        groups += [seeds[first : first + size] for first in range(0, len(seeds), size)]
    position = {job: index for index, job in enumerate(jobs)}
    return sorted(groups, key=lambda group: position[group[0]])


def train_seed_group(jobs: Sequence[Job]) -> list[Failure | None]:
    """Train seeds in one program. If that fails each goes on alone, so that one spoils no other."""
    if len(jobs) > 1:
        with contextlib.suppress(OSError), _logging_to(jobs[0].run.path / LOG):
            try:
                _train_together(jobs)
            except Exception as error:
                print(f"Each mapped seed goes on alone, since one of them failed: {error}")
    return [job.train() for job in jobs]  # which leaves a finished run as it is


@working()
def _train_together(jobs: Sequence[Job]) -> None:
    with contextlib.ExitStack() as stack:
        trainers = (job.resuming() for job in jobs)
        train_together([*map(stack.enter_context, trainers)], [job.run for job in jobs])


@contextlib.contextmanager
def _redirecting(descriptor: int, target: int) -> Iterator[None]:
    before = os.dup(descriptor)
    os.dup2(target, descriptor)
    try:
        yield
    finally:
        os.dup2(before, descriptor)
        os.close(before)


@contextlib.contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Keep each run's prints with the run, as several at once would garble the terminal."""
    try:
        with (
            path.open("a", buffering=1, encoding="utf-8") as log,
            contextlib.redirect_stdout(log),
            contextlib.redirect_stderr(log),
            _redirecting(1, log.fileno()),  # for C, and for the environment's workers
            _redirecting(2, log.fileno()),
        ):
            try:
                yield
            except Exception as error:
                print(Failure.from_exception(error).traceback or error)
                raise
    finally:
        if path.exists() and not path.stat().st_size:
            path.unlink()
