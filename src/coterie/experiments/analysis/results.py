"""Reading each run's settings and metrics, and deciding whether it counts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from coterie.config.keys import FlatSettings, flatten
from coterie.errors import InputError
from coterie.experiments.analysis.discovery import find_runs, identity, is_run
from coterie.experiments.analysis.scores import final_score, is_finite
from coterie.runs.folder import Location, Run
from coterie.runs.records import Record

State = Literal["finished", "unfinished", "failed", "unreadable", "duplicate"]

WHY_UNFINISHED = {
    "running": "still training, or killed",
    "waiting": "waiting for its turn in a sweep",
    "interrupted": "interrupted",
    "stopped": "stopped early",
    "finished": "its metrics end before its last step",
}


@dataclass(frozen=True)
class RunResult:
    run: Run
    name: str
    settings: FlatSettings
    code: dict[str, str]  # fingerprints of the user's own code
    label: str | None  # the name of its case in a sweep
    records: list[Record]
    state: State
    reason: str | None = None  # why it is not finished

    @property
    def seed(self) -> int:
        return self.settings.get("seed", 0)

    @property
    def last_record(self) -> Record:
        return self.records[-1] if self.records else Record()

    @property
    def score(self) -> float:
        return final_score(self.records, "return_mean", over="last evaluation")


def read_results(locations: Sequence[Location]) -> list[RunResult]:
    folders = [Path(location).expanduser() for location in locations]
    if not folders:
        raise InputError("Name a run or a folder of runs, as in `coterie report runs`.")
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"There is no folder '{folder}'. Give a run, or a folder of runs.")
    if not (runs := list(find_runs(folders))):
        where = ", ".join(f"'{folder}'" for folder in folders)
        raise InputError(f"There are no runs in {where}. Make some with `coterie sweep`.")
    parents = [folder / ".." if is_run(folder) else folder for folder in folders]
    root = os.path.commonpath(list(map(os.path.abspath, parents)))
    return _mark_duplicates([_read(run, os.path.relpath(run, root)) for run in runs])


def _read(run: Run, name: str) -> RunResult:
    try:
        settings, status = flatten(run.config), run.status
        by_step = {record["step"]: record for record in run.metrics}
        records = [by_step[step] for step in sorted(by_step)]
        for key in ("environment", "algo"):
            settings[key] = str(settings[key])
        state, reason = _state(status, settings["steps"], records)
        return RunResult(run, name, settings, run.code, status.get("label"), records, state, reason)
    except (InputError, OSError, KeyError, TypeError, AttributeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        return RunResult(run, name, {}, {}, None, [], "unreadable", reason)


def _state(status: dict[str, Any], steps: int, records: list[Record]) -> tuple[State, str | None]:
    if status["state"] == "failed":
        return "failed", status.get("error")
    if not records or records[-1]["step"] < steps:
        return "unfinished", WHY_UNFINISHED.get(status["state"], status["state"])
    if not is_finite(records[-1]["return_mean"]):
        return "failed", "its last return is not a finite number"
    return "finished", None


def _mark_duplicates(results: list[RunResult]) -> list[RunResult]:
    """Training is deterministic, so a second run with the same seed is no new evidence."""
    marked, originals = list(results), dict[str, RunResult]()
    for index, result in sorted(enumerate(results), key=lambda pair: -len(pair[1].records)):
        if result.state == "finished":
            original = originals.setdefault(identity(result.settings, result.code), result)
            if original is not result:
                reason = f"same settings and seed as {original.name}"
                marked[index] = replace(result, state="duplicate", reason=reason)
    return marked
