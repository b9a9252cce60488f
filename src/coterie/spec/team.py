"""Who is in a team, and what an environment tells training about it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import Space

from coterie.spec.actions import ActionCodec, Branch
from coterie.spec.experience import Actions, Observation, View
from coterie.spec.observations import ObservationCodec
from coterie.spec.spaces import space_from_json, space_to_json


@dataclass(frozen=True)
class Group:
    """Agents with identical spaces. They form one array axis and may share a network."""

    agents: tuple[str, ...]
    observation_space: Space
    action_space: Space
    masks: Literal["observation", "info"] | None = None  # where action masks travel
    max_pixels: int = 128 * 128  # larger images are scaled down to this area

    @property
    def size(self) -> int:
        return len(self.agents)

    @cached_property
    def observation_codec(self) -> ObservationCodec:
        return ObservationCodec(self.observation_space, self.max_pixels)

    @cached_property
    def action_codec(self) -> ActionCodec:
        return ActionCodec(self.action_space)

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

    def zeros(self, *batch: int) -> Observation:
        """An observation of zeros, in which every action is legal."""
        lead = (*batch, self.size)
        return Observation(
            np.zeros((*lead, self.vector_size), np.float32),
            tuple(np.zeros((*lead, *shape), np.uint8) for shape in self.image_shapes),
            np.ones((*lead, self.action_size), bool) if self.masks else None,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "agents": list(self.agents),
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "masks": self.masks,
            "max_pixels": self.max_pixels,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Group":
        return cls(
            tuple(data["agents"]),
            space_from_json(data["observation_space"]),
            space_from_json(data["action_space"]),
            data["masks"],
            data["max_pixels"],
        )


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
    interchangeable: bool = False  # like agents need no identity to take their roles
    speakers: tuple[Speaker, ...] = ()
    # credit[agent][branch] is the agent whose part of the reward that action branch earns.
    credit: tuple[tuple[int, ...], ...] | None = None
    facts_size: int = 0
    visible_facts: int = 0  # how many of the leading facts an agent could read off its images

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
        """The agent's group, and its place in that group."""
        return next(
            (index, group.agents.index(agent))
            for index, group in enumerate(self.groups)
            if agent in group.agents
        )

    def zeros(self, *batch: int) -> View:
        """A view of zeros with nobody alive, for environments to fill in."""

        def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray | None:
            return np.zeros((*batch, *shape), dtype) if shape[-1] else None

        return View(
            tuple(group.zeros(*batch) for group in self.groups),
            alive=zeros(len(self.agents), dtype=bool),
            state=zeros(self.state_size),
            facts=zeros(len(self.agents), self.facts_size),
            goals=zeros(len(self.speakers), dtype=np.int32),
        )

    def zero_actions(self, copies: int) -> Actions:
        return tuple(np.zeros((copies, g.size, g.action_size), np.float32) for g in self.groups)

    def message(self, speaker: Speaker) -> tuple[int, int, Branch]:
        """The group, the place in it and the action branch where a speaker's message lies."""
        group, place = self.locate(speaker.agent)
        return group, place, self.groups[group].branches[speaker.branch]
