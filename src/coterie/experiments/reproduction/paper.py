"""A paper as data: a sweep file, and a file of its parts and its claims."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from coterie._internal.options import Options
from coterie.errors import InputError, unknown
from coterie.experiments.sweep.plan import Cell
from coterie.runs.folder import read_toml

PAPERS = ("thesis", "comix")
FOLDER = Path(__file__).with_name("papers")


class Part(Options):
    """Cells that can be run without the rest."""

    tasks: tuple[str, ...]
    methods: tuple[str, ...] | None = None

    def holds(self, cell: Cell) -> bool:
        return cell.task in self.tasks and (self.methods is None or cell.method in self.methods)


class Claim(Options):
    """In each task, every method's figure passes the test against the bound, or every rival."""

    says: str
    where: str
    tasks: tuple[str, ...]
    methods: tuple[str, ...]
    figure: str
    test: Literal["above", "below", "like", "steadier"]
    bound: float = 0.0
    rivals: tuple[str, ...] = ()
    factor: float = 1.0  # on the rivals' figures


class Times(Options):
    """The paper's own training times, by method."""

    task: str
    minutes: dict[str, float]


class Paper(Options):
    name: str
    title: str
    notes: tuple[str, ...]
    parts: dict[str, Part]
    claims: tuple[Claim, ...]
    times: Times | None = None

    @classmethod
    def named(cls, name: str) -> "Paper":
        if name not in PAPERS:
            raise unknown("paper", str(name), PAPERS)
        return cls.parse(read_toml(FOLDER / f"{name}-claims.toml") | {"name": name})

    @property
    def sweep_file(self) -> Path:
        return FOLDER / f"{self.name}.toml"

    def chosen(self, only: str | Sequence[str]) -> dict[str, Part]:
        """The parts in a list, or in text with commas between."""
        given = only.split(",") if isinstance(only, str) else map(str, only)
        if not (names := [name.strip().lower() for name in given if name.strip()]):
            raise InputError(f"--only names no part. Choose from: {', '.join(self.parts)}.")
        for name in names:
            if name not in self.parts:
                raise unknown("part", name, self.parts)
        return {name: part for name, part in self.parts.items() if name in names}
