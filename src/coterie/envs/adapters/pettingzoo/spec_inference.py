"""Working out an environment's `EnvSpec` from its spaces and a few steps of play."""

import statistics
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from coterie.envs.adapters.pettingzoo.results import RandomStep, flat_state, unchecked_play
from coterie.envs.adapters.pettingzoo.speakers import declared_speakers
from coterie.errors import InputError, unknown
from coterie.spec import EnvSpec, Group
from coterie.spec.limits import check_agent_count
from coterie.spec.spaces import SpaceMismatch
from coterie.spec.team import group_agents

SEED = 0  # fixed, so that the spec does not change from run to run
SAMPLE_STEPS, SAMPLE_AGENTS = 12, 4  # the latter of each group
MAX_STATE_SIZE = 4096
FAR = 1000  # times its spread, or than 1
TEAM_PIXELS = 32_768  # over all of a team's images: about what a CPU can train on
IMAGE_PIXELS = (32 * 32, 84 * 84)  # the least and the most for one image, whatever the team
INFO_WAIT_STEPS = (500, 10_000)  # for a named info: once an episode has ended, and before


def infer_spec(env: Any, infos: Sequence[str], like: EnvSpec | None) -> tuple[EnvSpec, float]:
    """The spec, and the seconds that a step takes. Call it inside `running_user_code`.

    Observations are read as `like` read them, where it has the same spaces. Bad values are left
    for `check` and training to report.
    """
    check_agent_count(len(env.possible_agents))
    ids = {str(agent): agent for agent in env.possible_agents}  # these need not be strings
    groups = group_agents({name: env.spaces(agent) for name, agent in ids.items()})
    groups = EnvSpec(tuple(replace(g, float_images=True) for g in groups)).groups  # within limits
    group_by_name = {name: group for group in groups for name in group.agents}
    group_of = {agent: group_by_name[name] for name, agent in ids.items()}
    speakers = declared_speakers(env.metadata, group_of)

    masks: dict[str, Any] = {}  # where each agent's mask was found
    states: list[np.ndarray | None] = []
    observations, seconds = [], []
    numbers: dict[str, list[np.ndarray]] = {a: [] for g in groups for a in g.agents[:SAMPLE_AGENTS]}
    for played in islice(unchecked_play(env, group_of, SEED), SAMPLE_STEPS):
        masks |= {str(a): played.result.mask(a)[0] or masks.get(str(a)) for a in played.active}
        seconds.append(played.seconds)
        for agent in (agent for agent in played.active if str(agent) in numbers):
            with suppress(SpaceMismatch):
                seen = played.result.observations[agent]
                numbers[str(agent)].append(group_of[agent].observation_codec.numbers(seen))
        if played.active and all(state is not None for state in states):
            states.append(_usable_state(env))
            observations.append(_joint_observation(group_of, played.result.observations))
    if infos:
        _require_infos(unchecked_play(env, group_of, SEED), infos)

    images = sum(group.size * len(group.observation_codec.image_fields) for group in groups)
    pixels = int(np.clip(TEAM_PIXELS // max(images, 1), *IMAGE_PIXELS))
    groups = tuple(
        replace(
            group,
            masks=_mask_location(group, masks),
            max_pixels=pixels,
            offsets=_offsets([row for agent in group.agents for row in numbers.get(agent, ())]),
        ).read_like(like)
        for group in groups
    )
    spec = EnvSpec(groups, state_size=_state_size(states, observations), speakers=speakers)
    return spec, statistics.median(seconds)


def _offsets(rows: list[np.ndarray]) -> tuple[tuple[int, float], ...]:
    """Each column that lies so far from zero that single precision would blur it, and how far."""
    if not rows:
        return ()
    centre, spread = np.round(np.median(rows, axis=0)), np.ptp(rows, axis=0)
    far = np.isfinite(centre) & (abs(centre) > FAR * np.maximum(spread, 1))
    return tuple((int(column), float(centre[column])) for column in np.flatnonzero(far))


def _mask_location(group: Group, masks: dict[str, Any]) -> Any:
    if not group.action_codec.mask_size:
        return None
    if group.mask_space is not None:
        return "observation"
    # Agents that have yet to join will presumably do as the others do.
    locations = [masks[agent] for agent in group.agents if agent in masks] or masks.values()
    return next(filter(None, locations), None)


def _usable_state(env: Any) -> np.ndarray | None:
    """The global state, or None if there is none that a critic could use."""
    try:
        state = env.state()
        flat = flat_state(state)
    except NotImplementedError:
        return None
    except Exception as error:
        warnings.warn(f"Training without state(), which failed: {error!r}", stacklevel=1)
        return None
    is_image = np.ndim(state) > 1 and np.asarray(state).dtype == np.uint8 and flat.size > 256
    return None if state is None or is_image or flat.size > MAX_STATE_SIZE else flat.copy()


def _joint_observation(groups: dict[Any, Group], observations: Any) -> np.ndarray | None:
    try:
        return np.concatenate(
            [group.observation_codec.vector(observations[a]) for a, group in groups.items()]
        )
    except SpaceMismatch, KeyError:
        return None


def _state_size(states: list[Any], observations: list[Any]) -> int:
    if (
        not states
        or states[-1] is None
        or _offsets([s for s in states if s.size == states[0].size])
    ):
        return 0
    # A state that only repeats the observations, as MPE's does, costs time and adds nothing.
    repeats = all(map(np.array_equal, states, observations, strict=False))
    varies = any(not np.array_equal(state, states[0]) for state in states)
    return 0 if repeats and varies else states[0].size


def _require_infos(play: Iterator[RandomStep], names: Sequence[str]) -> None:
    """Play until each name is reported, which for some is only when an episode ends."""
    missing, reported, ended = list(names), set(), False
    for steps, played in enumerate(play):
        missing = [name for name in missing if played.result.info_value(name) is None]
        if not missing:
            return
        reported |= played.result.numeric_info_names()
        ended = ended or not played.active
        if steps >= INFO_WAIT_STEPS[not ended]:
            raise InputError(
                f"{unknown('info', missing[0], sorted(reported))} It was not reported in {steps} "
                "steps of random play; if it is rare, report 0 on the other steps."
            )
