"""A team's messages in one form, whether they are part of an action or sent on the channel."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coterie._internal.console import symbol_name
from coterie.spec import Actions, EnvSpec, Speaker
from coterie.spec.channel import SILENCE, Messages


class Source(NamedTuple):
    """One stream of an agent's messages."""

    name: str  # the agent's, unless it has several streams
    agent: int
    symbols: int
    length: int
    speaker: Speaker | None = None  # None: it is sent on the channel


def message_sources(spec: EnvSpec) -> list[Source]:
    """The environment's own speakers, then the channel's senders."""
    sources = []
    for speaker in spec.speakers:
        agent, branch = spec.agents.index(speaker.agent), spec.locate_message(speaker)[2]
        sources.append(Source(speaker.agent, agent, branch.size, branch.count, speaker))
    if channel := spec.channel:
        senders = np.flatnonzero(channel.sends).tolist()
        sources += [Source(spec.agents[i], i, channel.symbols, channel.length) for i in senders]
    totals, so_far = Counter(source.agent for source in sources), Counter[int]()

    def named(source: Source) -> Source:
        so_far[source.agent] += 1
        stream = f"message {so_far[source.agent]}" if source.speaker else "channel"
        return source._replace(name=source.name + f" ({stream})" * (totals[source.agent] > 1))

    return [*map(named, sources)]


def read_messages(spec: EnvSpec, actions: Actions) -> list[Messages]:
    """What each of the environment's speakers says, as (copies, length)."""
    places = map(spec.locate_message, spec.speakers)
    return [branch.select(actions[group][:, row]).argmax(-1) for group, row, branch in places]


def with_messages(spec: EnvSpec, actions: Actions, messages: Sequence[Messages]) -> Actions:
    """The actions, with these for what the environment's speakers say. Silence is all zeros."""
    actions = tuple(np.array(group) for group in actions)
    for speaker, message in zip(spec.speakers, messages, strict=True):
        group, row, branch = spec.locate_message(speaker)
        one_hot = message[..., None] == np.arange(branch.size)
        actions[group][:, row, branch.columns] = one_hot.reshape(len(message), -1)
    return actions


def spell(message: Sequence[int] | np.ndarray) -> str | None:
    """Such as "B C", or None for silence."""
    return None if message[0] == SILENCE else " ".join(symbol_name(int(x)) for x in message)
