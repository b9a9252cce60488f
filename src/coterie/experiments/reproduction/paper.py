"""A paper as data: a sweep file, and a file of its claims and the subsets that `--only` names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from coterie._internal.options import Options
from coterie.errors import InputError, unknown
from coterie.experiments.sweep.plan import SweepPoint
from coterie.runs.folder import read_toml

PAPERS = ("thesis", "comix")
FOLDER = Path(__file__).with_name("papers")


class Subset(Options):
    """Points that can be run without the rest: to the user, a part of the paper."""

    tasks: tuple[str, ...]
    methods: tuple[str, ...] | None = None

    def contains(self, point: SweepPoint) -> bool:
        return point.task in self.tasks and (self.methods is None or point.method in self.methods)


class Claim(Options):
    """In each task, every method's metric passes the test against the bound, or every rival."""

    says: str
    where: str  # in the paper
    tasks: tuple[str, ...]
    methods: tuple[str, ...]
    figure: str  # the name of a metric in scores.csv
    test: Literal["above", "below", "like", "steadier"]
    bound: float = 0.0
    rivals: tuple[str, ...] = ()
    factor: float = 1.0  # multiplies the rivals' values


class PublishedTimes(Options):
    """The paper's own training times, by method."""

    task: str
    minutes: dict[str, float]


class Paper(Options):
    name: str
    title: str
    notes: tuple[str, ...]
    subsets: dict[str, Subset]
    claims: tuple[Claim, ...]
    times: PublishedTimes | None = None

    @classmethod
    def named(cls, name: str) -> Paper:
        if name not in PAPERS:
            raise unknown("paper", str(name), PAPERS)
        return cls.parse(read_toml(FOLDER / f"{name}-claims.toml") | {"name": name})

    @property
    def sweep_file(self) -> Path:
        return FOLDER / f"{self.name}.toml"

    def select(self, only: str | Sequence[str]) -> dict[str, Subset]:
        """The subsets that `only` names, in a list or in text with commas between."""
        given = only.split(",") if isinstance(only, str) else map(str, only)
        if not (names := [name.strip().lower() for name in given if name.strip()]):
            raise InputError(f"--only names no part. Choose from: {', '.join(self.subsets)}.")
        for name in names:
            if name not in self.subsets:
                raise unknown("part", name, self.subsets)
        return {name: subset for name, subset in self.subsets.items() if name in names}
