"""What every environment offers to training, evaluation and `watch`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from coterie.spec import Actions, EnvSpec, View

CUT = "cut"  # the total that counts episodes cut at `max_steps`


class Step(NamedTuple):
    """What one step did to every copy. Each leaf has the copies as its first axis."""

    reward: Any  # float32 (agents,); 0 for agents that did not act
    next_view: View  # before any reset; terminated agents are not alive, truncated ones are
    done: Any  # bool: the episode ended, and the copy has been reset
    view: View  # what to act on next
    totals: dict[str, Any]  # float32 figures to sum over an episode, such as collisions
    finals: dict[str, Any]  # float32 figures of which an episode's last counts, such as success
    parts: Any = None  # float32 (agents,), where `spec.credit` is set
    diverged: Any = None  # bool: the simulation diverged, so this step must not be learned from


class VectorEnv(ABC):
    """Copies of an environment, stepped together from Python.

    Arrays that it returns are the caller's: later calls never write to them.
    """

    @abstractmethod
    def reset(self, seed: int) -> View:
        """Start an episode in every copy. All that follows depends on `seed` and actions alone."""

    @abstractmethod
    def step(self, actions: Actions) -> Step:
        """Step every copy, and reset those that end. Moves beyond [-1, 1] are clipped."""

    @abstractmethod
    def frames(self) -> Iterable[np.ndarray]:
        """RGB pictures of the first copy's latest step: any number, to play at `fps`."""

    def picture(self) -> np.ndarray:
        """The first copy as it is now."""
        return [*self.frames()][-1]

    def snapshot(self) -> dict[str, np.ndarray] | None:
        """All that `restore` needs to go on exactly, or None if that cannot be saved."""
        return None

    def restore(self, snapshot: dict[str, np.ndarray]) -> View:
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release processes and graphics."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Environment(ABC):
    """A task with its options fixed."""

    kind: ClassVar[Literal["world", "robot", "pettingzoo"]] = "pettingzoo"
    spec: EnvSpec
    options: Any = None  # a built-in environment's, validated
    horizon: int | None = None  # the longest episode, where that is known
    fps: float = 25
    eval_copies: int = 16  # how many episodes are worth playing side by side

    @abstractmethod
    def vector_env(self, copies: int, max_steps: int, *, render: bool = False) -> VectorEnv:
        """`copies` of the task, whose episodes are cut after `max_steps` if not over by then.

        `frames` is called only if `render` is set.
        """
