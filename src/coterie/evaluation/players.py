"""Who chooses the actions in an evaluation: a policy, chance, or a team made of both."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from coterie._internal.compilation import compiled
from coterie.nets.policy import JointPolicy, Memory, initial_memory, reset_memory, sample_noise
from coterie.runs.graph_policy import GraphPolicy
from coterie.runs.records import ActionMode
from coterie.spec import Actions, EnvSpec, View

Player = Callable[[View], Actions]
"""Acts for all copies of an environment, through one episode of each."""
NewPlayer = Callable[[np.random.Generator], Player]
"""Gives a player with an empty memory, whose random choices come from the generator."""


def policy_player(
    policy: JointPolicy | GraphPolicy, spec: EnvSpec, mode: ActionMode = "greedy"
) -> NewPlayer:
    policy, sizes = jax.device_put(policy), policy.memory_sizes

    def new_player(rng: np.random.Generator) -> Player:
        memory: Memory = ()

        def act(view: View) -> Actions:
            nonlocal memory
            copies = len(view.alive)
            memory = memory or initial_memory(spec, sizes, copies)
            noise = sample_noise(spec, copies, rng) if mode == "sampled" else None
            actions, memory = jax.device_get(_act()(policy, view.observations, memory, noise))
            memory = reset_memory(memory, spec, view.alive)
            return actions

        return act

    return new_player


def random_player(spec: EnvSpec) -> NewPlayer:
    """Uniformly random legal actions."""
    return lambda rng: lambda view: spec.random_actions(view, rng)


def mixed_team(
    spec: EnvSpec, players: Sequence[NewPlayer], player_of: Int[np.ndarray, " agents"]
) -> NewPlayer:
    """Each agent acts as the first of two players or, where `player_of` is 1, the second."""

    def new_player(rng: np.random.Generator) -> Player:
        first, second = (new(rng) for new in players)

        def act(view: View) -> Actions:
            both = zip(spec.slices, first(view), second(view), strict=True)
            return tuple(np.where(player_of[agents, None], b, a) for agents, a, b in both)

        return act

    return new_player


@functools.cache
def _act() -> Callable[..., Any]:
    return compiled(lambda policy, *inputs: policy.act(*inputs))
