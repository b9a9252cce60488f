"""How a sweep is going: live bars on a terminal, and occasional plain lines elsewhere.

All is read from the runs' folders, so it is the same wherever they are being trained.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from coterie._internal.console import console, duration, headline_scores
from coterie.experiments.sweep.job import Failure, Job

LINE_SECONDS = 30
READ_SECONDS = 1
MAX_ROWS = 16


class Board:
    def __init__(self, jobs: Sequence[Job], out: Path, shown: bool) -> None:
        self.out, self.shown, self.count = out, shown, len(jobs)
        self.latest = {job: _latest(job) for job in jobs}  # of those that have not ended
        self.active: list[Job] = []
        self.work = self._steps_left()
        self.began = self.read = self.printed = time.monotonic()
        self.live = Live(console=console, transient=True, auto_refresh=False)
        self.is_live = shown and (console.is_terminal or console.is_jupyter)

    def __enter__(self) -> Self:
        if self.is_live:
            self.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_live:
            self.live.stop()

    def name(self, job: Job) -> str:
        return str(job.run.path.relative_to(self.out))

    def end(self, job: Job, failure: Failure | None) -> None:
        del self.latest[job]
        if self.shown:
            place = f"[{self.count - len(self.latest)}/{self.count}] {self.name(job)}"
            if failure:
                console.print(f"{place}  failed: {failure.cause}", style="red")
            else:
                console.print(f"{place}  {_scores(_latest(job))}")
            self.printed = time.monotonic()

    def update(self) -> None:
        now = time.monotonic()
        if not self.shown or now - self.read < READ_SECONDS:
            return
        self.read = now
        self.active = [job for job in self.latest if job.run.status["state"] == "running"]
        self.latest.update({job: _latest(job) for job in self.active})
        if self.is_live:
            self.live.update(self._bars(), refresh=True)
        elif now - self.printed > LINE_SECONDS:
            console.print(self._overall())
            self.printed = now

    def _steps_left(self) -> int:
        return sum(max(job.steps - record.get("step", 0), 0) for job, record in self.latest.items())

    def _overall(self) -> str:
        left, spent = self._steps_left(), time.monotonic() - self.began
        line = f"{self.count - len(self.latest)}/{self.count} runs, {len(self.active)} training"
        if 0 < left < self.work:
            line += f", about {duration(spent * left / (self.work - left))} left"
        return line

    def _bars(self) -> Table:
        table = Table.grid(padding=(0, 2))

        def row(name: str, done: int, total: int, note: str, style: str = "") -> None:
            bar = ProgressBar(total, done, width=14)
            table.add_row(Text(name, no_wrap=True), bar, Text(note, no_wrap=True), style=style)

        for job in self.active[:MAX_ROWS]:
            record = self.latest[job]
            row(self.name(job), record.get("step", 0), job.steps, _scores(record))
        row("all", self.work - self._steps_left(), self.work, self._overall(), "bold")
        return table


def _latest(job: Job) -> dict[str, Any]:
    return (job.run.metrics or [{}])[-1]


def _scores(record: dict[str, Any]) -> str:
    return f"{headline_scores(record)}  {duration(record['seconds'])}" if record else "starting"
