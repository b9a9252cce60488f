"""The decentralised policy of a whole team: all that is needed to act."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from coterie.nets.actor import Actor
from coterie.nets.encoder import Features
from coterie.nets.scaling import InputScale
from coterie.nets.utilities import Utility
from coterie.spec import Actions, EnvSpec, Observation

Memory = tuple[Any, ...]  # per group: (copies, agents, size), or None


class Team(NamedTuple):
    brains: tuple[Actor | Utility, ...]  # one per group
    scales: tuple[InputScale, ...]

    def greedy(
        self, observations: tuple[Observation, ...], memory: Memory
    ) -> tuple[Actions, Memory]:
        """Arguments and results have the copies as their first axis, as environments do."""
        features, masks, memory = self.perceive(observations, memory)
        actions = [b.greedy(*seen) for b, *seen in zip(self.brains, features, masks, strict=True)]
        return swap(tuple(actions)), memory

    def perceive(
        self, observations: tuple[Observation, ...], memory: Memory
    ) -> tuple[list[Features], list[Any], Memory]:
        """Each group's features and mask, agents first, and the memory to carry on."""
        observations, memory = swap((observations, memory))
        stepped = [
            brain.encoder.step(scale(seen), past)
            for brain, scale, seen, past in zip(*self, observations, memory, strict=True)
        ]
        masks = [observation.mask for observation in observations]
        return [features for features, _ in stepped], masks, swap(tuple(m for _, m in stepped))

    def blank_memory(self, spec: EnvSpec, copies: int) -> Memory:
        sizes = [brain.encoder.memory_size for brain in self.brains]
        return tuple(
            np.zeros((copies, group.size, size), np.float32) if size else None
            for group, size in zip(spec.groups, sizes, strict=True)
        )


def swap(tree: Any) -> Any:
    """Between the environments' (copies, agents, ...) and the networks' (agents, copies, ...)."""
    return jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), tree)


def forget(memory: Memory, spec: EnvSpec, keep: Any) -> Memory:
    """Clear the memory of each agent for which `keep`, shaped (copies, agents), is false."""
    return tuple(
        None if past is None else past * keep[:, agents, None]
        for past, agents in zip(memory, spec.slices, strict=True)
    )
