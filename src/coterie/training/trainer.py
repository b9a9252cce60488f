"""One run in training: taking it up from its folder, evaluating it and saving it."""

import contextlib
import functools
import shlex
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from coterie._internal import machine, signals
from coterie._internal.compilation import accelerator_memory, repairing_cache
from coterie._internal.console import notice, size
from coterie.config.schema import Config
from coterie.envs import registry
from coterie.envs.base import Environment
from coterie.envs.world import World
from coterie.errors import InputError, RunError
from coterie.evaluation.evaluator import Evaluator, Greedy
from coterie.runs.checkpoint import Checkpoint, Checkpoints
from coterie.runs.folder import CHECKPOINT, POLICY, Run
from coterie.runs.policy import SavedPolicy
from coterie.runs.trees import Mismatch, to_arrays
from coterie.training.collectors import Collector, HostCollector, WorldCollector
from coterie.training.curriculum import Curriculum
from coterie.training.health import HealthChecks
from coterie.training.logger import Logger, record_of, require_tensorboard
from coterie.training.loop import Loop
from coterie.training.progress import Progress
from coterie.training.runner import Record, Runner
from coterie.training.warm_start import warm_start

Callback = Callable[[Record], object]
"""Sees each evaluation's record. It stops the run by returning True."""

EPISODE_COUNTS = (2, 4, 8, 16, 32)  # few, since each has copies and compiled code of its own
TRAINED_PER_EPISODE = 24


class Trainer(Runner):
    def __init__(self, config: Config, environment: Environment, source: registry.Source) -> None:
        """Check all that can be checked before anything is compiled or written."""
        self.started = time.monotonic()
        self.config, self.environment = config, environment
        self.loop = Loop(config, environment)
        self.curriculum = Curriculum.of(config, environment, source)
        self._require_memory()
        if config.run.tensorboard:
            require_tensorboard()
        self.state = self.loop.init()

    @property
    def replay_bytes(self) -> int:
        return self.loop.replay.capacity * self.loop.replay.transition_bytes

    def settings(self) -> dict[str, Any]:
        """The contents of `config.toml`."""
        settings = self.config.to_toml()
        if not self.config.on_policy:
            settings["run"].setdefault("replay_size", self.loop.replay.capacity)
        return settings

    def warm_start(self) -> None:
        if init := self.config.top.init:
            learner = warm_start(self.state.learner, init, self.loop.spec)
            self.state = self.state._replace(learner=learner)

    def train(self, run: Run, callback: Callback | None, shown: bool) -> None:
        """Go on from the run's checkpoint, or from the start if it has none."""
        head = self.config.top
        title = f"Training {head.algo} on {head.environment}, seed {head.seed}, in {run}"

        def watch(record: Record | None) -> str | None:
            progress.update(self.steps, record)
            verdict = callback(record) if record and callback else None
            if verdict is True or verdict is np.True_:  # not any count that a logger returns
                return "stopped"
            return "interrupted" if asked_to_stop.is_set() else None

        with (
            repairing_cache(),
            signals.deferred() as asked_to_stop,
            self.at_work(run),
            Progress(title, self.steps, self.total * self.loop.copies, shown) as progress,
        ):
            if self.total <= self.loop.warm_up:
                notice(f"With {head.steps:,} steps, the run ends before run.learning_starts.")
            self.end(outcome := self.play(watch))
        if outcome == "interrupted":
            again = f"coterie resume {shlex.quote(str(run))}"
            raise KeyboardInterrupt(f"Saved at step {self.steps:,}. Continue with: {again}")

    @contextlib.contextmanager
    def at_work(self, run: Run, tools_of: "Trainer | None" = None) -> Iterator[None]:
        """Open all that training needs. Another seed's compiled tools serve as well as new ones."""
        self.run, steps, settings = run, self.config.top.steps, self.config.run
        self.checkpoints = Checkpoints(run.path / CHECKPOINT, self.loop.replay)
        self.vitals, self.published = HealthChecks(self.config, run), -1
        with self._recording_failure(), contextlib.ExitStack() as stack:
            if tools_of is None or tools_of is self:
                self.collector = stack.enter_context(contextlib.closing(self._collector()))
                self.trial = functools.cache(lambda n: stack.enter_context(self._trial(n)))
            else:
                self.collector, self.trial = tools_of.collector, tools_of.trial
            self._take_up(self.checkpoints.load())
            with self._writing():
                run.set_status("running")  # first, or a crash could leave it finished too soon
                if run.config.get("steps") != steps:
                    run.write_config(run.config | {"steps": steps})
                self.journal = Logger(run, self.steps, settings.tensorboard)
            stack.callback(self.journal.close)
            if self.checkpoints.latest is None:
                self.save()
            yield

    def end(self, outcome: str) -> None:
        with self._writing():
            self.run.set_status(outcome)

    def check(self) -> None:
        self.vitals.check(self.state, self.collector.mishaps)

    def evaluate(self) -> Record:
        state, spec = self.state, self.loop.spec
        trial = self.trial(self._episodes())
        # Episodes of their own, so that `coterie eval` does not score the best on its luckiest.
        seed = 2**63 + self.config.top.seed
        scores, said = trial.score(lambda: Greedy(state.learner.team, spec), seed)
        clock = {"step": self.steps, "seconds": round(time.monotonic() - self.started, 3)}
        record = clock | record_of(spec, state, scores, said) | dict(self.collector.mishaps)
        self.state = state._replace(tally=state.tally.cleared())
        with self._writing():
            self.journal.add(record, self._policy(record["return_mean"]))
        self.published = self.rounds
        return record

    def save(self) -> None:
        arrays = to_arrays(self.state._replace(storage={}), "state/") | self.collector.snapshot()
        notes = {"seconds": time.monotonic() - self.started, "mishaps": self.collector.mishaps}
        with self._writing():
            if self.published != self.rounds:
                self._policy().save(self.run.path / POLICY)
            self.checkpoints.save(Checkpoint(self.rounds, arrays, notes, self.state.storage))

    def _policy(self, score: float | None = None) -> SavedPolicy:
        team = self.state.learner.team
        return SavedPolicy(team, self.loop.spec, self.config.learner, self.steps, score)

    def _take_up(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            fresh = self.state._replace(storage=self.loop.replay.empty())
            state = self.collector.begin(fresh, self.config.top.seed)
        else:
            try:
                state = self.collector.restore(self.state, checkpoint)
            except Mismatch as problem:
                raise InputError(
                    f"The checkpoint in '{self.run}' does not fit its settings: {problem}. "
                    "Undo any change to config.toml or to the environment."
                ) from None
            self.started -= checkpoint.notes["seconds"]
            self.collector.mishaps.update(checkpoint.notes["mishaps"])
        # Fresh buffers: the loop uses its state up, and no two leaves may share one.
        small = jax.tree.map(lambda x: np.array(x) if isinstance(x, np.ndarray) else x, state)
        self.state = jax.device_put(small)

    def _collector(self) -> Collector:
        if isinstance(self.environment, World):
            return WorldCollector(self.loop, self.environment, self.curriculum)
        return HostCollector(self.loop, self.environment)

    def _trial(self, episodes: int) -> contextlib.closing[Evaluator]:
        longest = self.config.run.max_episode_steps
        return contextlib.closing(Evaluator(self.environment, episodes, longest))

    def _episodes(self) -> int:
        """For the evaluation that is due. Long episodes would cost more than the training did."""
        tally = self.state.tally
        trained = tally.episodes if self.rounds == self.total else tally.recent["episodes"]
        affordable = [count for count in EPISODE_COUNTS if count * TRAINED_PER_EPISODE <= trained]
        return self.config.run.eval_episodes or max(affordable, default=1)

    def _require_memory(self) -> None:
        replay, free = self.loop.replay, accelerator_memory() or machine.free_memory()
        if self.replay_bytes > 0.9 * free or replay.capacity >= 2**31:
            key = "run.steps_per_update" if self.config.on_policy else "run.replay_size"
            raise InputError(
                f"{key} = {replay.capacity:,} needs {size(self.replay_bytes)}, and "
                f"{size(free)} of memory is free. "
                f"Lower it to {int(0.5 * free / replay.transition_bytes):,} or less."
            )

    @contextlib.contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with contextlib.suppress(OSError):
                if self.run.status["state"] != "finished":  # an extension that never began
                    self.run.set_status("failed", error=f"{type(error).__name__}: {error}")
            raise

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Could not save to '{self.run}': {error.strerror}. The last good checkpoint is "
                "kept. Make room, then continue with `coterie resume`."
            ) from None
