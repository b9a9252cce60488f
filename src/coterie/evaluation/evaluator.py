"""Playing episodes in any environment, and their scores."""

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from coterie._internal.signals import StopRequested
from coterie.communication.interventions import Intervention, intervene
from coterie.communication.lexicon import count_symbols
from coterie.envs.base import Environment, Step, VectorEnv
from coterie.evaluation.players import NewPlayer
from coterie.losses import team_mean
from coterie.runs.records import INCIDENTS, OWN_KEYS, add_metrics
from coterie.spec import Actions, AnyArray, View

SymbolCounts = list[Float[np.ndarray, "time goals symbols"]]  # one for each speaker
Borrowed = tuple[VectorEnv, int]  # copies that another owns, and how many they are


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    said: SymbolCounts


class PlayedStep(NamedTuple):
    time: int
    view: View
    actions: Actions  # as chosen, before any intervention
    step: Step
    scored: Bool[np.ndarray, "copies agents"]  # who acted, in an episode that is being scored


class Evaluator:
    """Plays the same episodes, as often as asked, with whichever player."""

    def __init__(
        self,
        environment: Environment,
        episodes: int,
        max_steps: int,
        *,
        render: bool = False,
        stop: threading.Event | None = None,
        borrowed: Borrowed | None = None,
    ) -> None:
        self.spec, self.episodes, self.stop = environment.spec, episodes, stop
        batches = 1 + (episodes - 1) // (1 if render else environment.eval_copies)
        # Shuffling messages takes a second copy.
        copies = max(-(-episodes // batches), 1 if render or not self.spec.speakers else 2)
        self.env, self.copies = borrowed or (
            environment.vector_env(copies, max_steps, render=render),
            copies,
        )
        self._is_borrowed, self._pays_absent = bool(borrowed), environment.kind == "pettingzoo"

    def close(self) -> None:
        if not self._is_borrowed:
            self.env.close()

    def play(
        self, new_player: NewPlayer, seed: int, intervention: Intervention | None = None
    ) -> Iterator[PlayedStep]:
        """All copies start an episode together, so that short episodes are not over-counted."""
        for first in range(0, self.episodes, self.copies):
            seeds = np.random.SeedSequence([seed, first])
            view = self.env.reset(int(seeds.generate_state(1)[0]))
            act = new_player(np.random.default_rng(seeds.spawn(1)[0]))
            running, time = first + np.arange(self.copies) < self.episodes, 0
            while running.any():
                if self.stop and self.stop.is_set():
                    raise StopRequested
                actions = act(view)
                sent = (
                    intervene(self.spec, actions, time, intervention) if intervention else actions
                )
                step = self.env.step(sent)
                yield PlayedStep(time, view, actions, step, view.alive & running[:, None])
                view, running, time = step.view, running & ~step.done, time + 1

    def score(
        self, new_player: NewPlayer, seed: int, intervention: Intervention | None = None
    ) -> Evaluation:
        batches: list[dict[tuple[str, str], Any]] = []  # sums for each copy's episode
        said: dict[int, list[np.ndarray]] = {}  # by time
        for played in self.play(new_player, seed, intervention):
            if played.time == 0:
                batches.append({})
                joined = played.scored
            joined = played.scored | (
                joined & played.scored.any(1, keepdims=True) & self._pays_absent
            )
            for key, term in _terms(played, played.scored | (joined & (played.step.reward != 0))):
                batches[-1][key] = batches[-1].get(key, 0.0) + term
            time, tables = (
                played.time,
                count_symbols(self.spec, played.view, played.actions, played.scored),
            )
            said[time] = [*map(np.add, said[time], tables)] if time in said else tables
        found: dict[str, dict[str, np.ndarray]] = {"own": {}, "env": {}}
        for owner, name in dict.fromkeys(key for sums in batches for key in sums):
            by_batch = [sums.get((owner, name), np.zeros(self.copies)) for sums in batches]
            found[owner][name] = np.concatenate(by_batch)[: self.episodes]
        returns, by_agent = found["own"].pop("return"), found["own"].pop("agent_returns").mean(0)
        own, env = ({k: float(v.mean(dtype=float)) for k, v in x.items()} for x in found.values())
        scores = {
            "episodes": self.episodes,
            "return_mean": float(returns.mean()),
            "return_std": float(returns.std()),
            "return_sum": float(by_agent.sum()),
            "agent_returns": dict(zip(self.spec.agents, by_agent.tolist(), strict=True)),
        }
        by_speaker = [np.stack(tables) for tables in zip(*said.values(), strict=True)]
        return Evaluation(dict(add_metrics(scores | own, env, "env_", OWN_KEYS)), by_speaker)


def main_scores(scores: dict[str, Any]) -> dict[str, float]:
    return {name: scores[name] for name in ("return_mean", "success") if name in scores}


def _terms(
    played: PlayedStep, paid: Bool[np.ndarray, "copies agents"]
) -> Iterator[tuple[tuple[str, str], AnyArray]]:
    """What a step adds to each copy's sums: Coterie's own, and the environment's.

    `paid` are the agents that acted, and any that earn something after they have left.
    """
    step, running = played.step, played.scored.any(1)
    rewards, ends = np.where(paid, step.reward, 0).astype(float), running & step.done
    yield ("own", "return"), team_mean(rewards.T, paid.T)
    yield ("own", "agent_returns"), rewards
    yield ("own", "episode_length"), running * 1.0
    for name in INCIDENTS:
        if (flags := getattr(step, name)) is not None:
            yield ("own", name), flags * ends
    for metrics, counted in ((step.summed_metrics, running), (step.final_metrics, ends)):
        for name, values in metrics.items():
            yield ("env", name), np.where(counted, values, 0)
