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
from coterie.errors import InputError, RunError
from coterie.runs import identity
from coterie.runs.checkpoint import saved_rounds
from coterie.runs.files import DamagedFile
from coterie.runs.folder import CHECKPOINT, POLICY, Location, Run, slug
from coterie.runs.identity import ENVIRONMENT, FACTORY, INIT, Code
from coterie.runs.saved_policy import SavedPolicy, recorded_spec
from coterie.training.trainer import Callback, Trainer
from coterie.training.warm_start import weights_digest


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
    with plugins.using(env) as factory:
        resolved, environment = resolve(env, read_config(config) if config else {}, flags)
        top, code = resolved.top, resolved.fingerprints(factory)
        trainer = Trainer(resolved, environment, top.environment if env is None else env)
        warm_start(trainer, code)

        run = Run.claim(out, f"{slug(top.environment)}-{slug(top.algo)}")
        with run.locked():
            Run.refuse_taken(run)  # again, now that nobody else can be starting here
            run.create(trainer.settings(), code, "running")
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
def resuming(
    run: Run, steps: int | None, env: registry.Source | None, expected: Code | None = None
) -> Iterator[Trainer]:
    """Lock a run, and give a trainer that is ready to go on with it.

    A sweep gives the code that it `expected`, and any other is refused.
    """
    with run.locked(), plugins.using(env) as factory:
        config, changes = run.whole_config(), {} if steps is None else {"steps": steps}
        resolved, environment = resolve(env, flatten(config), changes, recorded_spec(run))
        if expected and FACTORY in expected:  # pickling may have changed its digest
            factory = expected.parts[ENVIRONMENT]
        name, code = resolved.top.environment, resolved.fingerprints(factory)
        if isinstance(env, str) and ".py:" in env and FACTORY in run.status.get("code", {}):
            # The script that made the run may be named as a file, and be no other code for that.
            in_script = resolved.fingerprints(plugins.fingerprint_in_script(env))
            if in_script[FACTORY] == run.status["code"][FACTORY]:
                name, code = config["environment"], in_script
        saved = saved_rounds(run.path / CHECKPOINT)
        _require_resumable(run, saved, resolved)
        if (run.path / POLICY).exists():
            with contextlib.suppress(DamagedFile):  # the checkpoint will replace it
                SavedPolicy.read(run.path / POLICY).require_compatible(environment.spec)
        source = resolved.top.environment if env is None else env
        trainer = _ResumedTrainer(resolved, environment, source)
        trainer.environment_name, trainer.code = name, code
        if saved is None:
            warm_start(trainer, code)
        elif resolved.top.init and identity.is_released(run.status):
            with contextlib.suppress(InputError):  # it is not needed any more
                code[INIT] = weights_digest(resolved.top.init)
        if expected is not None:
            identity.require_same(code, expected)
        if saved is None:
            trainer.record_code(run, 0)  # before the first checkpoint holds those weights
        yield trainer


def warm_start(trainer: Trainer, code: Code) -> None:
    """Take the networks of `init`, if there is one, and note in `code` which they were."""
    trainer.warm_start()
    if init := trainer.config.top.init:
        code[INIT] = weights_digest(init)


class _ResumedTrainer(Trainer):
    """Records its code once a checkpoint is restored, as only then is the first step known."""

    environment_name: str
    code: Code

    @contextlib.contextmanager
    def session(self, run: Run, *args: Any, **kwargs: Any) -> Iterator[None]:
        with super().session(run, *args, **kwargs):
            if self.rounds < self.total_rounds:
                self.record_code(run, self.steps)
            yield

    def record_code(self, run: Run, step: int) -> None:
        status, config, name = run.status, run.config, self.environment_name
        was, scored = config["environment"], run.last_record.get("step", 0)
        entries, changed = identity.resumed(status, was, name, self.code, step, scored)
        for what in dict.fromkeys(map(identity.describe, changed)):
            notice(
                f"The {what} has changed. '{run}' goes on with it from step {step:,}, and is "
                "kept apart from runs that were trained otherwise."
            )
        try:
            run.set_status(status["state"], **entries)
            if name != was:
                run.write_config(config | {"environment": name, "env": self.config.env})
        except OSError as error:
            raise RunError(f"Could not save to '{run}': {error.strerror}. Make room.") from None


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
