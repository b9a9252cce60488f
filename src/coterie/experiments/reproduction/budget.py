"""How long each of a paper's points trains, and what a shorter run does to its schedules."""

from dataclasses import replace

from coterie.config.keys import FlatSettings, flatten
from coterie.config.resolve import resolve
from coterie.experiments.sweep.plan import SweepPoint

# These span the run, and so are scaled with it.
SCHEDULES = ("learner.lr_decay_steps", "learner.explore_half_life")
# These suit the task, whatever the run's length. Each is only capped, at a tenth of the run or at
# the number here, whichever is more.
CAPPED_SETTINGS = {"run.learning_starts": 0, "learner.random_steps": 0, "run.eval_every": 1000}


def apply_budget(
    chosen: list[SweepPoint], all_points: list[SweepPoint], scale: float
) -> list[SweepPoint]:
    """All methods in a task get the longest of their default lengths, so that none is cut short.

    That is taken over `all_points`, so that a run is the same whichever others are chosen with it.
    """
    tasks = {point.task for point in chosen}
    defaults = {str(point): _settings(point) for point in all_points if point.task in tasks}
    budgeted = []
    for point in chosen:
        peers = (other for other in all_points if other.task == point.task)
        longest = max(defaults[str(other)]["steps"] for other in peers)
        changes = _scale_settings(defaults[str(point)] | {"steps": longest}, scale)
        # As a flag, the curriculum's name would replace the scaled stages, so it goes in the file.
        flags = point.flags | changes
        file = point.file | ({"curriculum": flags.pop("curriculum")} if "stages" in flags else {})
        budgeted.append(replace(point, file=file, flags=flags))
    return budgeted


def paper_steps(point: SweepPoint) -> int:
    """How long the paper trained a point of its sweep file, whichever recipe is in use."""
    return _settings(replace(point, flags=point.flags | {"recipe": "paper"}))["steps"]


def _scale_settings(settings: FlatSettings, scale: float) -> FlatSettings:
    """The settings that count steps, for a run of `scale` times the length."""

    def scaled(steps: int) -> int:
        return max(round(steps * scale), 1)

    steps = scaled(settings["steps"])
    changes: FlatSettings = {key: scaled(settings[key]) for key in SCHEDULES if settings.get(key)}
    for key, floor in CAPPED_SETTINGS.items():
        if key in settings:
            changes[key] = min(settings[key], max(steps // 10, floor))
    if stages := settings.get("stages"):
        changes["stages"] = [stage | {"steps": scaled(stage["steps"])} for stage in stages]
    return changes | {"steps": steps}


def _settings(point: SweepPoint) -> FlatSettings:
    return flatten(resolve(point.source, point.file, point.flags)[0].to_toml())
