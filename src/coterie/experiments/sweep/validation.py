"""Resolving and checking every cell of a sweep, before anything is written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from coterie._internal.digest import digest
from coterie._internal.pickling import pickle_by_value
from coterie.config.presets import Preset
from coterie.config.resolve import objection, resolve
from coterie.envs import registry
from coterie.errors import InputError
from coterie.experiments.analysis.discovery import identity
from coterie.experiments.sweep.job import Failure
from coterie.experiments.sweep.plan import Cell
from coterie.learners.settings import KINDS
from coterie.runs.folder import slug
from coterie.training.api import fingerprints
from coterie.training.trainer import Trainer

PROCESS_BYTES = 700 * 10**6  # a worker with JAX loaded and a run compiled, but for its replay
SMALL_FILES_BYTES = 10 * 10**6
MAX_NAME = 60  # characters, of up to four bytes, in a folder's name


@dataclass(frozen=True)
class Condition:
    """A cell that can be trained, with any seed."""

    settings: dict[str, Any]  # the contents of config.toml
    code: dict[str, str]
    factory: bytes | None  # pickled, if the environment was given as a Python object
    label: str | None
    folder: PurePath
    memory: int
    disk: int
    replay: int
    mappable: bool


@dataclass
class Verdict:
    conditions: list[Condition] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    crashed: dict[str, Failure] = field(default_factory=dict)


def check(cells: Sequence[Cell]) -> Verdict:
    """Refuse any mistake. Two things spare the rest of a sweep, as they concern some cells alone:

    an algorithm that serves only some of the environments, and a crash in the user's own code.
    """
    verdict, distinct = Verdict(), {}
    fitted, unfit, crashes = [], [], []
    for cell in cells:
        try:
            condition = _condition(cell)
        except InputError as mistake:
            if cell.explicit or not _cannot_serve(cell):
                where = f"{cell}: " if len(cells) > 1 else ""
                raise InputError(f"{where}{mistake}") from None
            unfit.append((cell, f"{registry.name_of(cell.source)}: {mistake}"))
        except Exception as crash:
            verdict.crashed[str(cell)] = Failure.of(crash)
            crashes.append(crash)
        else:
            distinct[identity(condition.settings, condition.code)] = condition
            fitted.append(cell)
    if crashes and not fitted:
        raise crashes[0]
    algos, sources = [cell.algo for cell in fitted], [cell.source for cell in fitted]
    for cell, reason in unfit:
        if cell.algo not in algos or cell.source not in sources:
            raise InputError(reason)
    verdict.conditions = list(distinct.values())
    verdict.skipped = list(dict.fromkeys(reason for _, reason in unfit))
    return verdict


def _condition(cell: Cell) -> Condition:
    config, environment = resolve(cell.source, cell.file, cell.flags)
    head, named = config.top, isinstance(cell.source, str)
    source = head.environment if named else cell.source
    trainer = Trainer(config, environment, source)
    trainer.warm_start()
    code = fingerprints(config, source)
    if not named and head.environment.startswith("<"):  # as `train` records it
        del code["environment"]
        code["factory"] = digest(source)

    method = "_".join(slug(part) for part in [cell.name or head.algo, *cell.variations])
    # Two checkpoints are kept, and they share what they can of the replay.
    stored = trainer.loop.replay.transition_bytes * head.steps
    return Condition(
        settings=trainer.settings(),
        code=code,
        factory=None if named else _shipped(source),
        label=cell.name,
        folder=PurePath(*(name[:MAX_NAME] or "run" for name in (slug(head.environment), method))),
        memory=PROCESS_BYTES + trainer.replay_bytes,
        disk=SMALL_FILES_BYTES + min(stored, 2 * trainer.replay_bytes),
        replay=trainer.replay_bytes,
        mappable=environment.kind == "world",
    )


def _cannot_serve(cell: Cell) -> bool:
    """Whether the algorithm has no way to act in the environment, whatever its settings."""
    asked = (cell.file | cell.flags).items()
    task = {key: value for key, value in asked if key == "recipe" or key.startswith("env.")}
    try:
        preset, spec = Preset.named(str(cell.algo)), resolve(cell.source, task, {})[0].spec
        return bool(objection(preset, KINDS[preset.learner].parse(preset.defines), spec))
    except (InputError, KeyError):
        return False


def _shipped(factory: Any) -> bytes:
    try:
        return pickle_by_value(factory)
    except Exception as error:
        raise InputError(
            f"The environment cannot be sent to another process ({error}). Open files, locks and "
            "connections inside the function that makes it, or give it as file.py:function."
        ) from None
