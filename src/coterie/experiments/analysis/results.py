"""Reading each run's settings and metrics, and deciding whether it counts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from coterie._internal import plugins
from coterie.config.keys import FlatSettings, flatten
from coterie.envs.registry import DESCRIPTIONS
from coterie.errors import InputError
from coterie.experiments.analysis.discovery import find_runs, identity, is_run
from coterie.experiments.analysis.scores import final_score, is_finite
from coterie.runs.folder import Location, Run
from coterie.runs.records import Record, caveats, score_key

State = Literal["finished", "unfinished", "failed", "unreadable", "duplicate"]

WHY_UNFINISHED = {
    "running": "still training, or killed",
    "waiting": "waiting for its turn in a sweep",
    "interrupted": "interrupted",
    "stopped": "stopped before its first evaluation",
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
    stopped: bool = False  # its callback finished it early
    caveats: tuple[str, ...] = ()

    @property
    def seed(self) -> int:
        return self.settings.get("seed", 0)

    @property
    def last_record(self) -> Record:
        return self.records[-1] if self.records else Record()

    @property
    def score(self) -> float:
        return final_score(self.records, score_key(self.last_record), over="last evaluation")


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
    root = common_folder(parents)
    names = (os.path.relpath(run, root) if root else str(run) for run in runs)
    return _mark_duplicates(list(map(_read, runs, names, strict=True)))


def common_folder(paths: Sequence[Path]) -> Path | None:
    """None if they are on different drives."""
    try:
        return Path(os.path.commonpath(list(map(os.path.abspath, paths))))
    except ValueError:
        return None


def _read(run: Run, name: str) -> RunResult:
    try:
        config, status = run.config, run.status
        settings = flatten(config)
        for key, kind in (("environment", str), ("algo", str), ("steps", int), ("seed", int)):
            if type(settings[key]) is not kind:
                raise InputError(f"its config has {key} = {settings[key]!r:.60}")
        by_step = {record["step"]: record for record in run.metrics}
        records = [by_step[step] for step in sorted(by_step)]
        state, reason = _state(status, settings["steps"], records)
        last = records[-1] if records else Record()
        return RunResult(
            run,
            name,
            settings,
            code=_code(run, settings, name),
            label=str(status.get("label") or "") or None,
            records=records,
            state=state,
            reason=reason and str(reason),
            stopped=state == "finished" and last["step"] < settings["steps"],
            caveats=(*caveats(last, config), *_cancelling(last)),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        return RunResult(run, name, {}, {}, None, [], "unreadable", reason)


def _state(status: dict[str, Any], steps: int, records: list[Record]) -> tuple[State, str | None]:
    if (state := status["state"]) == "failed":
        return "failed", status.get("error")
    if not records or (records[-1]["step"] < steps and state != "stopped"):
        return "unfinished", WHY_UNFINISHED.get(state, state)
    if not is_finite(records[-1][score_key(records[-1])]):
        return "failed", "its last return is not a finite number"
    return "finished", None


def _code(run: Run, settings: FlatSettings, name: str) -> dict[str, str]:
    """A run that has lost the digests of the user's code is pooled with no other."""
    texts = [value for value in settings.values() if isinstance(value, str)]
    has_own = settings["environment"] not in DESCRIPTIONS or any(map(plugins.is_reference, texts))
    if has_own and "code" not in run.status:
        return {"unknown": name}
    return {kind: str(digest) for kind, digest in run.code.items()}


def _cancelling(record: Mapping[str, Any]) -> list[str]:
    """For a game with sides whose run did not measure them."""
    returns = record.get("agent_returns", {}).values()
    if "sides" not in record and abs(sum(returns)) < 1e-6 * sum(map(abs, returns)):
        return ["Its agents' returns cancel out, so their mean says nothing of how well they play."]
    return []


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
