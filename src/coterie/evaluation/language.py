"""Is there a language, and does anyone listen? A tidy matrix alone shows neither."""

from itertools import islice
from typing import Any

import numpy as np

from coterie.communication.interventions import INTERVENTIONS, Intervention, swap_symbol
from coterie.communication.lexicon import lexicon_metrics, mutual_information
from coterie.evaluation.evaluator import Evaluator, main_scores
from coterie.evaluation.players import NewPlayer
from coterie.spec import Actions

UNINFORMATIVE = 0.05  # bits
IGNORED = 0.01  # a message that changes the others' actions by less is not listened to


def language_report(evaluator: Evaluator, player: NewPlayer, seed: int) -> dict[str, Any]:
    played = {name: evaluator.score(player, seed, how) for name, how in INTERVENTIONS.items()}
    speakers = zip(evaluator.spec.speakers, played["normal"].said, strict=True)
    agents, findings = {}, []
    for index, (speaker, said) in enumerate(speakers):
        per_step, weights = [mutual_information(table) for table in said], said.sum((1, 2))
        metrics = agents[speaker.agent] = {
            "goals": list(speaker.goals),
            **lexicon_metrics(said.sum(0)),
            "mutual_information": float(np.dot(per_step, weights) / max(weights.sum(), 1)),
            "mutual_information_per_step": per_step,
            "influence": influence(evaluator, player, seed, index, len(said)),
        }
        if metrics["constant"]:
            findings.append(f"{speaker.agent} is constant: it always says the same symbol.")
        elif metrics["mutual_information"] < UNINFORMATIVE:
            findings.append(f"What {speaker.agent} says tells nothing of its goal.")
        if metrics["influence"] < IGNORED:
            findings.append(f"Nobody listens to {speaker.agent}: its symbols change no action.")
    scores = {name: main_scores(found) for name, (found, _) in played.items()}
    return {"agents": agents, "messages": scores, "findings": findings}


def influence(evaluator: Evaluator, player: NewPlayer, seed: int, index: int, length: int) -> float:
    """How far the others' next actions move when one message is swapped for another symbol.

    The same episodes are played twice, so the swap is the only cause. It is the mean distance
    between the two actions of the listener who moves most, over three times in the episode.
    """
    spec, speaker = evaluator.spec, evaluator.spec.speakers[index]

    def actions_at(time: int, intervention: Intervention | None) -> tuple[Actions, np.ndarray]:
        last = [*islice(evaluator.play(player, seed, intervention), time + 1)][-1]
        return last.actions, last.scored & (last.time == time)

    distances, counts = np.zeros(len(spec.agents)), np.zeros(len(spec.agents))
    latest = max(length - 2 - speaker.delay, 0)
    for when in {0, latest // 4, latest // 2}:
        heard = when + 1 + speaker.delay
        plain, scored = actions_at(heard, None)
        swapped, _ = actions_at(heard, swap_symbol(when, index))
        changes = [np.linalg.norm(a - b, axis=-1) for a, b in zip(plain, swapped, strict=True)]
        distances += (np.concatenate(changes, axis=1) * scored).sum(0)
        counts += scored.sum(0)
    others = np.delete(distances / np.maximum(counts, 1), spec.agents.index(speaker.agent))
    return float(others.max(initial=0))
