"""The host's side of training: play a chunk of rounds, then evaluate, save or stop as is due."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

import jax
import numpy as np

from coterie._internal.signals import StopRequested
from coterie.config.schema import Config
from coterie.runs.records import Record
from coterie.training.collectors import Collector
from coterie.training.loop import LoopState

CHUNK_SECONDS = 0.25  # how often the host takes control back from the compiled loop


class Runner(ABC):
    """Drives one run, or several seeds together."""

    config: Config
    collector: Collector
    state: LoopState

    @abstractmethod
    def check(self) -> None:
        """Raise if training has gone wrong."""

    @abstractmethod
    def evaluate(self) -> Record | None:
        """None if this step has a record already."""

    @abstractmethod
    def save(self) -> None: ...

    @property
    def rounds(self) -> int:
        return int(self.state.rounds)

    @property
    def steps(self) -> int:
        return self.rounds * self.config.run.envs

    @property
    def total_rounds(self) -> int:
        return math.ceil(self.config.top.steps / self.config.run.envs)

    def run_to_end(self, on_chunk: Callable[[Record | None], str | None]) -> str:
        """Play to the end, or until `on_chunk` gives a reason to stop. Returns how it ended."""
        settings, chunk, saved_at, outcome = self.config.run, 1, time.monotonic(), None
        try:
            if self.rounds and self.rounds == self._next_evaluation(self.rounds - 1):
                outcome = on_chunk(self.evaluate())  # which a signal may have cut short
            while self.rounds < self.total_rounds and outcome is None:
                due = self._next_evaluation(self.rounds)
                chunk = self.run_chunk(min(self.rounds + chunk, due), chunk)
                self.check()
                outcome = on_chunk(self.evaluate() if self.rounds == due else None)
                if outcome is None and time.monotonic() - saved_at >= settings.checkpoint_seconds:
                    self.save()
                    saved_at = time.monotonic()
            outcome = outcome if outcome and self.rounds < self.total_rounds else "finished"
        except StopRequested:
            outcome = "interrupted"
        self.save()
        return outcome

    def run_chunk(self, until: int, planned: int) -> int:
        """Play up to a round, and give the number of rounds that would suit the next chunk."""
        began, count = time.monotonic(), until - self.rounds
        self.state = jax.block_until_ready(self.collector.run(self.state, until))
        fitting = count * CHUNK_SECONDS / max(time.monotonic() - began, 1e-6)
        return int(np.clip(fitting, 1, 4 * planned))

    def _next_evaluation(self, rounds: int) -> int:
        """The first round after `rounds` at which one is due."""
        every, copies = self.config.run.eval_every, self.config.run.envs
        return min(math.ceil((rounds * copies // every + 1) * every / copies), self.total_rounds)
