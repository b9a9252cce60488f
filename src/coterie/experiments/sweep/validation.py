"""Resolving and validating every point of a sweep, before anything is written."""

from collections.abc import Sequence
from pathlib import PurePath

from coterie._internal import plugins
from coterie._internal.console import notice
from coterie._internal.pickling import pickle_by_value
from coterie.config.compatibility import incompatibility
from coterie.config.presets import Preset
from coterie.config.resolve import resolve
from coterie.envs import registry
from coterie.errors import InputError
from coterie.experiments.analysis.discovery import identity
from coterie.experiments.sweep.job import Failure
from coterie.experiments.sweep.plan import ResolvedPoint, SweepPoint
from coterie.runs.folder import slug
from coterie.training.api import warm_start
from coterie.training.trainer import Trainer

PROCESS_BYTES = 700 * 10**6  # a worker with JAX loaded and a run compiled, without its replay
SMALL_FILES_BYTES = 10 * 10**6
MAX_NAME_LENGTH = 60  # characters, of up to four bytes, in a folder's name


def validate(points: Sequence[SweepPoint]) -> tuple[list[ResolvedPoint], dict[str, Failure]]:
    """Return the distinct points that can be trained and, by name, those whose own code crashed.

    An algorithm that can act in only some of the environments is skipped in the others. Any other
    bad input refuses the whole sweep.
    """
    distinct, failures = {}, {}
    valid, unsupported, crashes = [], [], []
    for point in points:
        try:
            resolved = _resolve_point(point)
        except InputError as error:
            if point.names_environment or not _cannot_serve(point):
                where = f"{point}: " if len(points) > 1 else ""
                raise InputError(f"{where}{error}") from None
            unsupported.append((point, f"{registry.name_of(point.source)}: {error}"))
        except Exception as crash:
            failures[str(point)] = Failure.from_exception(crash)
            crashes.append(crash)
        else:
            distinct[identity(resolved.settings, resolved.code)] = resolved
            valid.append(point)
    if crashes and not valid:
        raise crashes[0]
    algos, sources = [point.algo for point in valid], [point.source for point in valid]
    for point, reason in unsupported:
        if point.algo not in algos or point.source not in sources:
            raise InputError(reason)
    for reason in dict.fromkeys(reason for _, reason in unsupported):
        notice(f"Skipping on {reason}")
    for name, failure in failures.items():
        notice(f"Going on without {name}: {failure.cause}")
    return list(distinct.values()), failures


def _resolve_point(point: SweepPoint) -> ResolvedPoint:
    with plugins.using(point.source, on_disk=True) as factory:  # as the workers will import it
        config, environment = resolve(point.source, point.file, point.flags)
        top, code = config.top, config.fingerprints(factory)
        source = point.source if factory else top.environment
        trainer = Trainer(config, environment, source)
    warm_start(trainer, code)
    for name, part in config.user_code().items():
        if isinstance(part, str) and part.startswith("<"):
            raise InputError(
                f"The {name} is defined in a script or a notebook, which a sweep's workers cannot "
                "import. Put it in a file, and name it as file.py:Name."
            )

    method = "_".join(slug(text) for text in [point.name or top.algo, *point.variations])
    names = (
        name[:MAX_NAME_LENGTH].rstrip(".") or "run" for name in (slug(top.environment), method)
    )
    # Two checkpoints are kept, and they share what they can of the replay.
    experience_bytes = trainer.loop.buffer.transition_bytes * top.steps
    return ResolvedPoint(
        settings=trainer.settings(),
        code=code,
        factory=_pickle_factory(source) if factory else None,
        label=point.name,
        folder=PurePath(*names),
        memory_bytes=PROCESS_BYTES + trainer.replay_bytes,
        disk_bytes=SMALL_FILES_BYTES + min(experience_bytes, 2 * trainer.replay_bytes),
        replay_bytes=trainer.replay_bytes,
        mappable=environment.kind == "world",
    )


def _cannot_serve(point: SweepPoint) -> bool:
    """Whether the algorithm has no way to act in the environment, whatever its settings."""
    asked = (point.file | point.flags).items()
    task = {key: value for key, value in asked if key == "recipe" or key.startswith("env.")}
    try:
        preset, spec = Preset.named(str(point.algo)), resolve(point.source, task, {})[0].spec
        return bool(incompatibility(preset, spec))
    except InputError:
        return False


def _pickle_factory(factory: registry.Source) -> bytes:
    try:
        return pickle_by_value(factory)
    except Exception as error:
        raise InputError(
            f"The environment cannot be sent to another process ({error}). Open files, locks and "
            "connections inside the function that makes it, or give it as file.py:function."
        ) from None
