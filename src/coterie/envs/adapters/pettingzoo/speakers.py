"""How an environment declares its goals and messages, and so gets the language metrics.

    metadata = {"speakers": {"scout": {"goals": ["left", "right"], "message": "say"}}}

`goals` is their names, or how many there are. `message` is the key or index of the message in the
agent's action, and is left out if the action is all message. The goal that the speaker has to
tell is `infos["scout"]["goal"]`, a name or an index, given at reset and whenever it changes.
An agent with several messages has a list of such entries, and gives a list of goals.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from coterie.errors import InputError, unknown
from coterie.spec import ActionCodec, Group, Speaker
from coterie.spec.spaces import SpaceMismatch

GOAL_KEY = "goal"


def declared_speakers(metadata: Any, groups: Mapping[Any, Group]) -> tuple[Speaker, ...]:
    declared = metadata.get("speakers", {})
    if not isinstance(declared, Mapping):
        raise InputError("metadata['speakers'] must map each speaker to its goals and message.")
    return tuple(
        _speaker(agent, entry, groups)
        for agent, entries in declared.items()
        for entry in (entries if isinstance(entries, list | tuple) else [entries])
    )


def goal_index(speakers: Sequence[Speaker], index: int, goal: Any) -> int:
    """The goal of `speakers[index]`, from what its agent's infos hold."""
    speaker = speakers[index]
    own = [number for number, each in enumerate(speakers) if each.agent == speaker.agent]
    if len(own) > 1:
        if np.shape(goal) != (len(own),):
            raise SpaceMismatch(f"infos[{GOAL_KEY!r}] is {goal!r}, not a goal for each message")
        goal = goal[own.index(index)]
    if isinstance(goal, str) and goal in speaker.goals:
        return speaker.goals.index(goal)
    if spaces.Discrete(len(speaker.goals)).contains(goal):
        return int(goal)
    raise SpaceMismatch(
        f"infos[{GOAL_KEY!r}] is {goal!r}, not a name or an index in {speaker.goals}"
    )


def _speaker(agent: Any, entry: Any, groups: Mapping[Any, Group]) -> Speaker:
    if agent not in groups:
        raise unknown("agent in metadata['speakers']:", str(agent), map(str, groups))
    where = f"metadata['speakers'][{agent!r}]"
    goals = entry.get("goals") if isinstance(entry, Mapping) else None
    goals = range(goals) if isinstance(goals, int) else goals
    if not isinstance(goals, list | tuple | range) or not goals:
        raise InputError(f"{where} needs 'goals': a list of their names, or how many there are.")
    branches = _message_branches(groups[agent].action_codec)
    if entry.get("message") not in branches:
        raise InputError(
            f"{where}['message'] is {entry.get('message')!r}, which is not one Discrete part of "
            f"{groups[agent].action_space}, nor a MultiDiscrete of one size. "
            f"Those that can be a message: {list(branches)}."
        )
    return Speaker(str(agent), branches[entry.get("message")], tuple(map(str, goals)))


def _message_branches(codec: ActionCodec) -> dict[Any, int]:
    """The branches that can hold a message, by the key that users know each by."""
    found: dict[Any, int] = {}
    for path, field in codec.fields:
        entry = 0
        for branch in field.branches:
            key = path if isinstance(field.space, spaces.Discrete) else (*path, entry)
            if branch.discrete and branch.count == 1:
                found[key[0] if len(key) == 1 else key or None] = codec.branches.index(branch)
            entry += branch.count
        if len(field.branches) == 1 and field.branches[0].discrete:
            found[path[0] if len(path) == 1 else path or None] = codec.branches.index(branch)
    return found
