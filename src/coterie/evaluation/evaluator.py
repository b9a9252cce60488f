"""Playing episodes in any environment, and their scores."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from coterie._internal.signals import StopRequested
from coterie.communication.interventions import Intervention, Said, unchanged
from coterie.communication.lexicon import count_symbols
from coterie.communication.sources import message_sources, read_messages, with_messages
from coterie.envs.base import Environment, Step, VectorEnv
from coterie.evaluation.players import NewPlayer
from coterie.losses import team_mean
from coterie.runs.records import INCIDENTS, OWN_KEYS, add_metrics
from coterie.spec import Actions, AnyArray, Channel, View
from coterie.spec.channel import SILENCE, Messages

SymbolCounts = list[Float[np.ndarray, "time goals symbols"]]  # one for each speaker
Borrowed = tuple[VectorEnv, int]  # copies that another owns, and how many they are


class Evaluation(NamedTuple):
    scores: dict[str, Any]
    said: SymbolCounts
    by_episode: dict[str, Float[np.ndarray, " episodes"]]  # the return, length and any success


class PlayedStep(NamedTuple):
    time: int
    view: View
    actions: Actions  # as chosen, before any intervention
    step: Step
    running: Bool[np.ndarray, " copies"]  # which are in an episode that is being scored
    said: list[Said]  # by each source, before any intervention
    heard: Messages  # what arrived on any channel
    what_if: Callable[[Messages], Actions]  # the actions, had other messages arrived

    @property
    def scored(self) -> Bool[np.ndarray, "copies agents"]:
        """Who acted, in such an episode."""
        return self.view.alive & self.running[:, None]


class Evaluator:
    """Plays the same episodes, as often as asked, with whichever player."""

    def __init__(
        self,
        environment: Environment,
        episodes: int,
        max_steps: int,
        *,
        channel: Channel | None = None,
        render: bool = False,
        stop: threading.Event | None = None,
        borrowed: Borrowed | None = None,
    ) -> None:
        self.spec, self.episodes = replace(environment.spec, channel=channel), episodes
        self.sources, self.stop = message_sources(self.spec), stop
        self.observation_names = environment.observation_names
        batches = 1 + (episodes - 1) // (1 if render else environment.eval_copies)
        # Shuffling messages takes a second copy.
        copies = max(-(-episodes // batches), 1 if render or not self.sources else 2)
        self.env, self.copies = borrowed or (
            environment.vector_env(copies, max_steps, render=render),
            copies,
        )
        self._is_borrowed, self._pays_absent = bool(borrowed), environment.kind == "pettingzoo"

    def close(self) -> None:
        if not self._is_borrowed:
            self.env.close()

    def play(
        self, new_player: NewPlayer, seed: int, intervention: Intervention = unchanged
    ) -> Iterator[PlayedStep]:
        """All copies start an episode together, so that short episodes are not over-counted."""
        for first in range(0, self.episodes, self.copies):
            seeds = np.random.SeedSequence([seed, first])
            view = self.env.reset(int(seeds.generate_state(1)[0]))
            player_rng, channel_rng = map(np.random.default_rng, seeds.spawn(2))
            decide = new_player(player_rng)
            running, time = first + np.arange(self.copies) < self.episodes, 0
            while running.any():
                if self.stop and self.stop.is_set():
                    raise StopRequested
                (sent, act), alter = decide(view), partial(intervention, time)
                heard = None if sent is None else self._arrived(sent, view, alter, channel_rng)
                said = self.said(sent, actions := act(heard))
                spoken = [alter(*x) for x in enumerate(said[: len(self.spec.speakers)])]
                step = self.env.step(with_messages(self.spec, actions, spoken))
                yield PlayedStep(time, view, actions, step, running, said, heard, act)
                view, running, time = step.view, running & ~step.done, time + 1

    def said(self, sent: Messages, actions: Actions) -> list[Said]:
        """Each source's message, from those sent on the channel and the actions."""
        on_channel = [sent[:, source.agent] for source in self.sources if not source.speaker]
        return [*read_messages(self.spec, actions), *on_channel]

    def _arrived(
        self, sent: Messages, view: View, alter: Callable[..., Said], rng: np.random.Generator
    ) -> Messages:
        assert self.spec.channel
        altered, absent = np.full(sent.shape, SILENCE, np.int32), ~view.alive[..., None]
        for index, source in enumerate(self.sources):
            if not source.speaker:
                altered[:, source.agent] = alter(index, sent[:, source.agent])
        interference = rng.random((*view.alive.shape, 1 + sent.shape[-1]))
        return self.spec.channel.transmit(np.where(absent, SILENCE, altered), interference)

    def score(
        self, new_player: NewPlayer, seed: int, intervention: Intervention = unchanged
    ) -> Evaluation:
        batches: list[dict[tuple[str, str], Any]] = []  # sums for each copy's episode
        said: dict[int, list[np.ndarray]] = {}  # by time
        messages = chances = 0  # on the channel
        for played in self.play(new_player, seed, intervention):
            if played.time == 0:
                batches.append({})
                joined = played.scored
            joined = played.scored | (joined & played.running[:, None] & self._pays_absent)
            for key, term in _terms(played, played.scored | (joined & (played.step.reward != 0))):
                batches[-1][key] = batches[-1].get(key, 0.0) + term
            time, tables = (
                played.time,
                count_symbols(self.spec, played.view, played.actions, played.scored),
            )
            for source, message in zip(self.sources, played.said, strict=True):
                present = played.scored[:, source.agent] & (not source.speaker)
                chances += present.sum()
                messages += (present & (message[:, 0] != SILENCE)).sum()
            said[time] = [*map(np.add, said[time], tables, strict=True)] if time in said else tables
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
        if self.spec.channel:
            speaking = float(messages / max(chances, 1))
            own |= {
                "speaking": speaking,
                "bits_per_step": self.spec.channel.bits_per_step(speaking),
            }
        by_speaker = [np.stack(tables) for tables in zip(*said.values(), strict=True)]
        scores = dict(add_metrics(scores | own, env, "env_", OWN_KEYS))
        return Evaluation(scores, by_speaker, found["env"] | found["own"] | {"return": returns})


def main_scores(scores: dict[str, Any]) -> dict[str, float]:
    return {name: scores[name] for name in ("return_mean", "success") if name in scores}


def _terms(
    played: PlayedStep, paid: Bool[np.ndarray, "copies agents"]
) -> Iterator[tuple[tuple[str, str], AnyArray]]:
    """What a step adds to each copy's sums: Coterie's own, and the environment's.

    `paid` are the agents that acted, and any that earn something after they have left.
    """
    step, running = played.step, played.running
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
