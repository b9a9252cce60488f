"""Who listens to whom: how far an action moves when one message is swapped for another."""

from itertools import islice

import numpy as np
from jaxtyping import Float

from coterie.communication.interventions import Intervention, swap_message, unchanged
from coterie.evaluation.evaluator import Evaluator
from coterie.evaluation.players import NewPlayer
from coterie.spec import Actions

PROBES = 12  # steps of an episode at which each sender's message is swapped


def influences(
    evaluator: Evaluator, player: NewPlayer, seed: int, length: int
) -> Float[np.ndarray, "sources agents"]:
    """The mean distance between each listener's two actions. `length` is an episode's."""
    speakers = range(len(evaluator.spec.speakers))
    found = [_of_speaker(evaluator, player, seed, length, index) for index in speakers]
    found += [*_on_channel(evaluator, player, seed, length)] if evaluator.spec.channel else []
    own = [np.arange(len(evaluator.spec.agents)) == source.agent for source in evaluator.sources]
    return np.where(own, 0, found)


def _of_speaker(
    evaluator: Evaluator, player: NewPlayer, seed: int, length: int, index: int
) -> np.ndarray:
    """The environment carries the message, so the same episodes are played twice."""
    delay, symbols = evaluator.spec.speakers[index].delay, evaluator.sources[index].symbols

    def actions_at(time: int, intervention: Intervention) -> tuple[Actions, np.ndarray]:
        last = [*islice(evaluator.play(player, seed, intervention), time + 1)][-1]
        return last.actions, last.scored & (last.time == time)

    distances, counts = np.zeros((2, len(evaluator.spec.agents)))
    latest = max(length - 2 - delay, 0)
    for when in {0, latest // 4, latest // 2}:
        plain, scored = actions_at(when + 1 + delay, unchanged)
        swapped, _ = actions_at(when + 1 + delay, swap_message(when, index, symbols))
        distances += (_distances(plain, swapped) * scored).sum(0)
        counts += scored.sum(0)
    return distances / counts.clip(1)


def _on_channel(evaluator: Evaluator, player: NewPlayer, seed: int, length: int) -> np.ndarray:
    """Listeners are asked what they would do on hearing what the sender said in another episode."""
    senders = [source.agent for source in evaluator.sources if not source.speaker]
    distances, counts = np.zeros((2, len(senders), len(evaluator.spec.agents)))
    for played in islice(evaluator.play(player, seed), 0, length, -(-length // PROBES)):
        for row, sender in enumerate(senders):
            present, heard = played.scored[:, sender], played.heard.copy()
            heard[present, sender] = np.roll(heard[present, sender], 1, axis=0)
            both = played.scored & present[:, None]
            distances[row] += (_distances(played.actions, played.what_if(heard)) * both).sum(0)
            counts[row] += both.sum(0)
    return distances / counts.clip(1)


def _distances(first: Actions, second: Actions) -> Float[np.ndarray, "copies agents"]:
    pairs = zip(first, second, strict=True)
    return np.concatenate([np.linalg.norm(a - b, axis=-1) for a, b in pairs], axis=1)
