"""One run in training: restoring it from its folder, evaluating it and saving it."""

import contextlib
import functools
import shlex
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from coterie._internal import signals
from coterie._internal.console import notice
from coterie.config.schema import Config
from coterie.envs import registry
from coterie.envs.base import Environment
from coterie.envs.world import World
from coterie.errors import InputError, RunError
from coterie.evaluation.evaluator import Borrowed, Evaluator
from coterie.evaluation.players import random_player
from coterie.evaluation.scoring import beside_random, score_best_way, score_policy
from coterie.runs.checkpoint import Checkpoint, Checkpointer
from coterie.runs.folder import CHECKPOINT, Run
from coterie.runs.records import Record, score_key
from coterie.runs.saved_policy import SavedPolicy, architecture_of
from coterie.runs.trees import TreeMismatch, to_arrays
from coterie.training.collectors import Collector, HostCollector, WorldCollector
from coterie.training.curriculum import Curriculum
from coterie.training.health import HealthChecks
from coterie.training.logger import Logger, require_tensorboard
from coterie.training.loop import Loop
from coterie.training.memory import require_memory
from coterie.training.progress import Progress
from coterie.training.runner import Runner
from coterie.training.warm_start import warm_start

Callback = Callable[[Record], object]
"""Sees each evaluation's record. It stops the run by returning True."""

EPISODE_COUNTS = (2, 4, 8, 16, 32)  # few, since each has copies and compiled code of its own
TRAINED_PER_EPISODE = 24  # training episodes for each one that is evaluated


class Trainer(Runner):
    def __init__(self, config: Config, environment: Environment, source: registry.Source) -> None:
        """Check all that can be checked before anything is compiled or written."""
        self.started = time.monotonic()
        self.config, self.environment = config, environment
        self.loop = Loop(config, environment)
        self.curriculum = Curriculum.of(config, environment, source)
        require_memory(self.loop)
        if config.run.tensorboard:
            require_tensorboard()
        self.state = self.loop.init()
        if config.user_code():
            self.loop.trace_round(self.state)
        self.architecture = architecture_of(self.loop.learner, self.state.learner.joint_policy)

    @property
    def replay_bytes(self) -> int:
        return self.loop.buffer.capacity * self.loop.buffer.transition_bytes

    def settings(self) -> dict[str, Any]:
        """The contents of `config.toml`."""
        settings = self.config.to_toml()
        if not self.config.on_policy:
            settings["run"].setdefault("replay_size", self.loop.buffer.capacity)
        return settings

    def warm_start(self) -> None:
        if init := self.config.top.init:
            learner = warm_start(self.state.learner, init, self.loop.spec)
            self.state = self.state._replace(learner=learner)

    def train(self, run: Run, callback: Callback | None, shown: bool) -> None:
        """Go on from the run's checkpoint, or from the start if it has none."""
        top = self.config.top
        title = f"Training {top.algo} on {top.environment}, seed {top.seed}, in {run}"
        title += f"\n{self.config.choices}" * bool(self.config.reasons)

        def on_chunk(record: Record | None) -> str | None:
            progress.update(self.steps, record)
            answer = callback(record) if record and callback else None
            if answer is True or answer is np.True_:  # not any count that a logger returns
                return "stopped"
            return "interrupted" if asked_to_stop.is_set() else None

        with (
            signals.deferred() as asked_to_stop,
            self.session(run, asked_to_stop),
            Progress(title, self.steps, self.total_rounds * self.loop.copies, shown) as progress,
        ):
            if self.total_rounds < self.loop.first_update:
                key = "steps_per_update" if self.config.on_policy else "learning_starts"
                notice(f"With {top.steps:,} steps, the run ends before run.{key} and any update.")
            self.set_status(outcome := self.run_to_end(on_chunk))
        if outcome == "interrupted":
            again = f"coterie resume {shlex.quote(str(run))}"
            raise KeyboardInterrupt(f"Saved at step {self.steps:,}. Continue with: {again}")

    @contextlib.contextmanager
    def session(
        self, run: Run, stop: threading.Event, share_with: Trainer | None = None
    ) -> Iterator[None]:
        """Open all that training needs. It may use another seed's collector and evaluators."""
        self.run, steps, settings = run, self.config.top.steps, self.config.run
        self.checkpointer = Checkpointer(run.path / CHECKPOINT, self.loop.buffer)
        self.health = HealthChecks(self.loop, run)
        self.random_scores: dict[Evaluator, dict[str, Any]] = {}
        with self._recording_failure(), contextlib.ExitStack() as stack:
            if share_with is None or share_with is self:
                self.collector = stack.enter_context(contextlib.closing(self._collector()))
                self.evaluator = functools.cache(
                    lambda n: stack.enter_context(self._evaluator(n, stop, self._shared_copies()))
                )
            else:
                self.collector, self.evaluator = share_with.collector, share_with.evaluator
            self._restore(self.checkpointer.load())
            with self._writing():
                run.set_status("running")  # first, or a crash could leave it finished too soon
                if run.config.get("steps") != steps:
                    run.write_config(run.config | {"steps": steps})
                self.logger = Logger(run, settings.tensorboard)
            stack.callback(self.logger.close)
            if self.checkpointer.latest is None:
                self.save()
            yield

    def set_status(self, outcome: str) -> None:
        with self._writing():
            self.run.set_status(outcome)

    def check(self) -> None:
        self.health.check(self.state, self.collector.incidents)

    def evaluate(self) -> Record | None:
        record = self._evaluate() if self.steps > self.logger.last_record.get("step", 0) else None
        if record and self.config.run.limits.share_envs:  # it has used training's copies
            self.state = jax.device_put(self.collector.reset(self.state, self.config.top.seed))
        self.state = self.state._replace(metric_sums=self.state.metric_sums.cleared())
        return record

    def save(self) -> None:
        arrays = to_arrays(self.state._replace(storage={}), "state/") | self.collector.snapshot()
        metadata = {"seconds": time.monotonic() - self.started, "mishaps": self.collector.incidents}
        with self._writing():
            self.logger.save_policy(self._policy())
            self.checkpointer.save(Checkpoint(self.rounds, arrays, metadata, self.state.storage))

    def _evaluate(self) -> Record:
        state, evaluator = self.state, self.evaluator(self._eval_episodes())
        # Episodes of their own, so that `coterie eval` does not score the best on its luckiest.
        seed, stochastic = 2**63 + self.config.top.seed, self.loop.learner.stochastic
        evaluation = score_best_way(evaluator, self._policy(), seed, stochastic=stochastic)
        if "sides" not in evaluation.scores:
            if evaluator not in self.random_scores:
                random = evaluator.score(random_player(evaluator.spec), seed)
                self.random_scores[evaluator] = random.scores
            evaluation.scores.update(
                beside_random(evaluation.scores, self.random_scores[evaluator])
            )
        record = state.metric_sums.record(self.loop.spec, evaluation, self._counts())
        key = score_key(record)
        saved = self._policy(record)._replace(
            score=record[key], score_basis=f"{key} over {evaluator.episodes} episodes"
        )
        is_best = self.logger.is_best(
            saved, lambda best: score_policy(evaluator, best, seed).scores[key]
        )
        with self._writing():
            self.logger.log(record, saved, is_best)
        return record

    def _counts(self) -> dict[str, Any]:
        state = self.state
        return {
            "step": self.steps,
            "seconds": round(time.monotonic() - self.started, 3),
            "episodes": int(state.metric_sums.episodes),
            "updates": int(state.learner.updates),
            **({} if state.stage is None else {"stage": state.stage}),
            **self.collector.incidents,
        }

    def _policy(self, record: Record | None = None) -> SavedPolicy:
        """It acts as this record, or else the latest, says that it should."""
        learner, record = self.state.learner, record or self.logger.last_record
        policy = jax.tree.map(np.array, learner.joint_policy)  # a copy, since the state is donated
        found = tuple(tuple(side["agents"]) for side in record.get("sides", ()))
        sides = self.config.run.sides or found
        mixes = (self.loop.learner.stochastic or sides) and policy.can_sample
        return SavedPolicy(
            policy,
            self.loop.spec,
            self.architecture,
            self.steps,
            trained=bool(learner.updates),
            actions=record.get("actions", "sampled" if mixes else "greedy"),
            sides=sides,
        )

    def _restore(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            fresh = self.state._replace(storage=self.loop.buffer.empty())
            state = self.collector.reset(fresh, self.config.top.seed)
        else:
            try:
                state = self.collector.restore(self.state, checkpoint)
            except TreeMismatch as problem:
                raise InputError(
                    f"The checkpoint in '{self.run}' does not fit its settings: {problem}. "
                    "Undo any change to config.toml or to the environment."
                ) from None
            # Its episodes could not be restored, so their ends have just been marked in replay.
            self.checkpointer.rewrite_last_row = checkpoint.rounds > 0 and self.config.kind in (
                "pettingzoo",
                "batch",
            )
            self.started -= checkpoint.metadata["seconds"]
            self.collector.incidents.update(checkpoint.metadata["mishaps"])
        # Fresh buffers: the loop donates its state, and no two leaves may share one.
        unaliased = jax.tree.map(lambda x: np.array(x) if isinstance(x, np.ndarray) else x, state)
        self.state = jax.device_put(unaliased)

    def _collector(self) -> Collector:
        if isinstance(self.environment, World):
            return WorldCollector(self.loop, self.environment, self.curriculum)
        return HostCollector(self.loop, self.environment, self.state.learner.joint_policy)

    def _evaluator(
        self, episodes: int, stop: threading.Event | None = None, borrowed: Borrowed | None = None
    ) -> contextlib.closing[Evaluator]:
        longest = self.config.run.max_episode_steps
        return contextlib.closing(
            Evaluator(
                self.environment,
                episodes,
                longest,
                channel=self.loop.spec.channel,
                stop=stop,
                borrowed=borrowed,
            )
        )

    def _shared_copies(self) -> Borrowed | None:
        if isinstance(self.collector, HostCollector) and self.config.run.limits.share_envs:
            return self.collector.env, self.loop.copies
        return None

    def _eval_episodes(self) -> int:
        """For the evaluation that is due. Long episodes would cost more than the training did."""
        sums = self.state.metric_sums
        trained = sums.episodes if self.rounds == self.total_rounds else sums.recent["episodes"]
        affordable = [count for count in EPISODE_COUNTS if count * TRAINED_PER_EPISODE <= trained]
        return self.config.run.eval_episodes or max(affordable, default=1)

    @contextlib.contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with contextlib.suppress(OSError):
                if self.run.status["state"] != "finished":  # else extending it had not begun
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
