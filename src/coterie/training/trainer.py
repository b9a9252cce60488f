"""The host's side of a run: play a chunk of rounds, then evaluate, save or stop as is due."""

import contextlib
import math
import shlex
import time
from collections.abc import Callable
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
from coterie.runs.trees import Mismatch, from_arrays, to_arrays
from coterie.training import interrupts
from coterie.training.collectors import Collector, HostCollector, WorldCollector
from coterie.training.config import Config
from coterie.training.evaluation import Greedy, Trial
from coterie.training.journal import Journal, language_record, require_tensorboard
from coterie.training.loop import Loop, State
from coterie.training.progress import Progress
from coterie.training.syllabus import Syllabus
from coterie.training.warm_start import warm_start

Callback = Callable[[dict[str, Any]], object]
"""Sees each evaluation's record. It stops the run by returning True."""

CHUNK_SECONDS = 0.25  # how often the host looks up from the loop
MISHAP_NOTICES = {
    "cut": "An episode did not end by run.max_episode_steps and was cut. See `cut` in the metrics.",
    "diverged": "A simulation diverged and its episode was ended. See `diverged` in the metrics.",
}


class Trainer:
    def __init__(self, config: Config, environment: Environment, source: catalogue.Source) -> None:
        """Check all that can be checked before anything is compiled or written."""
        self.started = time.monotonic()
        self.config, self.environment = config, environment
        self.loop = Loop(config, environment)
        self.syllabus = Syllabus.of(config, environment, source)
        self.total = math.ceil(config.headline.steps / config.run.envs)
        self.noticed: set[str] = set()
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
        replay = self.loop.replay
        return replay.rows * replay.copies * replay.transition_bytes

    def settings(self) -> dict[str, Any]:
        """The contents of `config.toml`."""
        settings = self.config.to_toml()
        if not self.config.on_policy:
            settings["run"].setdefault("replay_size", self.loop.replay.rows * self.loop.copies)
        return settings

    def warm_start(self) -> None:
        if init := self.config.headline.init:
            learner = warm_start(self.state.learner, init, self.loop.spec)
            self.state = self.state._replace(learner=learner)

    def train(self, run: Run, callback: Callback | None, shown: bool) -> None:
        """Go on from the run's checkpoint, or from the start if it has none."""
        self.run = run
        self.checkpoints = Checkpoints(run.path / CHECKPOINT, self.loop.replay)
        with contextlib.ExitStack() as stack:
            stack.enter_context(healing_cache())
            asked_to_stop = stack.enter_context(interrupts.deferred())
            self.collector = stack.enter_context(contextlib.closing(self._collector()))
            self._take_up(self.checkpoints.load())
            try:
                run.set_status(
                    "running"
                )  # first, or a crash could leave it finished at a new length
                if run.config.get("steps") != self.config.headline.steps:
                    run.write_config(run.config | {"steps": self.config.headline.steps})
                outcome = self._play(stack, asked_to_stop.is_set, callback, shown)
                run.set_status(outcome)
            except Exception as error:
                with contextlib.suppress(OSError):
                    run.set_status("failed", error=f"{type(error).__name__}: {error}")
                raise
        if outcome == "interrupted":
            again = f"coterie resume {shlex.quote(str(run))}"
            raise KeyboardInterrupt(f"Saved at step {self.steps:,}. Continue with: {again}")

    def _play(
        self,
        stack: contextlib.ExitStack,
        asked_to_stop: Callable[[], bool],
        callback: Callback | None,
        shown: bool,
    ) -> str:
        head, settings = self.config.headline, self.config.run
        title = f"Training {head.algo} on {head.environment}, seed {head.seed}, in {self.run}"
        total_steps = self.total * self.loop.copies
        progress = stack.enter_context(Progress(title, self.steps, total_steps, shown))
        with self._writing():
            journal = Journal(self.run, self.steps, settings.tensorboard)
        stack.callback(journal.close)
        trial = Trial(self.environment, settings.eval_episodes, settings.max_episode_steps)
        stack.callback(trial.close)
        if self.checkpoints.latest is None:
            self._save()

        chunk, saved_at, outcome = 1, time.monotonic(), "finished"
        while self.rounds < self.total and outcome == "finished":
            due = (self.steps // settings.eval_every + 1) * settings.eval_every
            stop = min(math.ceil(due / self.loop.copies), self.total)
            chunk = self._chunk(min(self.rounds + chunk, stop), chunk)
            record = self._evaluate(trial, journal) if self.rounds == stop else None
            progress.update(self.steps, record)
            if record and callback and callback(record) is True:
                outcome = "stopped"
            elif asked_to_stop():
                outcome = "interrupted"
            elif time.monotonic() - saved_at >= settings.checkpoint_seconds:
                self._save()
                saved_at = time.monotonic()
        self._save()
        return "finished" if self.rounds >= self.total else outcome

    def _chunk(self, until: int, planned: int) -> int:
        """Play up to a round, and give the number of rounds that would suit the next chunk."""
        began, count = time.monotonic(), until - self.rounds
        self.state = self.collector.run(self.state, until)
        tally, learner = self.state.tally, self.state.learner
        checked = {**tally.recent["losses"], "weights": (learner.policy.net, learner.critic.net)}
        for name, tree in checked.items():
            if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree)):
                raise RunError(
                    f"Training diverged: NaN or infinity in the {name.replace('_', ' ')} by step "
                    f"{self.steps:,}. The last good policy and checkpoint are kept in '{self.run}'. "
                    "Try lower learning rates, or learner.normalise_values=true."
                )
        if self.config.learner.team_reward and tally.unequal:
            self._notice("The agents' rewards differ, and this algorithm uses their mean.")
        for name in +self.collector.mishaps:
            self._notice(MISHAP_NOTICES[name])
        suits = count * CHUNK_SECONDS / max(time.monotonic() - began, 1e-6)
        return int(np.clip(suits, 1, 4 * planned).clip(max=self.total))

    def _evaluate(self, trial: Trial, journal: Journal) -> dict[str, Any]:
        state, spec = self.state, self.loop.spec
        # Episodes of their own, so that `coterie eval` does not score the best on its luckiest.
        seed = 2**63 + self.config.headline.seed
        scores, said = trial.score(lambda: Greedy(state.learner.team, spec), seed)
        record = {
            "step": self.steps,
            "episodes": int(state.tally.episodes),
            "updates": int(state.learner.updates),
            "seconds": round(time.monotonic() - self.started, 3),
        }
        record |= {name: value for name, value in scores.items() if name not in record}
        record |= state.tally.means() | dict(self.collector.mishaps)
        if self.syllabus:
            record["stage"] = int(state.worlds["standing"].stage)
            if record["stage"]:
                last = record["stage"] == len(self.config.stages)
                self._notice(
                    f"Curriculum: on to {'the full task' if last else 'stage ' + str(record['stage'])}."
                )
        record |= language_record(spec, said, jax.device_get(state.tally.recent["symbols"]))
        self.state = state._replace(tally=state.tally.cleared())
        with self._writing():
            journal.add(record, self._policy(record["return_mean"]))
        self.evaluated = self.rounds
        return record

    def _policy(self, score: float | None = None) -> SavedTeam:
        team = self.state.learner.team
        return SavedTeam(team, self.loop.spec, self.config.learner, self.steps, score)

    def _save(self) -> None:
        arrays = to_arrays(self.state._replace(storage={}), "state/")
        arrays |= {f"simulator/{k}": v for k, v in (self.collector.snapshot() or {}).items()}
        notes = {"seconds": time.monotonic() - self.started, "mishaps": self.collector.mishaps}
        with self._writing():
            if self.evaluated != self.rounds:
                self._policy().save(self.run.path / POLICY)
            self.checkpoints.save(Checkpoint(self.rounds, arrays, notes, self.state.storage))

    def _take_up(self, checkpoint: Checkpoint | None) -> None:
        self.evaluated = -1
        if checkpoint is None:
            state = self.collector.begin(self.state._replace(storage=self.loop.replay.empty()))
        else:
            state = self._restored(checkpoint)
            self.started -= checkpoint.notes["seconds"]
            self.collector.mishaps.update(checkpoint.notes["mishaps"])
        # Fresh buffers: the loop uses its state up, and no two leaves may share one.
        small = jax.tree.map(lambda x: np.array(x) if isinstance(x, np.ndarray) else x, state)
        self.state = jax.device_put(small)

    def _restored(self, checkpoint: Checkpoint) -> State:
        fused = isinstance(self.collector, WorldCollector)
        like = self.collector.begin(self.state) if fused else self.state
        try:
            state = from_arrays(like, checkpoint.arrays, "state/")
        except Mismatch as problem:
            raise InputError(
                f"The checkpoint in '{self.run}' does not fit its settings: {problem}. "
                "Undo any change to config.toml or to the environment."
            ) from None
        state = state._replace(storage=checkpoint.storage)
        arrays, prefix = checkpoint.arrays, "simulator/"
        snapshot = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
        return state if fused else self.collector.begin(state, snapshot)

    def _collector(self) -> Collector:
        if isinstance(self.environment, World):
            return WorldCollector(self.loop, self.environment, self.syllabus)
        return HostCollector(self.loop, self.environment)

    def _require_memory(self) -> None:
        replay, free = self.loop.replay, machine.free_memory()
        if self.replay_bytes > 0.9 * free or replay.rows * replay.copies >= 2**31:
            key = "run.steps_per_update" if self.config.on_policy else "run.replay_size"
            raise InputError(
                f"{key} = {replay.rows * replay.copies:,} needs {size(self.replay_bytes)}, and "
                f"{size(free)} of memory is free. "
                f"Lower it to {int(0.5 * free / replay.transition_bytes):,} or less."
            )

    def _notice(self, message: str) -> None:
        if message not in self.noticed:
            self.noticed.add(message)
            notice(message)

    @contextlib.contextmanager
    def _writing(self) -> Any:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Could not save to '{self.run}': {error.strerror}. The last good checkpoint is "
                "kept. Make room, then continue with `coterie resume`."
            ) from None
