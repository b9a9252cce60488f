"""The arrays that pass between environments and learners.

Shapes are given for one copy of the environment at one step. Copies, batches and time are leading
axes. Leaves are JAX arrays in a JAX world and NumPy arrays elsewhere. An axis over all agents
follows `EnvSpec.agents`.
"""

from typing import Any, NamedTuple

import numpy as np

Actions = tuple[Any, ...]
"""A float32 (agents, width) array per group: moves in [-1, 1], choices one-hot."""


class Observation(NamedTuple):
    """What the agents of one group see."""

    vector: Any  # float32 (agents, size); the size may be 0
    images: tuple[Any, ...] = ()  # each uint8 (agents, height, width, channels)
    mask: Any = None  # bool (agents, action width): which choices are legal


class View(NamedTuple):
    """One moment of an episode. A policy gets `observations`; the rest serves training."""

    observations: tuple[Observation, ...]  # one per group
    alive: Any  # bool (agents,): who acts now
    state: Any = None  # float32 (state_size,); without it critics read all the observations
    facts: Any = None  # float32 (agents, facts_size): the truth as seen from each agent's place
    goals: Any = None  # int32 (speakers,): what each speaker has to tell

    @classmethod
    def of(cls, *vectors: Any, **rest: Any) -> "View":
        """The view of a team that sees one array of vectors per group; all alive unless told."""
        rest.setdefault("alive", np.ones(sum(len(vector) for vector in vectors), bool))
        return cls(tuple(Observation(vector) for vector in vectors), **rest)


class Transition(NamedTuple):
    """One step of one copy.

    `next_view` precedes any reset. An agent has terminated if it is not alive there, so a time
    limit, which leaves agents alive, bootstraps. With nobody alive in `view` the step is void.
    """

    view: Any  # a View; or, from a world that redraws, its state
    actions: Actions
    reward: Any  # float32 (agents,)
    next_view: Any
    done: Any  # bool (): the episode ended here, for whatever reason
    parts: Any = None  # float32 (agents,): each agent's part of the team's reward
    memory: Any = None  # what the policy remembered before it saw `view`
