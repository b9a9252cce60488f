"""The host's side of a run: play a chunk of rounds, then evaluate, save or stop as is due."""

import contextlib
import math
import shlex
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from coterie import machine
from coterie.compilation import healing_cache
from coterie.console import notice, size
from coterie.envs import catalogue
from coterie.envs.contract import Environment
from coterie.envs.world import World
from coterie.errors import InputError, RunError
from coterie.runs.checkpoint import Checkpoint, Checkpoints
from coterie.runs.folder import CHECKPOINT, POLICY, Run
from coterie.runs.policy import SavedTeam
from coterie.runs.trees import Mismatch, to_arrays
from coterie.training import interrupts
from coterie.training.collectors import Collector, HostCollector, WorldCollector
from coterie.training.config import Config
from coterie.training.evaluation import Greedy, Trial
from coterie.training.journal import Journal, record_of, require_tensorboard
from coterie.training.loop import Loop
from coterie.training.progress import Progress
from coterie.training.syllabus import Syllabus
from coterie.training.vitals import Vitals
from coterie.training.warm_start import warm_start

Callback = Callable[[dict[str, Any]], object]
"""Sees each evaluation's record. It stops the run by returning True."""

CHUNK_SECONDS = 0.25  # how often the host looks up from the loop


class Trainer:
    def __init__(self, config: Config, environment: Environment, source: catalogue.Source) -> None:
        """Check all that can be checked before anything is compiled or written."""
        self.started = time.monotonic()
        self.config, self.environment = config, environment
        self.loop = Loop(config, environment)
        self.syllabus = Syllabus.of(config, environment, source)
        self.total = math.ceil(config.headline.steps / config.run.envs)
        self._require_memory()
        if config.run.tensorboard:
            require_tensorboard()
        self.state = self.loop.init()

    @property
    def rounds(self) -> int:
        return int(self.state.rounds)

    @property
    def steps(self) -> int:
        return self.rounds * self.loop.copies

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
        if init := self.config.headline.init:
            learner = warm_start(self.state.learner, init, self.loop.spec)
            self.state = self.state._replace(learner=learner)

    def train(self, run: Run, callback: Callback | None, shown: bool) -> None:
        """Go on from the run's checkpoint, or from the start if it has none."""
        self.run, head, settings = run, self.config.headline, self.config.run
        self.checkpoints = Checkpoints(run.path / CHECKPOINT, self.loop.replay)
        with contextlib.ExitStack() as stack:
            stack.enter_context(healing_cache())
            asked_to_stop = stack.enter_context(interrupts.deferred())
            stack.enter_context(self._recording_failure())
            self.collector = stack.enter_context(contextlib.closing(self._collector()))
            self._take_up(self.checkpoints.load())

            title = f"Training {head.algo} on {head.environment}, seed {head.seed}, in {run}"
            total = self.total * self.loop.copies
            progress = stack.enter_context(Progress(title, self.steps, total, shown))
            with self._writing():
                run.set_status("running")  # first, or a crash could leave it finished too soon
                if run.config.get("steps") != head.steps:
                    run.write_config(run.config | {"steps": head.steps})
                self.journal = Journal(run, self.steps, settings.tensorboard)
            stack.callback(self.journal.close)
            self.trial = Trial(self.environment, settings.eval_episodes, settings.max_episode_steps)
            stack.callback(self.trial.close)
            if self.checkpoints.latest is None:
                self._save()
            if self.total <= self.loop.warm_up:
                notice(f"With {total:,} steps, the run ends before run.learning_starts.")
            outcome = self._play(progress, asked_to_stop.is_set, callback)
            run.set_status(outcome)
        if outcome == "interrupted":
            again = f"coterie resume {shlex.quote(str(run))}"
            raise KeyboardInterrupt(f"Saved at step {self.steps:,}. Continue with: {again}")

    def _play(
        self, progress: Progress, asked_to_stop: Callable[[], bool], callback: Callback | None
    ) -> str:
        settings, vitals = self.config.run, Vitals(self.config, self.run)
        chunk, saved_at, outcome = 1, time.monotonic(), None
        while self.rounds < self.total and outcome is None:
            due = (self.steps // settings.eval_every + 1) * settings.eval_every
            stop = min(math.ceil(due / self.loop.copies), self.total)
            chunk = self._chunk(min(self.rounds + chunk, stop), chunk)
            vitals.check(self.state, self.collector.mishaps)
            record = self._evaluate() if self.rounds == stop else None
            progress.update(self.steps, record)
            verdict = callback(record) if record and callback else None
            if verdict is True or verdict is np.True_:  # not any count that a logger returns
                outcome = "stopped"
            elif asked_to_stop():
                outcome = "interrupted"
            elif time.monotonic() - saved_at >= settings.checkpoint_seconds:
                self._save()
                saved_at = time.monotonic()
        self._save()
        return outcome if outcome and self.rounds < self.total else "finished"

    def _chunk(self, until: int, planned: int) -> int:
        """Play up to a round, and give the number of rounds that would suit the next chunk."""
        began, count = time.monotonic(), until - self.rounds
        self.state = jax.block_until_ready(self.collector.run(self.state, until))
        suits = count * CHUNK_SECONDS / max(time.monotonic() - began, 1e-6)
        return int(np.clip(suits, 1, 4 * planned))

    def _evaluate(self) -> dict[str, Any]:
        state, spec = self.state, self.loop.spec
        # Episodes of their own, so that `coterie eval` does not score the best on its luckiest.
        seed = 2**63 + self.config.headline.seed
        scores, said = self.trial.score(lambda: Greedy(state.learner.team, spec), seed)
        clock = {"step": self.steps, "seconds": round(time.monotonic() - self.started, 3)}
        record = clock | record_of(spec, state, scores, said) | dict(self.collector.mishaps)
        self.state = state._replace(tally=state.tally.cleared())
        with self._writing():
            self.journal.add(record, self._policy(record["return_mean"]))
        return record

    def _policy(self, score: float | None = None) -> SavedTeam:
        team = self.state.learner.team
        return SavedTeam(team, self.loop.spec, self.config.learner, self.steps, score)

    def _save(self) -> None:
        arrays = to_arrays(self.state._replace(storage={}), "state/") | self.collector.snapshot()
        notes = {"seconds": time.monotonic() - self.started, "mishaps": self.collector.mishaps}
        with self._writing():
            self._policy().save(self.run.path / POLICY)
            self.checkpoints.save(Checkpoint(self.rounds, arrays, notes, self.state.storage))

    def _take_up(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            state = self.collector.begin(self.state._replace(storage=self.loop.replay.empty()))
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
            return WorldCollector(self.loop, self.environment, self.syllabus)
        return HostCollector(self.loop, self.environment)

    def _require_memory(self) -> None:
        replay, free = self.loop.replay, machine.free_memory()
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
