"""What training saves for its user: a line of metrics, and the latest and best policies."""

import contextlib
import importlib.util
from collections.abc import Callable

from coterie.errors import InputError
from coterie.runs.folder import BEST, POLICY, Run
from coterie.runs.records import Record
from coterie.runs.saved_policy import SavedPolicy


class Logger:
    """Resumed from an earlier checkpoint, it keeps what is there until training passes it."""

    def __init__(self, run: Run, tensorboard: bool) -> None:
        self.run, self.tensorboard_writer = run, None
        run.drop_unfinished_line()
        self.last_record = run.last_record
        latest, self.best = self._read(POLICY), self._read(BEST)
        self.policy_age = (latest.step if latest else -1, False)  # its step, and if it was scored
        if tensorboard:
            from tensorboard.summary import Writer

            self.tensorboard_writer = Writer(str(run.path / "tensorboard"))

    def is_best(self, saved: SavedPolicy, score_again: Callable[[SavedPolicy], float]) -> bool:
        """Whether it does as well as the best so far, on the same episodes."""
        if self.best is None or not self.best.trained:
            return True
        if self.best.score_basis != saved.score_basis:
            score = score_again(self.best._replace(sides=saved.sides))
            self.best = self.best._replace(score=score, score_basis=saved.score_basis)
        assert saved.score is not None and self.best.score is not None
        return saved.score >= self.best.score

    def log(self, record: Record, saved: SavedPolicy, is_best: bool) -> None:
        self.save_policy(saved, evaluated=True)
        if is_best:
            saved.save(self.run.path / BEST)
            self.best = saved
        self.run.log(record)
        self.last_record = record
        if self.tensorboard_writer:
            for name, value in record.scalars().items():
                if name != "step":
                    self.tensorboard_writer.add_scalar(name, value, record["step"])
            self.tensorboard_writer.flush()

    def save_policy(self, saved: SavedPolicy, evaluated: bool = False) -> None:
        if (saved.step, evaluated) > self.policy_age:
            saved.save(self.run.path / POLICY)
            self.policy_age = (saved.step, evaluated)

    def close(self) -> None:
        if self.tensorboard_writer:
            self.tensorboard_writer.close()

    def _read(self, name: str) -> SavedPolicy | None:
        with contextlib.suppress(InputError):
            return SavedPolicy.read(self.run.path / name)
        return None


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise InputError("run.tensorboard needs TensorBoard: install the extra `tensorboard`.")
