"""One run of a sweep, and how a worker trains it, on this machine or on a cluster."""

import contextlib
import gc
import pickle
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from coterie.errors import InputError, RunError
from coterie.runs.folder import Run
from coterie.training.api import fingerprints, resume
from coterie.training.recipes import flatten
from coterie.training.resolve import resolve

LOG = "log.txt"
LOOK_SECONDS = 0.5  # how often a sweep looks at its jobs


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

    def carry_out(self) -> Failure | None:
        try:
            with _logging_to(self.run.path / LOG):
                factory = pickle.loads(self.factory) if self.factory else None
                _require_same_code(self.run, factory)
                resume(self.run, steps=self.steps, env=factory, progress=False)
        except (Exception, SystemExit) as error:
            return Failure.of(error)
        finally:
            gc.collect()  # frees the replay, before the worker's next run makes another
        return None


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
    for part, now in fingerprints(config, factory or config.headline.environment).items():
        if recorded.get(part, now) != now:
            raise RunError(
                f"The code of the {part} is not what it was when the sweep began. "
                "Run the sweep again, and it will train the new code in new folders."
            )
