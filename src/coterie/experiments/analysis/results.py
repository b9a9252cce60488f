"""Reading what each run came to."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coterie.config.keys import FlatSettings, flatten
from coterie.errors import InputError
from coterie.experiments.analysis.discovery import find_runs, identity, is_run
from coterie.runs.folder import Location, Run

STATES = {
    "running": "still training, or killed",
    "waiting": "waiting for its turn in a sweep",
    "interrupted": "interrupted",
    "stopped": "stopped early",
    "finished": "its metrics end before its last step",
}


@dataclass(frozen=True)
class Result:
    run: Run
    name: str
    settings: FlatSettings
    code: dict[str, str]
    label: str | None
    records: list[dict[str, Any]]
    state: str  # finished, unfinished, failed, unreadable or duplicate
    reason: str | None = None

    @property
    def seed(self) -> int:
        return self.settings.get("seed", 0)

    @property
    def last(self) -> dict[str, Any]:
        return self.records[-1] if self.records else {}

    @property
    def score(self) -> float:
        """Of the latest policy, and not of the best, which would be a maximum over noise."""
        return self.last["return_mean"]


def read_results(locations: Sequence[Location]) -> list[Result]:
    folders = [Path(location).expanduser() for location in locations]
    if not folders:
        raise InputError("Name a run or a folder of runs, as in `coterie report runs`.")
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"There is no folder '{folder}'. Give a run, or a folder of runs.")
    if not (runs := list(find_runs(folders))):
        where = ", ".join(f"'{folder}'" for folder in folders)
        raise InputError(f"There are no runs in {where}. Make some with `coterie sweep`.")
    homes = [folder / ".." if is_run(folder) else folder for folder in folders]
    root = os.path.commonpath(list(map(os.path.abspath, homes)))
    names = [os.path.relpath(run, root) for run in runs]
    return _without_repeats([_read(*pair) for pair in zip(runs, names, strict=True)])


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _read(run: Run, name: str) -> Result:
    try:
        settings, status = flatten(run.config), run.status
        by_step = {record["step"]: record for record in run.metrics}
        records = [by_step[step] for step in sorted(by_step)]
        for key in ("environment", "algo"):
            settings[key] = str(settings[key])
        code = status.get("code", {})
        if "factory" in code:  # which says more than its file's digest, that only `train` keeps
            code.pop("environment", None)
        found = (run, name, settings, code, status.get("label"), records)
        return Result(*found, *_standing(status, settings["steps"], records))
    except (InputError, OSError, KeyError, TypeError, AttributeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        return Result(run, name, {}, {}, None, [], "unreadable", reason)


def _standing(
    status: dict[str, Any], steps: int, records: list[dict[str, Any]]
) -> tuple[str, str | None]:
    if status["state"] == "failed":
        return "failed", status.get("error")
    if not records or records[-1]["step"] < steps:
        return "unfinished", STATES.get(status["state"], status["state"])
    if not is_number(records[-1]["return_mean"]):
        return "failed", "its last return is not a finite number"
    return "finished", None


def _without_repeats(results: list[Result]) -> list[Result]:
    """Training is deterministic, so a second run with the same seed is no new evidence."""
    first: dict[str, Result] = {}
    for result in sorted(results, key=lambda r: (r.state != "finished", -len(r.records))):
        first.setdefault(identity(result.settings, result.code), result)

    def judged(result: Result) -> Result:
        original = first[identity(result.settings, result.code)]
        if original is result or result.state != "finished":
            return result
        return replace(
            result, state="duplicate", reason=f"same settings and seed as {original.name}"
        )

    return [judged(result) for result in results]
