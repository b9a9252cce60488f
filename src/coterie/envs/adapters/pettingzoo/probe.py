"""Working out an environment's `EnvSpec` from its spaces and a few steps of play."""

import json
import statistics
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from coterie.envs.adapters.pettingzoo.play import Moment, play
from coterie.envs.adapters.pettingzoo.protocol import flat_state
from coterie.envs.adapters.pettingzoo.speakers import declared_speakers
from coterie.errors import InputError, unknown
from coterie.spec import EnvSpec, Group
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import SpaceMismatch, leaves, space_to_json

SEED = 0  # fixed, so that the spec does not change from run to run
MOMENTS = 12
MAX_STATE_SIZE = 4096
TEAM_PIXELS = 32_768  # over all of a team's images: about what a CPU can train on
IMAGE_PIXELS = (32 * 32, 84 * 84)  # the least and the most for one image, whatever the team
INFO_PATIENCE = (500, 10_000)  # steps to wait for a named info: if an episode ends, and if none


class Findings(NamedTuple):
    spec: EnvSpec
    step_seconds: float


def probe(env: Any, infos: Sequence[str]) -> Findings:
    """Look `env` over, inside `hosting`. Bad values are left to `check` and to the simulator."""
    groups = _group_agents(env)
    team = {agent: group for group, agents in groups for agent in agents}
    team = {agent: team[agent] for agent in env.possible_agents}
    codecs = {agent: group.action_codec for agent, group in team.items()}
    speakers = declared_speakers(getattr(env, "metadata", {}), codecs)

    masks: dict[Any, Any] = {}
    states: list[np.ndarray | None] = []
    seen, seconds = [], []
    for moment in islice(play(env, codecs, SEED), MOMENTS):
        masks |= {a: moment.report.mask(a)[0] or masks.get(a) for a in moment.playing}
        seconds.append(moment.seconds)
        if moment.playing and all(state is not None for state in states):
            states.append(_state(env))
            seen.append(_all_observations(team, moment))
    if infos:
        _await_infos(play(env, codecs, SEED), infos)

    images = sum(group.size * len(group.observation_codec.image_fields) for group, _ in groups)
    max_pixels = int(np.clip(TEAM_PIXELS // max(images, 1), *IMAGE_PIXELS))
    spec = EnvSpec(
        tuple(
            replace(group, masks=_mask_channel(group, agents, masks), max_pixels=max_pixels)
            for group, agents in groups
        ),
        state_size=_state_size(states, seen),
        speakers=speakers,
    )
    return Findings(spec, statistics.median(seconds))


def _group_agents(env: Any) -> list[tuple[Group, list[Any]]]:
    """Each group, with its agents as the environment knows them: their ids need not be strings."""
    alike: dict[str, tuple[list[Space], list[Any]]] = {}
    for agent in dict.fromkeys(env.possible_agents):
        pair = [_space(env, agent, "observation"), _space(env, agent, "action")]
        # Gymnasium's own equality would let bounds differ a little.
        key = json.dumps([space_to_json(space) for space in pair])
        alike.setdefault(key, (pair, []))[1].append(agent)
    return [
        (Group(tuple(map(str, agents)), sees, does), agents)
        for (sees, does), agents in alike.values()
    ]


def _space(env: Any, agent: Any, kind: str) -> Space:
    name = f"The {kind} space of agent '{agent}'"
    if _is_inherited(env, f"{kind}_space") and not hasattr(env, f"{kind}_spaces"):
        raise InputError(f"{name} is not declared. Give the environment {kind}_space(agent).")
    getter = getattr(env, f"{kind}_space")
    if not callable(getter):
        raise InputError(f"The environment's {kind}_space must be a method that takes an agent.")
    space = getter(agent)
    if not list(leaves(space, root=f"Agent '{agent}': {kind}_space")):
        raise InputError(f"{name} is empty. Use Discrete(1) for an agent that has no {kind}.")
    return space


def _is_inherited(env: Any, method: str) -> bool:
    return getattr(getattr(env, method), "__qualname__", "") == f"ParallelEnv.{method}"


def _mask_channel(group: Group, agents: list[Any], masks: dict[Any, Any]) -> Any:
    if not any(branch.discrete for branch in group.branches):
        return None
    space = group.observation_space
    if isinstance(space, spaces.Dict) and MASK_KEY in space.spaces:
        return "observation"
    # Agents that have yet to join will presumably do as the others do.
    channels = [masks[agent] for agent in agents if agent in masks] or masks.values()
    return next(filter(None, channels), None)


def _state(env: Any) -> np.ndarray | None:
    """The global state, or None if there is none that a critic could use."""
    try:
        state = env.state()
        flat = flat_state(state)
    except NotImplementedError:
        return None
    except Exception as error:
        warnings.warn(f"Training without state(), which failed: {error!r}", stacklevel=1)
        return None
    picture = np.ndim(state) > 1 and np.asarray(state).dtype == np.uint8 and flat.size > 256
    return None if state is None or picture or flat.size > MAX_STATE_SIZE else flat.copy()


def _all_observations(team: dict[Any, Group], moment: Moment) -> np.ndarray | None:
    observations = moment.report.observations
    try:
        return np.concatenate(
            [group.observation_codec.vector(observations[a]) for a, group in team.items()]
        )
    except (SpaceMismatch, KeyError):
        return None


def _state_size(states: list[Any], seen: list[Any]) -> int:
    if not states or states[-1] is None:
        return 0
    # A state that only repeats the observations, as MPE's does, costs time and tells nothing.
    repeats = all(map(np.array_equal, states, seen))
    varies = any(not np.array_equal(state, states[0]) for state in states)
    return 0 if repeats and varies else states[0].size


def _await_infos(moments: Iterator[Moment], names: Sequence[str]) -> None:
    """Play until each name is reported, which for some is only when an episode ends."""
    missing, reported, ended = list(names), set(), False
    for steps, moment in enumerate(moments):
        missing = [name for name in missing if moment.report.figure(name) is None]
        if not missing:
            return
        reported |= moment.report.figure_names()
        ended = ended or not moment.playing
        if steps >= INFO_PATIENCE[not ended]:
            raise InputError(
                f"{unknown('info', missing[0], sorted(reported))} It was not reported in {steps} "
                "steps of random play; if it is rare, report 0 on the other steps."
            )
