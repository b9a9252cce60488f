"""Who is in a team, and what an environment tells training about it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from coterie.errors import InputError, unknown
from coterie.spec.actions import ActionCodec, Branch
from coterie.spec.channel import Channel
from coterie.spec.limits import check_agent_count, check_spaces, check_team_size
from coterie.spec.observations import MASK_KEY, ObservationCodec, Offsets
from coterie.spec.spaces import space_from_json, space_to_json
from coterie.spec.timestep import Actions, Observation, View

Sides = tuple[tuple[str, ...], ...]  # each side's agents; empty for a game with no sides


@dataclass(frozen=True)
class Group:
    """Agents with identical spaces. They form one array axis and may share a network."""

    agents: tuple[str, ...]
    observation_space: Space
    action_space: Space
    masks: Literal["observation", "info"] | None = None  # where the environment puts action masks
    max_pixels: int = 128 * 128  # larger images are scaled down to this area
    float_images: bool = False  # whether pictures of floats, and stacks of frames, are images too
    offsets: Offsets = ()

    def __post_init__(self) -> None:
        if isinstance(self.agents, str) or not self.agents:
            raise InputError(f"A group's agents are {self.agents!r}: give a tuple of names.")
        if self.masks not in (None, "observation", "info"):
            raise unknown("masks", str(self.masks), ("observation", "info"))
        check_spaces(self.agents[0], self.observation_space, self.action_space)

    @property
    def size(self) -> int:
        return len(self.agents)

    @cached_property
    def observation_codec(self) -> ObservationCodec:
        return ObservationCodec(
            self.observation_space, self.max_pixels, self.float_images, self.offsets
        )

    @cached_property
    def action_codec(self) -> ActionCodec:
        return ActionCodec(self.action_space)

    @property
    def mask_space(self) -> Space | None:
        """The action mask's part of the observation space, if it has one."""
        space = self.observation_space
        return space.spaces.get(MASK_KEY) if isinstance(space, spaces.Dict) else None

    @property
    def vector_size(self) -> int:
        return self.observation_codec.size

    @property
    def image_shapes(self) -> tuple[tuple[int, ...], ...]:
        return self.observation_codec.image_shapes

    @property
    def action_size(self) -> int:
        return self.action_codec.width

    @property
    def branches(self) -> tuple[Branch, ...]:
        return self.action_codec.branches

    def read_like(self, trained: EnvSpec | None) -> Group:
        """This group, with its observations read as they were when a policy was trained."""
        for old in trained.groups if trained else ():
            if (old.agents, old.observation_space) == (self.agents, self.observation_space):
                return replace(old, action_space=self.action_space, masks=self.masks)
        return self

    def zeros(self, *batch: int) -> Observation:
        """An observation of zeros, in which every action is legal."""
        leading = (*batch, self.size)
        return Observation(
            np.zeros((*leading, self.vector_size), np.float32),
            tuple(np.zeros((*leading, *shape), np.uint8) for shape in self.image_shapes),
            np.ones((*leading, self.action_size), bool) if self.masks else None,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "agents": list(self.agents),
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "masks": self.masks,
            "max_pixels": self.max_pixels,
            "float_images": self.float_images,
            "offsets": self.offsets,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Group:
        return cls(
            tuple(data["agents"]),
            space_from_json(data["observation_space"]),
            space_from_json(data["action_space"]),
            data["masks"],
            data["max_pixels"],
            data.get("float_images", False),  # format version 1 had neither
            tuple(map(tuple, data.get("offsets", ()))),
        )


def group_agents(declared: Mapping[str, tuple[Space, Space]]) -> tuple[Group, ...]:
    """Group the agents whose observation and action spaces are identical."""
    members: dict[str, list[str]] = {}
    for agent, pair in declared.items():
        check_spaces(agent, *pair)
        # Gymnasium's own equality would let bounds differ a little.
        members.setdefault(json.dumps([space_to_json(s) for s in pair]), []).append(agent)
    return tuple(Group(tuple(agents), *declared[agents[0]]) for agents in members.values())


class Speaker(NamedTuple):
    """An agent whose action holds a message about one of `goals`."""

    agent: str
    branch: int  # which of its action branches is the message
    goals: tuple[str, ...]
    delay: int = 0  # steps that the message takes beyond the usual one


@dataclass(frozen=True)
class EnvSpec:
    """All that a learner may know of an environment."""

    groups: tuple[Group, ...]
    state_size: int = 0  # 0: there is no global state beyond the observations
    interchangeable: bool = False  # a group's shared network needs no agent id as input
    speakers: tuple[Speaker, ...] = ()
    # credit[agent][branch] is the agent whose part of the reward that action branch earns.
    credit: tuple[tuple[int, ...], ...] | None = None
    facts_size: int = 0
    visible_facts: int = 0  # how many of the leading facts an agent could read off its images
    channel: Channel | None = None  # added by a run's `channel.` settings

    def __post_init__(self) -> None:
        check_agent_count(len(self.agents))
        sizes = (g.size * (g.vector_size + g.action_size + self.facts_size) for g in self.groups)
        check_team_size(self.state_size + sum(sizes))
        if self.credit is not None:
            self._check_credit(self.credit)

    @cached_property
    def agents(self) -> tuple[str, ...]:
        """Every agent, group after group: the order of all agent axes."""
        return tuple(agent for group in self.groups for agent in group.agents)

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """Where each group lies on an axis over all agents."""
        ends = accumulate(group.size for group in self.groups)
        return tuple(slice(end - g.size, end) for g, end in zip(self.groups, ends, strict=True))

    def locate(self, agent: str) -> tuple[int, int]:
        """The agent's group, and its index in that group."""
        return next(
            (i, g.agents.index(agent)) for i, g in enumerate(self.groups) if agent in g.agents
        )

    def group_of(self, agent: str) -> Group:
        return self.groups[self.locate(agent)[0]]

    def zeros(self, *batch: int) -> View:
        """A view of zeros with nobody alive, for environments to fill in."""

        def optional(*shape: int, dtype: type = np.float32) -> np.ndarray | None:
            return np.zeros((*batch, *shape), dtype) if shape[-1] else None

        return View(
            tuple(group.zeros(*batch) for group in self.groups),
            alive=np.zeros((*batch, len(self.agents)), bool),
            state=optional(self.state_size),
            facts=optional(len(self.agents), self.facts_size),
            goals=optional(len(self.speakers), dtype=np.int32),
        )

    def zero_actions(self, copies: int) -> Actions:
        return tuple(np.zeros((copies, g.size, g.action_size), np.float32) for g in self.groups)

    def random_actions(self, view: View, rng: np.random.Generator) -> Actions:
        """A uniformly random legal action for every agent in every copy."""
        actions = []
        for group, (_, _, mask) in zip(self.groups, view.observations, strict=True):
            shape = (len(view.alive), group.size, group.action_size)
            legal = np.ones(shape, bool) if mask is None else np.asarray(mask)
            actions.append(group.action_codec.sample(rng, legal))
        return tuple(actions)

    def locate_message(self, speaker: Speaker) -> tuple[int, int, Branch]:
        """The group, the index in it and the action branch where a speaker's message lies."""
        group, index = self.locate(speaker.agent)
        return group, index, self.groups[group].branches[speaker.branch]

    def _check_credit(self, credit: Any) -> None:
        count = len(self.agents)
        if not isinstance(credit, Sequence) or len(credit) != count:
            raise InputError(
                f"spec.credit = {credit!r}: give a tuple with a row per agent, {count} in all."
            )
        for agent, row in zip(self.agents, credit, strict=True):
            branches = len(self.group_of(agent).branches)
            given = f"spec.credit has {row!r} for agent '{agent}'"
            if not isinstance(row, Collection) or len(row) != branches:
                raise InputError(f"{given}: give one index per action branch, {branches} in all.")
            if not all(isinstance(i, int | np.integer) and 0 <= i < count for i in row):
                raise InputError(f"{given}: each must be an agent's index, from 0 to {count - 1}.")
