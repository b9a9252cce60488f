"""Giving each run of a sweep its folder: the one where it was begun before, or a new one."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from coterie._internal.console import notice
from coterie.errors import InputError
from coterie.experiments.analysis.discovery import find_runs, identity
from coterie.experiments.sweep.validation import Condition
from coterie.runs.checkpoint import state_files
from coterie.runs.folder import CHECKPOINT, Run


def place(conditions: Sequence[Condition], seeds: Sequence[int], out: Path) -> list[list[Run]]:
    """Each condition's runs, by seed. Runs are known by what they hold, and not by their names."""
    earlier = earlier_runs(out)
    placed: list[dict[int, Run]] = [{} for _ in conditions]
    # Runs of the right length are taken first, so that none that is wanted as it is gets extended.
    for extending in (False, True):
        for condition, runs in zip(conditions, placed, strict=True):
            steps, key = condition.settings["steps"], experiment(condition.settings, condition.code)
            for seed in set(seeds) - runs.keys():
                lengths = earlier[key, seed]
                usable = [
                    n
                    for n, run in lengths.items()
                    if n == steps or (extending and n < steps and _can_go_on(run))
                ]
                if usable:
                    runs[seed] = lengths.pop(max(usable))

    for condition, runs in zip(conditions, placed, strict=True):
        for run in runs.values():
            _relabel(run, condition.label)
        if missing := [seed for seed in seeds if seed not in runs]:
            home = _home(condition, missing, out, set(runs.values()))
            runs.update({seed: _begin(_folder(home, seed), condition, seed) for seed in missing})
    return [[runs[seed] for seed in seeds] for runs in placed]


def experiment(settings: dict, code: dict[str, str]) -> str:
    """Equal for runs that differ by seed and length alone."""
    return identity(settings, code, "seed", "steps")


def earlier_runs(out: Path) -> dict[tuple[str, int], dict[int, Run]]:
    """The runs under `out`, by experiment and seed, and then by their number of steps."""
    index: dict[tuple[str, int], dict[int, Run]] = defaultdict(dict)
    for run in find_runs([out]):
        with contextlib.suppress(InputError, KeyError):  # one that is unreadable is left alone
            settings, status = run.config, run.status
            lengths = index[experiment(settings, status.get("code", {})), settings["seed"]]
            if settings["steps"] not in lengths or status["state"] == "finished":
                lengths[settings["steps"]] = run
    return index


def _can_go_on(run: Run) -> bool:
    """Not if its checkpoint was deleted: to train it again would wipe its results."""
    return bool(state_files(run.path / CHECKPOINT)) or not run.metrics


def _home(condition: Condition, missing: list[int], out: Path, own: set[Run]) -> Path:
    """The condition's own folder or, if that holds another experiment, the next with a number."""
    first = out / condition.folder

    def suits(home: Path) -> bool:
        vacant = not any(_folder(home, seed).exists() for seed in missing)
        return vacant and all(run in own or same(run) for run in find_runs([home]))

    def same(run: Run) -> bool:
        wanted = identity(condition.settings, condition.code, "seed")
        with contextlib.suppress(InputError):
            return identity(run.config, run.status.get("code", {}), "seed") == wanted
        return False

    home = next(filter(suits, _numbered(first)))
    if home != first and not home.exists():
        notice(
            f"{condition.folder} holds runs whose settings or code differ. They are kept, and the "
            f"new ones go in {home.relative_to(out)}."
        )
    return home


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_name(f"{path.name}-{count}") for count in itertools.count(2))


def _folder(home: Path, seed: int) -> Path:
    return home / f"seed-{seed}"


def _begin(path: Path, condition: Condition, seed: int) -> Run:
    run = Run.claim(path, path.name)
    run.write_config(condition.settings | {"seed": seed})
    run.set_status("waiting", code=condition.code, label=condition.label)
    return run


def _relabel(run: Run, label: str | None) -> None:
    if (status := run.status).get("label") != label:
        with contextlib.suppress(InputError), run.locked():
            run.set_status(status["state"], error=status.get("error"), label=label)
