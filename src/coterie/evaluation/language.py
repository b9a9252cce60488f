"""Is there a language, and does anyone listen? A tidy matrix alone shows neither."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from coterie.communication.lexicon import describe, mutual_information
from coterie.evaluation.evaluator import CHANNELS, Channel, Evaluator, Player
from coterie.spec import Actions, EnvSpec, View

CONSTANT = 0.99  # a speaker who says one symbol this often is constant
UNINFORMATIVE = 0.05  # bits
IGNORED = 0.01  # a message that changes the others' actions by less is not listened to

Cast = Callable[[], Player]


def study(trial: Evaluator, player: Cast, seed: int) -> dict[str, Any]:
    spec = trial.spec
    played = {name: trial.score(player, seed, channel) for name, channel in CHANNELS.items()}
    agents, findings = {}, []
    for number, (speaker, said) in enumerate(zip(spec.speakers, played["normal"][1], strict=True)):
        per_step = [mutual_information(table) for table in said]
        weights, usage = said.sum((1, 2)), said.sum((0, 1))
        figures = agents[speaker.agent] = {
            "goals": list(speaker.goals),
            **describe(said.sum(0)),
            "mutual_information": float(np.dot(per_step, weights) / max(weights.sum(), 1)),
            "mutual_information_per_step": per_step,
            "influence": influence(trial, player, seed, number, len(said)),
            "constant": bool(usage.max() >= CONSTANT * usage.sum()),
        }
        if figures["constant"]:
            findings.append(f"{speaker.agent} is constant: it always says the same symbol.")
        elif figures["mutual_information"] < UNINFORMATIVE:
            findings.append(f"What {speaker.agent} says tells nothing of its goal.")
        if figures["influence"] < IGNORED:
            findings.append(f"Nobody listens to {speaker.agent}: its symbols change no action.")
    scores = {name: _outcome(found) for name, (found, _) in played.items()}
    return {"agents": agents, "messages": scores, "findings": findings}


def influence(trial: Evaluator, player: Cast, seed: int, number: int, length: int) -> float:
    """How far the others' next actions move when one message is swapped for another symbol.

    The same episodes are played twice, so the swap is the only cause. It is the mean distance
    between the two actions of the listener who moves most, over three moments of the episode.
    """
    spec, speaker = trial.spec, trial.spec.speakers[number]

    def actions_at(time: int, channel: Channel | None) -> tuple[Actions, np.ndarray]:
        moment = [*islice(trial.play(player, seed, channel), time + 1)][-1]
        return moment.actions, moment.counts & (moment.time == time)

    def swap_at(when: int) -> Channel:
        def channel(time: int, who: int, said: np.ndarray) -> np.ndarray:
            if (time, who) != (when, number):
                return said
            shifts = 1 + np.arange(len(said)) % max(said.shape[1] - 1, 1)
            return np.stack([np.roll(row, shift) for row, shift in zip(said, shifts, strict=True)])

        return channel

    moved, counted = np.zeros(len(spec.agents)), np.zeros(len(spec.agents))
    last = max(length - 2 - speaker.delay, 0)
    for when in {0, last // 4, last // 2}:
        heard = when + 1 + speaker.delay
        (plain, counts), (swapped, _) = actions_at(heard, None), actions_at(heard, swap_at(when))
        changes = [np.linalg.norm(a - b, axis=-1) for a, b in zip(plain, swapped, strict=True)]
        moved += (np.concatenate(changes, axis=1) * counts).sum(0)
        counted += counts.sum(0)
    others = np.delete(moved / np.maximum(counted, 1), spec.agents.index(speaker.agent))
    return float(others.max(initial=0))


def cross_play(trial: Evaluator, players: Sequence[Cast], seed: int) -> dict[str, Any]:
    """Scores when every second agent comes from the other run, averaged over both seatings."""
    spec = trial.spec
    lexicons = [[said.sum(0) for said in trial.score(player, seed)[1]] for player in players]
    outcomes: dict[str, list[dict[str, float]]] = {"as_trained": [], "relabelled": []}
    for first in (0, 1):
        seats = (first + np.arange(len(spec.agents))) % 2
        # Each speaker is translated into the symbols that its counterpart uses for the same goals.
        dictionaries = [
            relabelling(lexicons[home][number], lexicons[1 - home][number])
            for number, home in enumerate(seats[spec.agents.index(s.agent)] for s in spec.speakers)
        ]
        team = _mixed(spec, players, seats)
        for name, channel in (("as_trained", None), ("relabelled", _translator(dictionaries))):
            outcomes[name].append(_outcome(trial.score(team, seed, channel)[0]))
    return {name: {k: (a[k] + b[k]) / 2 for k in a} for name, (a, b) in outcomes.items()}


def relabelling(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """From (goals, symbols) counts, the permutation that best turns our symbols into theirs."""
    _, partners = linear_sum_assignment(ours.T @ theirs, maximize=True)
    return np.eye(len(partners), dtype=np.float32)[partners]


def _translator(dictionaries: Sequence[np.ndarray]) -> Channel:
    return lambda time, speaker, said: said @ dictionaries[speaker]


def _mixed(spec: EnvSpec, players: Sequence[Cast], seats: np.ndarray) -> Cast:
    def cast() -> Player:
        ours, theirs = (player() for player in players)

        def act(view: View) -> Actions:
            both = zip(spec.slices, ours(view), theirs(view), strict=True)
            return tuple(np.where(seats[agents, None], b, a) for agents, a, b in both)

        return act

    return cast


def _outcome(scores: dict[str, Any]) -> dict[str, float]:
    return {name: scores[name] for name in ("return_mean", "success") if name in scores}
