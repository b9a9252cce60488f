"""What each evaluation saves: a line of metrics, and the latest and best policies."""

import contextlib
import importlib.util
import math
from collections.abc import Mapping
from typing import Any

from coterie.errors import InputError
from coterie.runs.folder import BEST, POLICY, Run
from coterie.runs.saved_policy import SavedPolicy


class Logger:
    def __init__(self, run: Run, step: int, tensorboard: bool) -> None:
        self.run, self.best, self.tensorboard_writer = run, -math.inf, None
        run.rewind(step)
        with contextlib.suppress(InputError):
            self.best = SavedPolicy.load(run, best=True).score or 0.0
        if tensorboard:
            from tensorboard.summary import Writer

            self.tensorboard_writer = Writer(str(run.path / "tensorboard"))

    def log(self, record: Mapping[str, Any], saved: SavedPolicy) -> None:
        saved.save(self.run.path / POLICY)
        if record["return_mean"] > self.best:
            self.best = record["return_mean"]
            saved.save(self.run.path / BEST)
        self.run.log(record)
        if self.tensorboard_writer:
            for name, value in record.items():
                if isinstance(value, int | float) and name != "step":
                    self.tensorboard_writer.add_scalar(name, float(value), record["step"])
            self.tensorboard_writer.flush()

    def close(self) -> None:
        if self.tensorboard_writer:
            self.tensorboard_writer.close()


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise InputError("run.tensorboard needs TensorBoard: install the extra `tensorboard`.")
