"""What each evaluation leaves behind: a line of metrics, and the latest and best policies."""

import contextlib
import importlib.util
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from coterie.communication.lexicon import describe, overall
from coterie.errors import InputError
from coterie.runs.folder import BEST, POLICY, Run
from coterie.runs.policy import SavedPolicy
from coterie.spec import EnvSpec
from coterie.training.loop import State


class Logger:
    def __init__(self, run: Run, step: int, tensorboard: bool) -> None:
        self.run, self.best, self.board = run, -math.inf, None
        run.rewind(step)
        with contextlib.suppress(InputError):
            self.best = SavedPolicy.load(run, best=True).score or 0.0
        if tensorboard:
            from tensorboard.summary import Writer

            self.board = Writer(str(run.path / "tensorboard"))

    def add(self, record: Mapping[str, Any], saved: SavedPolicy) -> None:
        saved.save(self.run.path / POLICY)
        if record["return_mean"] > self.best:
            self.best = record["return_mean"]
            saved.save(self.run.path / BEST)
        self.run.log(record)
        if self.board:
            for name, value in record.items():
                if isinstance(value, int | float) and name != "step":
                    self.board.add_scalar(name, float(value), record["step"])
            self.board.flush()

    def close(self) -> None:
        if self.board:
            self.board.close()


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise InputError("run.tensorboard needs TensorBoard: install the extra `tensorboard`.")


def record_of(
    spec: EnvSpec, state: State, scores: Mapping[str, Any], said: list[np.ndarray]
) -> dict[str, Any]:
    """An evaluation's scores and symbols, with those of training since the one before."""
    record: dict[str, Any] = {
        "episodes": int(state.tally.episodes),
        "updates": int(state.learner.updates),
    }
    if state.stage is not None:
        record["stage"] = state.stage
    played = {name: value for name, value in scores.items() if name != "episodes"}
    sampled = jax.device_get(state.tally.recent["symbols"])
    return record | played | state.tally.means() | _language(spec, said, sampled)


def _language(spec: EnvSpec, greedy: list[np.ndarray], sampled: list[np.ndarray]) -> dict[str, Any]:
    """The figures for the symbols of greedy play, and for those sampled in training."""
    if not spec.speakers:
        return {}
    played, trained = [describe(t.sum(0)) for t in greedy], [describe(t) for t in sampled]
    speakers = zip(spec.speakers, played, trained, strict=True)
    return {
        **overall(played),
        **overall(trained, "sampled_"),
        "language": {s.agent: {**figures, "sampled": other} for s, figures, other in speakers},
    }
