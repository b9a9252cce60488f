"""Is there a language, what does it tell, and does it help? A tidy matrix alone shows none."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from coterie._internal.console import format_number, symbol_name
from coterie.communication.dictionary import Variable, information, meanings
from coterie.communication.interventions import INTERVENTIONS
from coterie.communication.lexicon import (
    CONSTANT,
    entropy,
    joint_counts,
    lexicon_metrics,
    mutual_information,
)
from coterie.communication.sources import spell
from coterie.evaluation.evaluator import Evaluation, Evaluator, main_scores
from coterie.evaluation.listening import influences
from coterie.evaluation.players import NewPlayer
from coterie.evaluation.speech import Speech, record_speech
from coterie.spec.channel import SILENCE

IGNORED = 0.01  # a message that changes the others' actions by less is not listened to
TRANSCRIPT_STEPS = 100
SOLVED = 0.9  # a success above which it no longer tells two teams apart


def language_report(evaluator: Evaluator, player: NewPlayer, seed: int) -> dict[str, Any]:
    played = {name: evaluator.score(player, seed, how) for name, how in INTERVENTIONS.items()}
    normal, agents, findings = played["normal"], {}, list[str]()
    length = int(normal.by_episode["episode_length"].max())
    influence = influences(evaluator, player, seed, length)
    for speech in record_speech(evaluator, evaluator.play(player, seed)):
        index = evaluator.sources.index(source := speech.source)
        moved = dict(zip(evaluator.spec.agents, influence[index].tolist(), strict=True))
        metrics = agents[source.name] = {
            **(_against_goals(speech, normal.said[index]) if source.speaker else {}),
            **_against_observations(speech),
            "influence": max(moved.values()),
            "listeners": {agent: x for agent, x in moved.items() if x >= IGNORED},
        }
        findings += _findings(source.name, metrics)
    return {
        "agents": agents,
        "messages": {name: main_scores(found.scores) for name, found in played.items()},
        "findings": [*findings, *_unless_messages_help(normal, played["shuffle"])],
        "transcript": transcript(evaluator, player, seed),
    }


def transcript(evaluator: Evaluator, player: NewPlayer, seed: int) -> list[dict[str, str | None]]:
    """For each step of one episode, what each source that is present says."""
    steps = []
    for played in islice(evaluator.play(player, seed), TRANSCRIPT_STEPS):
        sources = zip(evaluator.sources, played.said, strict=True)
        steps.append({s.name: spell(said[0]) for s, said in sources if played.scored[0, s.agent]})
        if played.step.done[0]:
            break
    return steps


def _against_goals(speech: Speech, counts: np.ndarray) -> dict[str, Any]:
    """The thesis's metrics, for a speaker whose goals the environment declares."""
    assert speech.source.speaker
    (_, labels), length = speech.whole_messages, speech.source.length
    steps = [speech.times == time for time in np.unique(speech.times)]
    per_step = [mutual_information(joint_counts(speech.goals[x], labels[x])) for x in steps]
    at_its_time = _joint_labels(speech.times, labels)  # a code may change over the episode
    pooled = lexicon_metrics(counts.sum((0, 1))[None], length)
    return {
        "goals": list(speech.source.speaker.goals),
        **lexicon_metrics(counts.sum(0), length),
        "chance_consistency": pooled["consistency"],
        "mutual_information": float(np.average(per_step, weights=[x.sum() for x in steps])),
        "mutual_information_per_step": per_step,
        "tells_its_goal": bool(information(at_its_time, [Variable("goal", speech.goals)])),
    }


def _joint_labels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _against_observations(speech: Speech) -> dict[str, Any]:
    (_, labels), dictionary = speech.whole_messages, []
    for position, symbols in enumerate(speech.messages.T):
        for label, entry in meanings(symbols - SILENCE, speech.variables).items():
            symbol = symbol_name(label + SILENCE) if label else None
            dictionary += [{"position": position, "symbol": symbol, **entry}] * (
                bool(symbol) or position == 0  # silence is of the whole message
            )
    return {
        "speaking": float(np.mean(speech.messages[:, 0] != SILENCE)),
        "entropy": entropy(np.bincount(labels)),
        "commonest": float(np.bincount(labels).max() / len(labels)),
        "information": information(labels, speech.variables),
        "dictionary": dictionary,
    }


def _findings(name: str, metrics: Mapping[str, Any]) -> Iterator[str]:
    if not metrics["speaking"]:
        yield f"{name} never speaks."
        return
    if metrics["commonest"] >= CONSTANT:
        yield f"{name} is constant: it always says the same."
    elif not metrics.get("tells_its_goal", True):
        yield f"What {name} says tells nothing of its goal, beyond chance."
    elif not (metrics["information"] or metrics.get("tells_its_goal")):
        yield f"What {name} says tells nothing, beyond chance, of any one number that it sees."
    if not metrics["listeners"]:
        yield f"Nobody listens to {name}: its symbols change no action."


def _unless_messages_help(normal: Evaluation, shuffled: Evaluation) -> list[str]:
    """By the difference on the same episodes, against twice its standard error."""
    key = "success" if shuffled.scores.get("success", 1) < SOLVED else "return"
    ours, theirs = normal.by_episode[key], shuffled.by_episode[key]
    if (ours - theirs).mean() > 2 * (ours - theirs).std() / np.sqrt(max(len(ours) - 1, 1)):
        return []
    return [
        f"Messages do not help: {key} is {format_number(float(ours.mean()))} with them, and "
        f"{format_number(float(theirs.mean()))} with another episode's, which chance could give in "
        f"{len(ours):,} episodes."
    ]
