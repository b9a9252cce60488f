"""A sweep's progress: live bars on a terminal, and occasional plain lines elsewhere.

It is read from the runs' folders, so it is the same wherever they are being trained.
"""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from coterie._internal.console import console, duration
from coterie.experiments.sweep.job import Failure, Job
from coterie.runs.records import Record, headline_scores

PRINT_EVERY_SECONDS = 30
READ_EVERY_SECONDS = 1
MAX_ROWS = 16


class SweepProgress:
    def __init__(self, jobs: Sequence[Job], out: Path, shown: bool) -> None:
        self.out, self.shown, self.job_count = out, shown, len(jobs)
        self.pending = {job: _last_record(job) for job in jobs}
        self.running: list[Job] = []
        self.total_steps = self._steps_left()
        self.started_at = self.read_at = self.printed_at = time.monotonic()
        self.live = Live(console=console, transient=True, auto_refresh=False)
        self.is_live = shown and (console.is_terminal or console.is_jupyter)

    def live_display(self) -> AbstractContextManager[object]:
        return self.live if self.is_live else nullcontext()

    def name(self, job: Job) -> str:
        return str(job.run.path.relative_to(self.out))

    def end(self, job: Job, failure: Failure | None) -> None:
        del self.pending[job]
        if self.shown:
            prefix = f"[{self._ended_count()}] {self.name(job)}"
            if failure:
                console.print(f"{prefix}  failed: {failure.cause}", style="red")
            else:
                console.print(f"{prefix}  {_describe(_last_record(job))}")
            self.printed_at = time.monotonic()

    def update(self) -> None:
        now = time.monotonic()
        if not self.shown or now - self.read_at < READ_EVERY_SECONDS:
            return
        self.read_at = now
        self.running = [job for job in self.pending if job.run.status["state"] == "running"]
        self.pending.update({job: _last_record(job) for job in self.running})
        if self.is_live:
            self.live.update(self._bars(), refresh=True)
        elif now - self.printed_at > PRINT_EVERY_SECONDS:
            console.print(self._overall())
            self.printed_at = now

    def _ended_count(self) -> str:
        return f"{self.job_count - len(self.pending)}/{self.job_count}"

    def _steps_left(self) -> int:
        return sum(max(job.steps - last.get("step", 0), 0) for job, last in self.pending.items())

    def _overall(self) -> str:
        left, elapsed = self._steps_left(), time.monotonic() - self.started_at
        line = f"{self._ended_count()} runs, {len(self.running)} training"
        if 0 < left < self.total_steps:
            line += f", about {duration(elapsed * left / (self.total_steps - left))} left"
        return line

    def _bars(self) -> Table:
        table = Table.grid(padding=(0, 2))

        def row(name: str, done: int, total: int, note: str, style: str = "") -> None:
            bar = ProgressBar(total, done, width=14)
            table.add_row(Text(name, no_wrap=True), bar, Text(note, no_wrap=True), style=style)

        for job in self.running[:MAX_ROWS]:
            record = self.pending[job]
            row(self.name(job), record.get("step", 0), job.steps, _describe(record))
        row("all", self.total_steps - self._steps_left(), self.total_steps, self._overall(), "bold")
        return table


def _last_record(job: Job) -> Record:
    return job.run.last_record


def _describe(record: Record) -> str:
    return f"{headline_scores(record)}  {duration(record['seconds'])}" if record else "starting"
