"""One run of a sweep, and how a worker trains it, on this machine or on a cluster."""

import contextlib
import gc
import math
import pickle
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from coterie._internal.compilation import accelerator_memory
from coterie.config.keys import flatten
from coterie.config.resolve import resolve
from coterie.errors import InputError, RunError
from coterie.runs.folder import Run
from coterie.training.api import fingerprints, resume, resuming
from coterie.training.multi_seed import train_together

LOG = "log.txt"
LOOK_SECONDS = 0.5  # how often a sweep looks at its jobs
MAPPED_SHARE = 0.25  # of a GPU's memory, for the replays of mapped seeds


class Failure(NamedTuple):
    cause: str
    traceback: str = ""  # of an error that is not one of Coterie's own explanations

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, InputError | RunError):
            return cls(str(error))
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


@dataclass(frozen=True)
class Job:
    """A run whose folder is ready. To start, retry or extend it is to resume it."""

    run: Run  # by its absolute path
    steps: int
    factory: bytes | None
    memory: int
    disk: int
    replay: int = 1
    family: int | None = None  # the same for jobs on a JAX world that differ by seed alone

    def carry_out(self) -> Failure | None:
        try:
            with _logging_to(self.run.path / LOG):
                resume(self.run, steps=self.steps, env=self.source(), progress=False)
        except (Exception, SystemExit) as error:
            return Failure.of(error)
        finally:
            gc.collect()  # frees the replay, before the worker's next run makes another
        return None

    def source(self) -> Any:
        """The environment's factory, if it was given as one."""
        factory = pickle.loads(self.factory) if self.factory else None
        _require_same_code(self.run, factory)
        return factory


def loads(jobs: Sequence[Job], mapped: int | None) -> list[list[Job]]:
    """The jobs, with up to `mapped` seeds of a family in each load: by default, what fits a GPU."""
    families: dict[object, list[Job]] = {}
    for job in jobs:
        families.setdefault(job if job.family is None else job.family, []).append(job)
    found = []
    for family in families.values():
        most = mapped or max(int(MAPPED_SHARE * accelerator_memory() / family[0].replay), 1)
        size = math.ceil(len(family) / math.ceil(len(family) / most))  # evenly, to compile less
        found += [family[first : first + size] for first in range(0, len(family), size)]
    place = {job: number for number, job in enumerate(jobs)}
    return sorted(found, key=lambda load: place[load[0]])


def carry_out(load: Sequence[Job]) -> list[Failure | None]:
    """Train seeds in one program. If that fails each goes on alone, so that one spoils no other."""
    if len(load) > 1:
        with contextlib.suppress(OSError), _logging_to(load[0].run.path / LOG):
            try:
                _carry_out_together(load)
            except Exception as error:
                print(f"Each mapped seed goes on alone, since one of them failed: {error}")
    return [job.carry_out() for job in load]  # which leaves a finished run as it is


def _carry_out_together(load: Sequence[Job]) -> None:
    with contextlib.ExitStack() as stack:
        opened = (resuming(job.run, job.steps, job.source()) for job in load)
        train_together([*map(stack.enter_context, opened)], [job.run for job in load])


Ended = list[tuple[Job, Failure | None]]
"""What became of the jobs that have ended since the last look."""


@contextlib.contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Keep each run's prints with the run, as several at once would garble the terminal."""
    try:
        with (
            path.open("a", buffering=1, encoding="utf-8") as log,
            contextlib.redirect_stdout(log),
            contextlib.redirect_stderr(log),
        ):
            try:
                yield
            except Exception as error:
                print(Failure.of(error).traceback or error)
                raise
    finally:
        if path.exists() and not path.stat().st_size:
            path.unlink()


def _require_same_code(run: Run, factory: Any) -> None:
    """A file can be edited while a run waits for its turn, or be another on another machine."""
    recorded = run.status.get("code", {})
    if recorded.keys() <= {"factory"}:  # which came with the job
        return
    config, _ = resolve(factory, flatten(run.config), {})
    for part, now in fingerprints(config, factory or config.top.environment).items():
        if recorded.get(part, now) != now:
            raise RunError(
                f"The code of the {part} is not what it was when the sweep began. "
                "Run the sweep again, and it will train the new code in new folders."
            )
