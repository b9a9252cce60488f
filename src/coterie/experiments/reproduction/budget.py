"""How long each of a paper's cells trains, and what a shorter run does to its schedules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from coterie.config.keys import FlatSettings, flatten
from coterie.config.resolve import resolve
from coterie.experiments.sweep.plan import Cell

# These span the run, and so shrink with it.
SCHEDULES = ("learner.lr_decay_steps", "learner.explore_half_life")
# These are amounts that suit the task, whatever the length. Each is kept while it is within a tenth
# of the run, and is never cut below the number here.
INTERVALS = {"run.learning_starts": 0, "learner.random_steps": 0, "run.eval_every": 1000}


class Budgeted(NamedTuple):
    cell: Cell
    paper_steps: int

    @property
    def steps(self) -> int:
        return self.cell.flags["steps"]


def budgeted(chosen: Sequence[Cell], every: Sequence[Cell], scale: float) -> list[Budgeted]:
    """All methods in a task get the longest of their default lengths, so that none is cut short.

    That is taken over `every` cell, so that a run is the same whichever others are chosen with it.
    """
    tasks = {cell.task for cell in chosen}
    defaults = {str(cell): _settings(cell) for cell in every if cell.task in tasks}
    found = []
    for cell in chosen:
        longest = max(defaults[str(other)]["steps"] for other in every if other.task == cell.task)
        changes = shortened(defaults[str(cell)] | {"steps": longest}, scale)
        # Named by a flag, a curriculum would bring its own stages back.
        flags = cell.flags | changes
        file = cell.file | ({"curriculum": flags.pop("curriculum")} if "stages" in flags else {})
        published = _settings(replace(cell, flags=cell.flags | {"recipe": "paper"}))["steps"]
        found.append(Budgeted(replace(cell, file=file, flags=flags), published))
    return found


def shortened(settings: FlatSettings, scale: float) -> FlatSettings:
    """The settings that count steps, for a run of `scale` times the length."""

    def scaled(steps: int) -> int:
        return max(round(steps * scale), 1)

    steps = scaled(settings["steps"])
    changes: FlatSettings = {key: scaled(settings[key]) for key in SCHEDULES if settings.get(key)}
    for key, least in INTERVALS.items():
        if key in settings:
            changes[key] = min(settings[key], max(steps // 10, least))
    if stages := settings.get("stages"):
        changes["stages"] = [stage | {"steps": scaled(stage["steps"])} for stage in stages]
    return changes | {"steps": steps}


def _settings(cell: Cell) -> FlatSettings:
    return flatten(resolve(cell.source, cell.file, cell.flags)[0].to_toml())
