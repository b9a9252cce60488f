"""Greedy play, in any environment, and its scores."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from coterie._internal.compilation import compiled
from coterie.communication.lexicon import count_symbols
from coterie.envs.base import Environment, Step
from coterie.nets.team import Memory, Team, forget
from coterie.spec import Actions, EnvSpec, View

Player = Callable[[View], Actions]
"""Acts for all copies. A new one is made for each wave of episodes, so it may remember."""

Channel = Callable[[int, int, np.ndarray], np.ndarray]
"""From the time, a speaker's number and its (copies, symbols) messages to what is sent instead."""

CHANNELS: dict[str, Channel | None] = {
    "normal": None,
    "mute": lambda time, speaker, said: np.zeros_like(said),
    # Episodes are independent, so the neighbouring copy's is as good as a random one.
    "shuffle": lambda time, speaker, said: np.roll(said, 1, axis=0),
}

RESERVED = (
    *("return", "return_mean", "return_std", "agent_returns", "episode_length", "episodes"),
    *("step", "seconds", "updates", "stage"),
)


class Moment(NamedTuple):
    time: int
    view: View
    actions: Actions  # as chosen, before the channel
    step: Step
    counts: np.ndarray  # bool (copies, agents): acted, in an episode that is being scored


class Greedy:
    """A team as a `Player`."""

    def __init__(self, team: Team, spec: EnvSpec) -> None:
        self.team, self.spec = jax.device_put(team), spec
        self.memory: Memory = ()

    def __call__(self, view: View) -> Actions:
        memory = self.memory or self.team.blank_memory(self.spec, len(view.alive))
        actions, memory = jax.device_get(_greedy()(self.team, view.observations, memory))
        self.memory = forget(memory, self.spec, view.alive)
        return actions


class Evaluator:
    """Plays the same episodes, as often as asked, with whichever team."""

    def __init__(
        self, environment: Environment, episodes: int, max_steps: int, *, render: bool = False
    ) -> None:
        self.spec, self.episodes = environment.spec, episodes
        waves = 1 + (episodes - 1) // (1 if render else environment.eval_copies)
        # Shuffling messages takes a second copy.
        self.copies = max(-(-episodes // waves), 1 if render or not self.spec.speakers else 2)
        self.simulator = environment.vector_env(self.copies, max_steps, render=render)

    def close(self) -> None:
        self.simulator.close()

    def play(
        self, player: Callable[[], Player], seed: int, channel: Channel | None = None
    ) -> Iterator[Moment]:
        """Each copy plays one episode a wave, so that short episodes are not over-counted."""
        for first in range(0, self.episodes, self.copies):
            view = self.simulator.reset(
                int(np.random.SeedSequence([seed, first]).generate_state(1)[0])
            )
            running, act, time = first + np.arange(self.copies) < self.episodes, player(), 0
            while running.any():
                actions = act(view)
                step = self.simulator.step(self._sent(actions, time, channel))
                yield Moment(time, view, actions, step, view.alive & running[:, None])
                view, running, time = step.view, running & ~step.done, time + 1

    def score(
        self, player: Callable[[], Player], seed: int, channel: Channel | None = None
    ) -> tuple[dict[str, Any], list[np.ndarray]]:
        """What `eval` prints, and each speaker's (time, goals, symbols) counts."""
        waves: list[dict[str, Any]] = []
        said: list[list[np.ndarray]] = []
        for time, view, actions, step, counts in self.play(player, seed, channel):
            if time == 0:
                waves.append({})
            sums, running = waves[-1], counts.any(1)
            rewards = np.where(counts, step.reward, 0).astype(float)
            ends = running & step.done
            gains = {
                "return": rewards.sum(1) / np.maximum(counts.sum(1), 1),
                "agent_returns": rewards,
                "episode_length": running * 1.0,
                **{_own(name): values * running for name, values in step.totals.items()},
                **{_own(name): values * ends for name, values in step.finals.items()},
            }
            sums.update({name: sums.get(name, 0.0) + gain for name, gain in gains.items()})
            tables = count_symbols(self.spec, view, actions, counts)
            said[time : time + 1] = [
                [a + b for a, b in zip(said[time], tables, strict=True)]
                if time < len(said)
                else tables
            ]
        found = {k: np.concatenate([wave[k] for wave in waves])[: self.episodes] for k in waves[0]}
        returns, by_agent = found.pop("return"), found.pop("agent_returns").mean(0).tolist()
        scores = {
            "episodes": self.episodes,
            "return_mean": float(returns.mean()),
            "return_std": float(returns.std()),
            "agent_returns": dict(zip(self.spec.agents, by_agent, strict=True)),
        }
        figures = {k: float(v.mean(dtype=float)) for k, v in found.items()}
        return scores | figures, [np.stack(tables) for tables in zip(*said, strict=True)]

    def _sent(self, actions: Actions, time: int, channel: Channel | None) -> Actions:
        if channel is None:
            return actions
        actions = tuple(np.array(group) for group in actions)
        for number, speaker in enumerate(self.spec.speakers):
            group, place, branch = self.spec.message(speaker)
            said = actions[group][:, place, branch.columns]
            said[:] = channel(time, number, said)
        return actions


def _own(name: str) -> str:
    """An environment's figure, under a name that displaces none of a record's."""
    return f"env_{name}" if name in RESERVED else name


@functools.cache
def _greedy() -> Callable[..., Any]:
    return compiled(Team.greedy)
