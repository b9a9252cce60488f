"""From a sweep's description to its cells: every combination that it asks for, but for the seed."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coterie.config.keys import FlatSettings, flatten
from coterie.config.resolve import beside, read_config
from coterie.envs import registry
from coterie.errors import InputError, unknown
from coterie.experiments.text import written
from coterie.runs.folder import Location

KEYS = ("environments", "algos", "seeds", "grid", "cases")
DEFAULT_SEEDS = 3  # the fewest that a report gives intervals for
MAX_SEEDS = 10_000

Seeds = int | str | Sequence[int]
"""A count from 0, a range such as "10-19", or the seeds themselves."""


@dataclass(frozen=True)
class Cell:
    """What `resolve` takes, and what to call it."""

    source: registry.Source
    file: FlatSettings
    flags: FlatSettings
    varied: FlatSettings  # what sets it apart from other cells of its environment and algorithm
    name: str | None  # a case's own
    explicit: bool  # a case that names its environment, where others are part of a product

    @property
    def algo(self) -> str | None:
        return self.flags.get("algo", self.file.get("algo"))

    @property
    def method(self) -> str:
        return self.name or self.algo or "the default algorithm"

    @property
    def variations(self) -> list[str]:
        return [f"{key}={written(value)}" for key, value in self.varied.items()]

    @property
    def task(self) -> str:
        return ", ".join([registry.name_of(self.source), *self.variations])

    def __str__(self) -> str:
        return f"{self.method} on {self.task}"


@dataclass(frozen=True)
class Design:
    cells: list[Cell]
    seeds: list[int]


def design(config: Location | None, asked: Mapping[str, Any], flags: FlatSettings) -> Design:
    """`asked` replaces entries of the config's [sweep] table, and `flags` outrank all settings."""
    file = read_config(config) if config else {}
    table = _checked(file.pop("sweep", {}))
    if config:
        table = _relative_to(Path(config).parent, table)
    flags = dict(flags)
    asked = {key: value for key, value in asked.items() if value is not None}
    for single, plural in (("environment", "environments"), ("algo", "algos"), ("seed", "seeds")):
        if single in flags:
            asked.setdefault(plural, [flags.pop(single)])
        if single in file and single != "algo":  # that one serves wherever no other is named
            table.setdefault(plural, [file[single]])
    table |= _checked(asked)

    # Naming environments or algorithms also picks out the cases that use them.
    cases = [
        case
        for case in table.get("cases", [])
        if _among(case.get("environment"), asked.get("environments"))
        and _among(case.get("algo"), asked.get("algos"))
    ]
    plain = [{"algo": algo} for algo in table.get("algos", [])]
    cells = [
        cell
        for case in [*plain, *cases] or [{}]
        for cell in _cells(case, table.get("environments", []), table.get("grid", {}), file, flags)
    ]
    return Design(cells, _seeds(table.get("seeds", DEFAULT_SEEDS)))


def _cells(
    case: FlatSettings,
    environments: list[Any],
    grid: FlatSettings,
    file: FlatSettings,
    flags: FlatSettings,
) -> list[Cell]:
    own = {key: value for key, value in case.items() if key not in ("name", "environment")}
    explicit = "environment" in case
    if not explicit and not environments:
        raise InputError(
            "Name an environment, as in `coterie sweep reference --out runs/first`, or list "
            "`environments` in the config's [sweep] table. See `coterie list`."
        )
    axes = {key: values for key, values in grid.items() if key not in own | flags}
    points = [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]
    name = case.get("name")
    varied = {} if name else {k: v for k, v in own.items() if k != "algo" and k not in flags}
    return [
        Cell(source, file, point | own | flags, varied | point, name, explicit)
        for source in ([case["environment"]] if explicit else environments)
        for point in points
    ]


def _among(name: Any, chosen: list[Any] | None) -> bool:
    return name is None or chosen is None or name in chosen


def _checked(table: Any) -> dict[str, Any]:
    """The same table, with dotted keys in its grid and its cases."""
    if not isinstance(table, Mapping):
        raise InputError("sweep must be a table: write [sweep], and its keys below that.")
    for key, value in table.items():
        if key not in KEYS:
            raise unknown("setting", f"sweep.{key}", (f"sweep.{known}" for known in KEYS))
        if key in ("environments", "algos", "cases"):
            _require_list(f"sweep.{key}", value)
    checked = dict(table)
    if "grid" in table:
        checked["grid"] = _grid(table["grid"])
    if "cases" in table:
        checked["cases"] = [_case(case) for case in table["cases"]]
    return checked


def _grid(grid: Any) -> FlatSettings:
    if not isinstance(grid, Mapping):
        raise InputError('sweep.grid must be a table, such as {"learner.gamma" = [0.8, 0.9]}.')
    for key, values in (axes := flatten(grid)).items():
        if key in ("environment", "algo", "seed"):
            raise InputError(f"sweep.grid cannot vary {key}. List those in sweep.{key}s.")
        _require_list(f"sweep.grid.{key}", values)
    return axes


def _case(case: Any) -> FlatSettings:
    if not isinstance(case, Mapping):
        raise InputError(f"The case {case!r} must be a table of settings, under [[sweep.cases]].")
    if "seed" in case:
        raise InputError("A case cannot set seed: every case runs with each of sweep.seeds.")
    if isinstance(case.get("env"), str):
        raise InputError("In a case, write environment = ...; env holds its options.")
    if not isinstance(case.get("name", ""), str):
        raise InputError(f"A case's name must be text, not {case['name']!r}. Put it in quotes.")
    return flatten(case)


def _require_list(key: str, values: Any) -> None:
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"{key} = {values!r}: give a list of one or more values.")


def _relative_to(folder: Path, table: dict[str, Any]) -> dict[str, Any]:
    """Files that the table names are looked for beside it first, as in the rest of a config."""

    def found(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [found(key, item) for item in value]
        if isinstance(value, dict) and key in ("sweep", "grid", "cases"):
            return {inner: found(inner, item) for inner, item in value.items()}
        return beside(folder, key.removesuffix("s"), value)

    return found("sweep", table)


def _seeds(asked: Any) -> list[int]:
    seeds = asked
    if span := re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", str(asked).strip()):
        seeds = range(int(span[1]), int(span[2]) + 1) if span[2] else range(int(span[1]))
    if not (
        isinstance(seeds, list | tuple | range)
        and 0 < len(seeds) <= MAX_SEEDS
        and all(type(seed) is int and 0 <= seed < 2**63 for seed in seeds)
    ):
        raise InputError(
            f"seeds = {asked!r}: give a count from 1 to {MAX_SEEDS:,}, such as 5 for the seeds "
            "0 to 4, or a range such as 10-19."
        )
    return list(dict.fromkeys(seeds))
