"""How a run is going: a live bar on a terminal, and occasional plain lines elsewhere."""

import time
from collections.abc import Mapping
from typing import Any, Self

from rich import progress

from coterie._internal.console import console, duration
from coterie.runs.records import headline_scores

LINE_SECONDS = 10


class Progress:
    def __init__(self, title: str, steps: int, total: int, shown: bool) -> None:
        self.title, self.total, self.shown, self.scores = title, total, shown, ""
        self.first: tuple[float, int] | None = None  # from the end of compiling
        self.printed = time.monotonic()
        self.bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(bar_width=14),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            disable=not (shown and (console.is_terminal or console.is_jupyter)),
        )
        self.task = self.bar.add_task("compiling", total=total, completed=steps)

    def __enter__(self) -> Self:
        if self.shown:
            console.print(self.title, style="bold")
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def update(self, steps: int, record: Mapping[str, Any] | None = None) -> None:
        now = time.monotonic()
        self.first = self.first or (now, steps)
        self.scores = headline_scores(record) if record else self.scores
        parts = [f"{steps:,}/{self.total:,} steps"]
        if steps > self.first[1]:
            speed = (steps - self.first[1]) / (now - self.first[0])
            parts += [f"{speed:,.0f}/s", f"{duration(max(self.total - steps, 0) / speed)} left"]
        line = "  ".join([*parts, self.scores]).strip()
        self.bar.update(self.task, completed=steps, description=line)
        due = now - self.printed > LINE_SECONDS or (record and steps >= self.total)
        if self.shown and self.bar.disable and due:
            console.print(line)
            self.printed = now
