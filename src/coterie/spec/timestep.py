"""The arrays that pass between environments and learners.

Shapes are given for one copy of the environment at one step. Copies, batches and time are leading
axes. Leaves are JAX arrays in a JAX world and NumPy arrays elsewhere. An axis over all agents
follows `EnvSpec.agents`.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

# With `ndarray | Array`, the type checker would want a cast wherever either library reads one.
type AnyArray = Any  # a NumPy or a JAX array
type OptionalArray = Any  # the same, or None

if TYPE_CHECKING:  # importing jaxtyping would slow the start of worker processes
    from jaxtyping import Bool, Float32, Int32, PyTree, UInt8

    # An array for each group. Continuous entries lie in [-1, 1], and choices are one-hot.
    Actions = tuple[Float32[AnyArray, "agents action_size"], ...]
else:
    Actions = tuple


class Observation(NamedTuple):
    """What the agents of one group observe."""

    vector: Float32[AnyArray, "agents size"]  # the size may be 0
    images: tuple[UInt8[AnyArray, "agents height width channels"], ...] = ()
    mask: Bool[OptionalArray, "agents action_size"] = None  # true for a legal choice


class View(NamedTuple):
    """An episode at one step. A policy gets `observations`; the rest is for training only."""

    observations: tuple[Observation, ...]  # one per group
    alive: Bool[AnyArray, " agents"]  # who acts now
    state: Float32[OptionalArray, " state_size"] = None  # global; else critics read observations
    facts: Float32[OptionalArray, "agents facts_size"] = None  # true state, relative to each agent
    goals: Int32[OptionalArray, " speakers"] = None  # what each speaker has to tell
    interference: Float32[OptionalArray, "agents size"] = None  # the channel's, in training

    @classmethod
    def of(cls, *vectors: Float32[AnyArray, "agents size"], **fields: Any) -> View:
        """A view with one array of observation vectors per group. All are alive by default."""
        fields.setdefault("alive", np.ones(sum(len(vector) for vector in vectors), bool))
        return cls(tuple(Observation(vector) for vector in vectors), **fields)


class Transition(NamedTuple):
    """One step of one copy.

    `next_view` precedes any reset. An agent has terminated if it is not alive there, so a time
    limit, which leaves agents alive, bootstraps. A step with nobody alive in `view` is not learned
    from. For a world that sets `redraws`, both views are replaced by the world's own states.
    """

    view: View | PyTree
    actions: Actions
    reward: Float32[AnyArray, " agents"]
    next_view: View | PyTree
    done: Bool[AnyArray, ""]  # the episode ended here, for whatever reason
    parts: Float32[OptionalArray, " agents"] = None  # each agent's part of the team's reward
    memory: PyTree = None  # the policy's recurrent state before it read `view`
    interference: OptionalArray = None  # that of `view`, which may be stored as a world's state
    next_interference: OptionalArray = None
