"""The largest spaces and teams that are accepted. Nothing here allocates by a space's size."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from coterie.errors import InputError
from coterie.spec.observations import is_image
from coterie.spec.spaces import leaves

MAX_AGENTS = 10_000
MAX_OBSERVATION = 2**18  # numbers in one agent's vector
MAX_IMAGES = 2**25  # bytes in one agent's images, before they are scaled down: above a 4K picture
MAX_ACTION = 2**16  # numbers in one agent's flat action
MAX_BRANCHES = 1024  # of one agent's action; each is compiled on its own
MAX_TEAM = 2**24  # numbers in the state and in all agents' vectors and actions


def check_spaces(agent: str, observation_space: Space, action_space: Space) -> None:
    seen = [leaf for _, leaf in leaves(observation_space)]
    done = [leaf for _, leaf in leaves(action_space)]
    _require(
        sum(_flat_size(leaf) for leaf in seen if not is_image(leaf, floats=True)),
        MAX_OBSERVATION,
        f"numbers in the observation of agent '{agent}'",
        "A choice takes one for each option, so split a large Discrete into a MultiDiscrete, or "
        "give coordinates in a Box.",
    )
    _require(
        sum(_flat_size(leaf) for leaf in seen if is_image(leaf, floats=True)),
        MAX_IMAGES,
        f"bytes in the images of agent '{agent}'",
        "Make them smaller.",
    )
    _require(
        sum(_flat_size(leaf) * (1 + isinstance(leaf, spaces.MultiBinary)) for leaf in done),
        MAX_ACTION,
        f"numbers in the action of agent '{agent}'",
        "A choice takes one for each option, so split a large Discrete into a MultiDiscrete.",
    )
    _require(
        sum(1 + np.count_nonzero(np.diff(np.ravel(getattr(leaf, "nvec", 0)))) for leaf in done),
        MAX_BRANCHES,
        f"branches in the action of agent '{agent}'",
        "Put choices of one size next to each other in a MultiDiscrete, where they count as one.",
    )


def check_agent_count(count: int) -> None:
    _require(count, MAX_AGENTS, "agents", "Use fewer.")


def check_team_size(numbers: int) -> None:
    what = "numbers in the team's observations, actions and state"
    _require(numbers, MAX_TEAM, what, "Use fewer agents, or smaller spaces.")


def _flat_size(leaf: Any) -> int:
    if isinstance(leaf, spaces.MultiDiscrete):
        return int(leaf.nvec.sum(dtype=float))  # a sum of integers could overflow
    return int(leaf.n) if isinstance(leaf, spaces.Discrete) else math.prod(leaf.shape)


def _require(count: int | np.integer, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}, and the limit is {limit:,}. {remedy}")
