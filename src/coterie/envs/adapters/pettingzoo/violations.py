"""Finding where a PettingZoo environment breaks its own declared spaces."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from coterie.envs.adapters.pettingzoo.results import StepResult, as_number, unchecked_play
from coterie.spec import EnvSpec, Group
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import (
    SpaceMismatch,
    as_array,
    choice_ranges,
    field_name,
    first_non_finite,
    get_at_path,
    leaves,
)


class Violation(NamedTuple):
    field: str
    kind: str  # missing, type, shape, dtype, not finite or bounds
    value: str
    expected: str


def find_violations(env: Any, spec: EnvSpec, steps: int, seconds: float, seed: int) -> list[dict]:
    """Play at random, and count the violations by agent, field and kind."""
    found: dict[tuple[Any, str, str], dict[str, Any]] = {}
    groups = {agent: spec.group_of(str(agent)) for agent in env.possible_agents}
    deadline = time.perf_counter() + seconds
    for played in islice(unchecked_play(env, groups, seed), steps + 1):
        has_state = bool(spec.state_size and played.active)
        for agent, violation in _check_step(played.result, env, groups, has_state):
            name = None if agent is None else str(agent)
            first = {"agent": name, "step": played.step, **violation._asdict(), "count": 0}
            found.setdefault((name, violation.field, violation.kind), first)["count"] += 1
        if time.perf_counter() > deadline:
            break
    return list(found.values())


def _check_step(
    result: StepResult, env: Any, groups: dict[Any, Group], has_state: bool
) -> Iterator[tuple[Any, Violation]]:
    """Each violation with its agent, which is None for the global state."""
    for agent in getattr(env, "agents", ()):
        done = result.terminations.get(agent) or result.truncations.get(agent)
        if agent not in groups:
            yield agent, Violation("agents", "bounds", str(agent), "one of possible_agents")
        elif agent not in result.observations and not done:
            expected = "one for each of env.agents"
            yield agent, Violation("observation", "missing", "nothing", expected)
    for agent, group in groups.items():
        yield from ((agent, v) for v in _check_agent(result, agent, group))
    if has_state:
        state = env.state()
        unbounded = spaces.Box(-np.inf, np.inf, np.shape(state), np.float64)
        space = getattr(env, "state_space", None)
        space = space if isinstance(space, spaces.Box) else unbounded
        yield from ((None, v) for v in _check_leaf("state", space, state))


def _check_agent(result: StepResult, agent: Any, group: Group) -> Iterator[Violation]:
    if agent in result.observations:
        observation = group.observation_codec.unwrap(result.observations[agent])
        yield from _check_observation(group.observation_space, observation)
    mask = result.mask(agent)[1]
    try:
        group.action_codec.legal_mask(mask)
    except SpaceMismatch:
        yield Violation(MASK_KEY, "shape", _short_repr(mask), f"a mask for {group.action_space}")
    reward = result.rewards.get(agent, 0)
    try:
        if first_non_finite(as_number(reward, "reward")) is not None:
            yield Violation("reward", "not finite", str(reward), "a finite number")
    except SpaceMismatch:
        yield Violation("reward", "type", _short_repr(reward), "one number")


def _check_observation(space: Space, observation: Any) -> Iterator[Violation]:
    for path, leaf in leaves(space):
        field = field_name("observation", path)
        try:
            value = get_at_path(observation, path)
        except LookupError, TypeError:
            yield Violation(field, "missing", "nothing", str(leaf))
        else:
            yield from _check_leaf(field, leaf, value)


def _check_leaf(field: str, space: Any, value: Any) -> Iterator[Violation]:
    try:
        array = as_array(value)
    except ValueError:  # ragged
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        yield Violation(field, "type", _short_repr(value), str(space))
        return
    if array.shape != space.shape:
        yield Violation(field, "shape", str(array.shape), str(space.shape))
        return
    is_box = isinstance(space, spaces.Box)
    if not (np.can_cast(array.dtype, space.dtype) if is_box else array.dtype.kind != "f"):
        yield Violation(field, "dtype", str(array.dtype), str(space.dtype))
    flat, (low, high) = array.ravel(), _bounds(space)
    if (index := first_non_finite(flat)) is not None:
        yield Violation(field, "not finite", str(flat[index]), "a finite number")
    for i in np.flatnonzero(np.isfinite(flat) & ((flat < low) | (flat > high)))[:1]:
        yield Violation(field, "bounds", str(flat[i]), f"{low[i]!s} to {high[i]!s}")


def _bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, spaces.Box):
        return space.low.ravel(), space.high.ravel()
    starts, counts = choice_ranges(space)
    return starts, starts + counts - 1


def _short_repr(value: Any) -> str:
    return f"{value!r:.60}"
