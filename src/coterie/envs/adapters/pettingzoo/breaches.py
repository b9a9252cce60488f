"""Finding where a PettingZoo environment breaks its own declared spaces."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from coterie.envs.adapters.pettingzoo.play import Moment
from coterie.envs.adapters.pettingzoo.protocol import number
from coterie.spec import Group
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import SpaceMismatch, choice_ranges, field_name, leaves, pick


class Breach(NamedTuple):
    field: str
    kind: str  # missing, type, shape, dtype, not finite or bounds
    value: str
    expected: str


def breaches_at(
    moment: Moment, env: Any, team: dict[Any, Group], has_state: bool
) -> Iterator[tuple[Any, Breach]]:
    """Each breach with its agent, which is None for the global state."""
    report = moment.report
    for agent in getattr(env, "agents", ()):
        done = report.terminations.get(agent) or report.truncations.get(agent)
        if agent not in team:
            yield agent, Breach("agents", "bounds", str(agent), "one of possible_agents")
        elif agent not in report.observations and not done:
            yield agent, Breach("observation", "missing", "nothing", "one for each of env.agents")
    for agent, group in team.items():
        yield from ((agent, breach) for breach in _of_agent(moment, agent, group))
    if has_state and moment.playing:
        state = env.state()
        anything = spaces.Box(-np.inf, np.inf, np.shape(state), np.float64)
        space = getattr(env, "state_space", None)
        space = space if isinstance(space, spaces.Box) else anything
        yield from ((None, breach) for breach in _of_leaf("state", space, state))


def _of_agent(moment: Moment, agent: Any, group: Group) -> Iterator[Breach]:
    report = moment.report
    if agent in report.observations:
        yield from _of_value(
            group.observation_space, group.observation_codec.unwrap(report.observations[agent])
        )
    mask = report.mask(agent)[1]
    try:
        group.action_codec.legal(mask)
    except SpaceMismatch:
        yield Breach(MASK_KEY, "shape", _brief(mask), f"a mask for {group.action_space}")
    reward = report.rewards.get(agent, 0)
    try:
        if not np.isfinite(number(reward, "reward")):
            yield Breach("reward", "not finite", str(reward), "a finite number")
    except SpaceMismatch:
        yield Breach("reward", "type", _brief(reward), "one number")


def _of_value(space: Space, observation: Any) -> Iterator[Breach]:
    for path, leaf in leaves(space):
        field = field_name("observation", path)
        try:
            value = pick(observation, path)
        except (LookupError, TypeError):
            yield Breach(field, "missing", "nothing", str(leaf))
        else:
            yield from _of_leaf(field, leaf, value)


def _of_leaf(field: str, space: Any, value: Any) -> Iterator[Breach]:
    try:
        array = np.asarray(value)
    except ValueError:  # ragged
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        yield Breach(field, "type", _brief(value), str(space))
        return
    if array.shape != space.shape:
        yield Breach(field, "shape", str(array.shape), str(space.shape))
        return
    whole = array.dtype.kind != "f"
    if not (np.can_cast(array.dtype, space.dtype) if isinstance(space, spaces.Box) else whole):
        yield Breach(field, "dtype", str(array.dtype), str(space.dtype))
    flat, (low, high) = array.ravel(), _bounds(space)
    finite = np.isfinite(flat)
    for index in np.flatnonzero(~finite)[:1]:
        yield Breach(field, "not finite", str(flat[index]), "a finite number")
    for index in np.flatnonzero(finite & ((flat < low) | (flat > high)))[:1]:
        yield Breach(field, "bounds", str(flat[index]), f"{low[index]!s} to {high[index]!s}")


def _bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, spaces.Box):
        return space.low.ravel(), space.high.ravel()
    starts, counts = choice_ranges(space)
    return starts, starts + counts - 1


def _brief(value: Any) -> str:
    return f"{value!r:.60}"
