"""From a sweep's description to its points: every combination that it asks for, seeds aside."""

import itertools
import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from coterie.config.files import read_config, resolve_relative
from coterie.config.keys import FlatSettings, flatten
from coterie.envs import registry
from coterie.errors import InputError, unknown
from coterie.experiments.text import format_setting
from coterie.runs.folder import Location

KEYS = ("environments", "algos", "seeds", "grid", "cases")
DEFAULT_SEEDS = 3  # the fewest that a report gives intervals for
MAX_SEEDS = 10_000
MAX_POINTS = 10_000  # each is checked before any is trained
MAX_RUNS = 100_000

Seeds = int | str | Sequence[int]
"""A count from 0, a range such as "10-19", or the seeds themselves."""


@dataclass(frozen=True)
class SweepPoint:
    """One combination of environment, algorithm and settings, to be trained with each seed."""

    source: registry.Source
    file: FlatSettings  # from the config file
    flags: FlatSettings  # from the grid, the case and the command, which outrank the file
    varied: FlatSettings  # what sets it apart from other points of its environment and algorithm
    name: str | None  # of its case
    names_environment: bool  # whether its case does, instead of running on every environment

    @property
    def algo(self) -> str | None:
        return self.flags.get("algo", self.file.get("algo"))

    @property
    def method(self) -> str:
        return self.name or self.algo or "the default algorithm"

    @property
    def variations(self) -> list[str]:
        return [f"{key}={format_setting(value)}" for key, value in self.varied.items()]

    @property
    def task(self) -> str:
        return ", ".join([registry.name_of(self.source), *self.variations])

    def __str__(self) -> str:
        return f"{self.method} on {self.task}"


@dataclass(frozen=True, eq=False)
class ResolvedPoint:
    """A point with its defaults filled in, and what one run of it needs."""

    settings: dict[str, Any]  # the contents of config.toml
    code: dict[str, str]  # fingerprints of the user's own code
    factory: bytes | None  # pickled, if the environment was given as a Python object
    label: str | None
    folder: PurePath
    memory_bytes: int
    disk_bytes: int
    replay_bytes: int
    mappable: bool  # whether its seeds can train in one program, under jax.vmap


@dataclass(frozen=True)
class SweepPlan:
    points: list[SweepPoint]
    seeds: list[int]


def plan_sweep(config: Location | None, given: Mapping[str, Any], flags: FlatSettings) -> SweepPlan:
    """`given` replaces entries of the config's [sweep] table, and `flags` outrank all settings."""
    file = read_config(config) if config else {}
    table = _parse_table(file.pop("sweep", {}))
    if config:
        table = _relative_to(Path(config).parent, table)
    flags = dict(flags)
    given = {key: value for key, value in given.items() if value is not None}
    for single, plural in (("environment", "environments"), ("algo", "algos"), ("seed", "seeds")):
        if single in flags:
            given.setdefault(plural, [flags.pop(single)])
        if single in file and single != "algo":  # the file's algo is only a default
            table.setdefault(plural, [file[single]])
    table |= _parse_table(given)

    # Naming environments or algorithms also picks out the cases that use them.
    cases = [
        case
        for case in table.get("cases", [])
        if _is_selected(case.get("environment"), given.get("environments"))
        and _is_selected(case.get("algo"), given.get("algos"))
    ]
    algo_cases = [{"algo": algo} for algo in table.get("algos", [])]
    cases = [*algo_cases, *cases] or [{}]
    seeds = _parse_seeds(table.get("seeds", DEFAULT_SEEDS))
    spans = (_span(case, table, flags) for case in cases)
    count = sum(len(sources) * math.prod(map(len, axes.values())) for sources, axes in spans)
    _require_within_limits(count, len(seeds))
    points = [point for case in cases for point in _case_points(case, table, file, flags)]
    return SweepPlan(points, seeds)


def _require_within_limits(points: int, seeds: int) -> None:
    if points > MAX_POINTS:
        count = f"{points:,}" if points < 10**15 else "over 10^15"
        raise InputError(
            f"The grid, environments and methods make {count} combinations, and a sweep takes up "
            f"to {MAX_POINTS:,}. Vary fewer settings at once, or list a sample in sweep.cases."
        )
    if points * seeds > MAX_RUNS:
        raise InputError(
            f"{points:,} combinations with {seeds:,} seeds make {points * seeds:,} runs, and a "
            f"sweep takes up to {MAX_RUNS:,}. Use fewer seeds, or split it."
        )


def _span(
    case: FlatSettings, table: Mapping[str, Any], flags: FlatSettings
) -> tuple[Sequence[registry.Source], FlatSettings]:
    """The environments that a case runs on, and the axes of the grid that it leaves open."""
    environments = [case["environment"]] if "environment" in case else table.get("environments")
    if not environments:
        raise InputError(
            "Name an environment, as in `coterie sweep reference --out runs/first`, or list "
            "`environments` in the config's [sweep] table. See `coterie list`."
        )
    fixed = case | flags
    return environments, {k: v for k, v in table.get("grid", {}).items() if k not in fixed}


def _case_points(
    case: FlatSettings, table: Mapping[str, Any], file: FlatSettings, flags: FlatSettings
) -> list[SweepPoint]:
    own = {key: value for key, value in case.items() if key not in ("name", "environment")}
    environments, axes = _span(case, table, flags)
    names_environment = "environment" in case
    grid = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    name = case.get("name")
    varied = {} if name else {k: v for k, v in own.items() if k != "algo" and k not in flags}
    return [
        SweepPoint(source, file, values | own | flags, varied | values, name, names_environment)
        for source in environments
        for values in grid
    ]


def _is_selected(name: object, chosen: Sequence[object] | None) -> bool:
    return name is None or chosen is None or name in chosen


def _parse_table(table: object) -> dict[str, Any]:
    """Validate a [sweep] table, and flatten its grid and its cases to dotted keys."""
    if not isinstance(table, Mapping):
        raise InputError("sweep must be a table: write [sweep], and its keys below that.")
    for key, value in table.items():
        if key not in KEYS:
            raise unknown("setting", f"sweep.{key}", (f"sweep.{known}" for known in KEYS))
        if key in ("environments", "algos", "cases"):
            _require_list(f"sweep.{key}", value)
    parsed = dict(table)
    if "grid" in table:
        parsed["grid"] = _parse_grid(table["grid"])
    if "cases" in table:
        parsed["cases"] = [_parse_case(case) for case in table["cases"]]
    return parsed


def _parse_grid(grid: object) -> FlatSettings:
    if not isinstance(grid, Mapping):
        raise InputError('sweep.grid must be a table, such as {"learner.gamma" = [0.8, 0.9]}.')
    for key, values in (axes := flatten(grid)).items():
        if key in ("environment", "algo", "seed"):
            raise InputError(f"sweep.grid cannot vary {key}. List those in sweep.{key}s.")
        _require_list(f"sweep.grid.{key}", values)
    return axes


def _parse_case(case: object) -> FlatSettings:
    if not isinstance(case, Mapping):
        raise InputError(f"The case {case!r} must be a table of settings, under [[sweep.cases]].")
    if "seed" in case:
        raise InputError("A case cannot set seed: every case runs with each of sweep.seeds.")
    if isinstance(case.get("env"), str):
        raise InputError("In a case, write environment = ...; env holds its options.")
    if not isinstance(case.get("name", ""), str):
        raise InputError(f"A case's name must be text, not {case['name']!r}. Put it in quotes.")
    return flatten(case)


def _require_list(key: str, values: object) -> None:
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"{key} = {values!r}: give a list of one or more values.")


def _relative_to(folder: Path, table: dict[str, Any]) -> dict[str, Any]:
    """Files that the table names are looked for beside it first, as in the rest of a config."""

    def locate(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [locate(key, item) for item in value]
        if isinstance(value, dict) and key in ("sweep", "grid", "cases"):
            return {inner: locate(inner, item) for inner, item in value.items()}
        return resolve_relative(folder, key.removesuffix("s"), value)

    return locate("sweep", table)


def _parse_seeds(given: Seeds) -> list[int]:
    seeds = given
    if span := re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", str(given).strip()):
        seeds = range(int(span[1]), int(span[2]) + 1) if span[2] else range(int(span[1]))
    if not (
        isinstance(seeds, list | tuple | range)
        and 0 < len(seeds[: MAX_SEEDS + 1]) <= MAX_SEEDS
        and all(type(seed) is int and 0 <= seed < 2**63 for seed in seeds)
    ):
        raise InputError(
            f"seeds = {reprlib.repr(given)}: give a count from 1 to {MAX_SEEDS:,}, such as 5 "
            "for the seeds 0 to 4, or a range such as 10-19."
        )
    return list(dict.fromkeys(seeds))
