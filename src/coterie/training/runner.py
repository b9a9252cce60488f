"""The host's side of training: play a chunk of rounds, then evaluate, save or stop as is due."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from coterie.config.schema import Config
from coterie.training.collectors import Collector
from coterie.training.loop import State

Record = dict[str, Any]

CHUNK_SECONDS = 0.25  # how often the host looks up from the loop


class Runner(ABC):
    """One run, or several in step."""

    config: Config
    collector: Collector
    state: State

    @abstractmethod
    def check(self) -> None:
        """Raise if training has gone wrong."""

    @abstractmethod
    def evaluate(self) -> Record: ...

    @abstractmethod
    def save(self) -> None: ...

    @property
    def rounds(self) -> int:
        return int(self.state.rounds)

    @property
    def steps(self) -> int:
        return self.rounds * self.config.run.envs

    @property
    def total(self) -> int:
        """The rounds to play in all."""
        return math.ceil(self.config.top.steps / self.config.run.envs)

    def play(self, watch: Callable[[Record | None], str | None]) -> str:
        """Play to the end, or until `watch` gives a reason to stop. Returns how it ended."""
        settings, chunk, saved_at, outcome = self.config.run, 1, time.monotonic(), None
        while self.rounds < self.total and outcome is None:
            due = (self.steps // settings.eval_every + 1) * settings.eval_every
            stop = min(math.ceil(due / settings.envs), self.total)
            chunk = self.chunk(min(self.rounds + chunk, stop), chunk)
            self.check()
            outcome = watch(self.evaluate() if self.rounds == stop else None)
            if outcome is None and time.monotonic() - saved_at >= settings.checkpoint_seconds:
                self.save()
                saved_at = time.monotonic()
        self.save()
        return outcome if outcome and self.rounds < self.total else "finished"

    def chunk(self, until: int, planned: int) -> int:
        """Play up to a round, and give the number of rounds that would suit the next chunk."""
        began, count = time.monotonic(), until - self.rounds
        self.state = jax.block_until_ready(self.collector.run(self.state, until))
        suits = count * CHUNK_SECONDS / max(time.monotonic() - began, 1e-6)
        return int(np.clip(suits, 1, 4 * planned))
