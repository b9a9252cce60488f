"""`train` and `resume`."""

import contextlib
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

from coterie._internal import plugins
from coterie._internal.console import notice
from coterie.config.files import read_config
from coterie.config.keys import flatten
from coterie.config.presets import Preset
from coterie.config.resolve import resolve
from coterie.config.schema import Config
from coterie.envs import registry
from coterie.errors import InputError
from coterie.runs.checkpoint import saved_rounds
from coterie.runs.files import DamagedFile
from coterie.runs.folder import CHECKPOINT, POLICY, Location, Run, slug
from coterie.runs.saved_policy import SavedPolicy
from coterie.training.trainer import Callback, Trainer


def train(
    env: registry.Source | None = None,
    *,
    algo: str | Preset | None = None,
    recipe: str | None = None,
    curriculum: Location | None = None,
    seed: int | None = None,
    steps: int | None = None,
    out: Location | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    init: Location | None = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> Run:
    """Train a team, and return its run.

    `env` is a built-in name, `file.py:function`, or a function that makes an environment.
    `settings` holds dotted keys, such as `{"learner.gamma": 0.9}`, and takes a part as its class.
    `callback` sees the record of each evaluation, and stops the run by returning True.
    """
    if out is not None:
        Run.refuse_taken(out)
    paths = {"curriculum": curriculum, "init": init}
    algo = algo if algo is None or isinstance(algo, str) else plugins.reference_to(algo)
    named: dict[str, Any] = {"algo": algo, "recipe": recipe, "seed": seed, "steps": steps}
    named |= {key: path and os.fspath(path) for key, path in paths.items()}
    flags = flatten(settings or {}) | {k: v for k, v in named.items() if v is not None}
    resolved, environment = resolve(env, read_config(config) if config else {}, flags)
    top = resolved.top
    source = top.environment if env is None else env
    trainer = Trainer(resolved, environment, source)
    trainer.warm_start()

    run = Run.claim(out, f"{slug(top.environment)}-{slug(top.algo)}")
    with run.locked():
        Run.refuse_taken(run)  # again, now that nobody else can be starting here
        run.write_config(trainer.settings())
        run.set_status("running", code=resolved.fingerprints(source))
        trainer.train(run, callback, progress)
    return run


def resume(
    run: Location,
    *,
    steps: int | None = None,
    env: registry.Source | None = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> Run:
    """Continue a run from its checkpoint, to its own number of steps or to `steps` in all."""
    run = Run.open(run)
    if run.status["state"] == "finished" and steps in (None, run.config.get("steps")):
        if progress:
            notice(f"'{run}' has finished. To train it further, give more --steps.")
        return run
    with resuming(run, steps, env) as trainer:
        trainer.train(run, callback, progress)
    return run


@contextlib.contextmanager
def resuming(run: Run, steps: int | None, env: registry.Source | None) -> Iterator[Trainer]:
    """Lock a run, and give a trainer that is ready to go on with it."""
    with run.locked():
        changes = {} if steps is None else {"steps": steps}
        resolved, environment = resolve(env, flatten(run.config), changes)
        saved = saved_rounds(run.path / CHECKPOINT)
        _require_resumable(run, saved, resolved)
        if (run.path / POLICY).exists():
            with contextlib.suppress(DamagedFile):  # the checkpoint will replace it
                SavedPolicy.read(run.path / POLICY).require_compatible(environment.spec)
        source = resolved.top.environment if env is None else env
        run.report_code_changes(resolved.fingerprints(source))
        trainer = Trainer(resolved, environment, source)
        if saved is None:
            trainer.warm_start()
        yield trainer


def _require_resumable(run: Run, saved: int | None, config: Config) -> None:
    """Refuse what would train over a run from its start, or end it before where it is."""
    steps, copies = config.top.steps, config.run.envs
    recorded = max((record["step"] for record in run.metrics), default=0)
    if saved is None and recorded:
        raise InputError(
            f"The checkpoint of '{run}' is gone, so it cannot go on, and nothing was changed. To "
            "start from its networks, train with --config on its config.toml and --init on it."
        )
    reached, end = max(recorded, (saved or 0) * copies), math.ceil(steps / copies) * copies
    if end < reached:
        raise InputError(
            f"steps = {steps:,}, but '{run}' has done {reached:,}. It counts from the run's "
            "start, so give a larger number."
        )
