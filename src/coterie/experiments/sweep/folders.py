"""Giving each run of a sweep its folder: the one where it was begun before, or a new one."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from coterie._internal.console import notice
from coterie.errors import InputError
from coterie.experiments.analysis.discovery import find_runs, identity
from coterie.experiments.sweep.plan import ResolvedPoint
from coterie.runs.checkpoint import state_files
from coterie.runs.folder import CHECKPOINT, Run
from coterie.runs.identity import Code, is_released, started, without_script


def assign_runs(points: Sequence[ResolvedPoint], seeds: list[int], out: Path) -> list[list[Run]]:
    """Each point's runs, by seed. Existing runs are matched by settings and code, not by name."""
    _update_released(points, out)
    existing = existing_runs(out)
    assigned: dict[ResolvedPoint, dict[int, Run]] = {point: {} for point in points}
    # Runs of the right length are taken first, so that none that is wanted as it is gets extended.
    for extending in (False, True):
        for point, runs in assigned.items():
            steps, key = point.settings["steps"], resume_identity(point.settings, point.code)
            for seed in set(seeds) - runs.keys():
                by_length = existing[key, seed]
                usable = [
                    length
                    for length, run in by_length.items()
                    if length == steps or (extending and length < steps and _can_extend(run))
                ]
                if usable:
                    runs[seed] = by_length.pop(max(usable))

    for point, runs in assigned.items():
        for run in runs.values():
            _bring_up_to_date(run, point)
        if missing := [seed for seed in seeds if seed not in runs]:
            folder = _method_folder(point, missing, out, set(runs.values()))
            runs.update({seed: _create_run(folder, point, seed) for seed in missing})
    return [[runs[seed] for seed in seeds] for runs in assigned.values()]


def resume_identity(settings: Mapping[str, Any], code: Mapping[str, str]) -> str:
    """Equal for runs that differ by seed and length alone."""
    return identity(settings, code, "seed", "steps")


def existing_runs(out: Path) -> dict[tuple[str, int], dict[int, Run]]:
    """The runs under `out`, by `resume_identity` and seed, and then by their number of steps."""
    index: dict[tuple[str, int], dict[int, Run]] = defaultdict(dict)
    for run in find_runs([out]):
        with contextlib.suppress(InputError, KeyError):  # one that is unreadable is left alone
            settings, status = run.config, run.status
            if status["state"] != "finished" and not _can_extend(run):
                continue  # it can never finish, so another takes its place
            by_length = index[resume_identity(settings, run.code), settings["seed"]]
            if settings["steps"] not in by_length or status["state"] == "finished":
                by_length[settings["steps"]] = run
    return index


def _can_extend(run: Run) -> bool:
    """False if its checkpoint was deleted, as training it again would wipe its results."""
    return bool(state_files(run.path / CHECKPOINT)) or not run.metrics


def _method_folder(point: ResolvedPoint, seeds: list[int], out: Path, own: set[Run]) -> Path:
    """The folder for new seeds: METHOD or, if that holds another method, METHOD-2 and so on."""

    def is_usable(folder: Path) -> bool:
        vacant = not any(_seed_folder(folder, seed).exists() for seed in seeds)
        return vacant and all(run in own or is_same_method(run) for run in find_runs([folder]))

    def is_same_method(run: Run) -> bool:
        wanted = identity(point.settings, point.code, "seed")
        with contextlib.suppress(InputError):
            return identity(run.config, run.code, "seed") == wanted
        return False

    first = out / point.folder
    numbered = (first.with_name(f"{first.name}-{count}") for count in itertools.count(2))
    folder = next(filter(is_usable, itertools.chain([first], numbered)))
    if folder != first and not folder.exists():
        notice(
            f"{point.folder} holds runs whose settings or code differ. They are kept, and the "
            f"new ones go in {folder.relative_to(out)}."
        )
    return folder


def _seed_folder(method_folder: Path, seed: int) -> Path:
    return method_folder / f"seed-{seed}"


def _create_run(method_folder: Path, point: ResolvedPoint, seed: int) -> Run:
    path = _seed_folder(method_folder, seed)
    run = Run.claim(path, path.name)
    run.create(point.settings | {"seed": seed}, point.code, "waiting", label=point.label)
    return run


def _bring_up_to_date(run: Run, point: ResolvedPoint) -> None:
    """Give a run the point's label, and its paths, as the same files may now lie elsewhere."""
    with contextlib.suppress(InputError, OSError):
        if run.status.get("label") != point.label or not _same(run.config, point.settings):
            with run.locked():
                run.write_config(point.settings | {k: run.config[k] for k in ("seed", "steps")})
                _amend_status(run, label=point.label)


def _update_released(points: Sequence[ResolvedPoint], out: Path) -> None:
    """The first release's runs take today's digests, if all that they recorded is unchanged."""
    for run in find_runs([out]):
        with contextlib.suppress(InputError, OSError):
            if not (is_released(status := run.status) and "code" in status):
                continue
            config, recorded = run.config, without_script(status["code"])
            for point in points:
                released = without_script(cast(Code, point.code).released)
                if point.code and released == recorded and _same(config, point.settings):
                    with run.locked():
                        _amend_status(run, **started(config["environment"], point.code))


def _same(settings: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether they differ by seed and length alone, and name files in the same places."""
    return resume_identity(settings, {}) == resume_identity(other, {})


def _amend_status(run: Run, **details: Any) -> None:
    status = run.status
    run.set_status(status["state"], error=status.get("error"), **details)
