"""Recording what a team says in play, and what each speaker saw as it said it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from coterie.communication.dictionary import Meaning, Variable, meanings, observed_variables
from coterie.communication.sources import Source, spell
from coterie.evaluation.evaluator import Evaluator, PlayedStep
from coterie.spec import EnvSpec

MOST_NUMBERS = 2 * 10**7  # of observations that are kept, over all speakers


class Speech(NamedTuple):
    """One source's messages, in the order of their episodes."""

    source: Source
    messages: Int[np.ndarray, "samples length"]
    times: Int[np.ndarray, " samples"]
    goals: Int[np.ndarray, " samples"]  # zeros, unless the environment declares them
    variables: list[Variable]

    @property
    def whole_messages(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct messages, and each sample's index among them."""
        distinct, labels = np.unique(self.messages, axis=0, return_inverse=True)
        return distinct, labels.ravel()

    def message_meanings(self) -> dict[str | None, Meaning]:
        """By a message's spelling, the commonest first."""
        distinct, labels = self.whole_messages
        found = {spell(distinct[x]): entry for x, entry in meanings(labels, self.variables).items()}
        return dict(sorted(found.items(), key=lambda item: -item[1]["share"]))


def record_speech(evaluator: Evaluator, steps: Iterable[PlayedStep]) -> list[Speech]:
    """For each source that spoke. From very long play, it keeps an even share of the steps."""
    spec, sources = evaluator.spec, evaluator.sources
    width = sum(spec.group_of(spec.agents[s.agent]).vector_size + s.length for s in sources)
    kept: list[list[tuple[np.ndarray, ...]]] = []  # by step, then by source
    stride, first_episode = 1, -evaluator.copies
    for count, played in enumerate(steps):
        first_episode += evaluator.copies * (played.time == 0)
        if count % stride == 0:
            kept.append([_sample(spec, played, *x, first_episode) for x in enumerate(sources)])
        if len(kept) > 4 and len(kept) * evaluator.copies * width > MOST_NUMBERS:
            kept, stride = kept[::2], 2 * stride
    found = []
    for source, samples in zip(sources, zip(*kept, strict=True), strict=True):
        episodes, *columns = map(np.concatenate, zip(*samples, strict=True))
        messages, times, goals, vectors = (x[np.argsort(episodes, kind="stable")] for x in columns)
        if len(episodes):
            names = evaluator.observation_names.get(agent := spec.agents[source.agent], ())
            variables = observed_variables(spec.group_of(agent), vectors, names)
            found.append(Speech(source, messages, times, goals, variables))
    return found


def _sample(
    spec: EnvSpec, played: PlayedStep, index: int, source: Source, first_episode: int
) -> tuple[np.ndarray, ...]:
    group, row = spec.locate(spec.agents[source.agent])
    copies = np.flatnonzero(played.scored[:, source.agent])
    goals = played.view.goals[copies, index] if source.speaker else np.zeros_like(copies)
    vectors: Float[np.ndarray, "samples size"] = played.view.observations[group].vector[copies, row]
    times = np.full_like(copies, played.time)
    return first_episode + copies, played.said[index][copies], times, goals, vectors
