"""What every environment offers to training, evaluation and `watch`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from coterie._internal.console import notice
from coterie.spec import Actions, AnyArray, EnvSpec, OptionalArray, View

if TYPE_CHECKING:
    from jaxtyping import Bool, Float32

Frames = Iterable[np.ndarray]  # RGB pictures, each (height, width, 3)

NO_LIMIT = 2**31 - 1  # as `max_steps`
ENDLESS_LIMIT = 1000  # steps after which episodes are cut, if none was seen to end
PROBE_STEPS = 20_000  # of random play, within which an episode must end to be seen to
SLOW_PROBE_SECONDS = 5


class Step(NamedTuple):
    """The result of one step of every copy. Each leaf has the copies as its first axis."""

    reward: Float32[AnyArray, "copies agents"]  # even one that has left may be paid
    next_view: View  # before any reset; terminated agents are not alive, truncated ones are
    done: Bool[AnyArray, " copies"]  # the episode ended, and the copy has been reset
    view: View  # what to act on next
    summed_metrics: dict[str, Float32[AnyArray, " copies"]]  # metrics to sum over an episode
    final_metrics: dict[str, Float32[AnyArray, " copies"]]  # to take from its last step
    parts: Float32[OptionalArray, "copies agents"] = None  # of the reward, if `spec.credit` is set
    diverged: Bool[OptionalArray, " copies"] = None  # a diverged simulation is not learned from
    cut: Bool[OptionalArray, " copies"] = None  # the episode would have gone on past `max_steps`


class CopyLimits(NamedTuple):
    """What a simulator allows, by the names of the `run.` settings that record it."""

    envs: int
    envs_per_process: int | None
    share_envs: bool  # whether evaluation must borrow training's copies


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
    def frames(self) -> Frames:
        """RGB pictures of the first copy's latest step: any number, to play at `fps`."""

    def render(self) -> np.ndarray:
        """An RGB picture of the first copy as it is now."""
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

    kind: ClassVar[Literal["world", "robot", "batch", "pettingzoo"]] = "pettingzoo"
    spec: EnvSpec
    options: Any = None  # a built-in environment's, validated
    horizon: int | None = None  # the longest episode, where that is known
    declared_length: int | None = None  # of an episode, which may yet be exceeded
    fps: float = 25
    takes_turns = False  # whether a step is one agent's move
    eval_copies: int = 16  # how many episodes are worth playing side by side
    # For the language report: by agent, a name for each number in its vector of observations.
    observation_names: Mapping[str, Sequence[str]] = MappingProxyType({})

    @abstractmethod
    def vector_env(self, copies: int, max_steps: int, *, render: bool = False) -> VectorEnv:
        """`copies` of the task, whose episodes are cut after `max_steps` if not over by then.

        `frames` is called only if `render` is set.
        """

    def find_limits(self, wanted: int) -> CopyLimits:
        return CopyLimits(wanted, None, False)

    def keep_to(self, limits: CopyLimits) -> None:  # noqa: B027
        """From now on, open no more copies than a run with these limits does."""

    def episode_limit(self, seen: int | None = None) -> int:
        """The default `max_steps`: beyond every episode's end, unless episodes have none.

        `seen` is the length of an episode, if one has been played already.
        """
        if self.horizon and self.horizon <= NO_LIMIT:
            return max(int(self.horizon), ENDLESS_LIMIT)
        if (length := self.declared_length or seen or self.episode_length()) is None:
            return ENDLESS_LIMIT
        # Good play may last far longer. Coarse steps keep chance out of a run's settings.
        limit = PROBE_STEPS
        while limit < 10 * length:
            limit *= 10
        return limit

    def episode_length(self) -> int | None:
        """Of one seeded episode of random play, or None if it outlasts PROBE_STEPS."""
        remedy, length = "Set run.max_episode_steps to skip this.", 0
        tell_at: float | None = time.monotonic() + SLOW_PROBE_SECONDS
        with self.vector_env(1, NO_LIMIT) as vector_env:
            try:
                for step, _ in islice(random_play(vector_env, self.spec, seed=0), PROBE_STEPS):
                    length += 1
                    if step.done[0]:
                        return length
                    if tell_at and time.monotonic() > tell_at:
                        notice(
                            f"Playing up to {PROBE_STEPS:,} steps to see an episode end. {remedy}"
                        )
                        tell_at = None
            except Exception as error:
                error.add_note(f"In step {length + 1:,} of play to see an episode end. {remedy}")
                raise
        return None

    def space_violations(self, steps: int, seconds: float, seed: int) -> list[dict[str, Any]]:
        """Where brief random play finds values that break the declared spaces, for `check`."""
        return []


def random_play(vector_env: VectorEnv, spec: EnvSpec, seed: int) -> Iterator[tuple[Step, float]]:
    """Reset, then take random legal actions without end. Yields each step and its seconds."""
    rng, view = np.random.default_rng(seed), vector_env.reset(seed)
    while True:
        actions, start = spec.random_actions(view, rng), time.perf_counter()
        step = vector_env.step(actions)
        yield step, time.perf_counter() - start
        view = step.view
