"""Who chooses the actions in an evaluation: a policy, chance, or a team made of both."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from coterie._internal.compilation import compiled
from coterie.communication.sources import read_messages, with_messages
from coterie.nets.policy import JointPolicy, Memory, initial_memory, reset_memory, sample_noise
from coterie.runs.graph_policy import GraphPolicy
from coterie.runs.records import ActionMode
from coterie.spec import Actions, EnvSpec, View
from coterie.spec.channel import Messages


class Decision(NamedTuple):
    """A team's step in two halves. Without a channel, all its messages are None."""

    sent: Messages  # (copies, agents, length)
    # From the messages that arrive. The first call is remembered, and any others ask "what if?"
    act: Callable[[Messages], Actions]


Player = Callable[[View], Decision]
"""Acts for all copies of an environment, through one episode of each."""
NewPlayer = Callable[[np.random.Generator], Player]
"""Gives a player with an empty memory, whose random choices come from the generator."""


def policy_player(
    policy: JointPolicy | GraphPolicy, spec: EnvSpec, mode: ActionMode = "greedy"
) -> NewPlayer:
    policy, sizes = jax.device_put(policy), policy.memory_sizes

    def new_player(rng: np.random.Generator) -> Player:
        memory: Memory = ()

        def decide(view: View) -> Decision:
            copies = len(view.alive)
            before = memory or initial_memory(spec, sizes, copies)
            noise = sample_noise(spec, copies, rng) if mode == "sampled" else None
            has_acted = False

            def act(heard: Messages) -> Actions:
                nonlocal memory, has_acted
                actions, after = _call("act", policy, view.observations, before, noise, heard)
                if not has_acted:
                    memory, has_acted = reset_memory(after, spec, view.alive), True
                return actions

            return Decision(spec.channel and _call("speak", policy, view.observations, before), act)

        return decide

    return new_player


def random_player(spec: EnvSpec) -> NewPlayer:
    """Uniformly random legal actions and messages."""

    def decide(rng: np.random.Generator, view: View) -> Decision:
        actions, channel = spec.random_actions(view, rng), spec.channel
        sent = channel and rng.integers(channel.symbols, size=(*view.alive.shape, channel.length))
        return Decision(sent, lambda _: actions)

    return lambda rng: functools.partial(decide, rng)


def scripted_player(script: Callable[[View], Actions]) -> NewPlayer:
    """For an environment with no channel."""
    return lambda rng: lambda view: Decision(None, lambda _: script(view))


def mixed_team(
    spec: EnvSpec, players: Sequence[NewPlayer], player_of: Int[np.ndarray, " agents"]
) -> NewPlayer:
    """Each agent acts as the first of two players or, where `player_of` is 1, the second."""

    def combine(first: Decision, second: Decision) -> Decision:
        def act(heard: Messages) -> Actions:
            both = zip(spec.slices, first.act(heard), second.act(heard), strict=True)
            return tuple(np.where(player_of[agents, None], b, a) for agents, a, b in both)

        return Decision(spec.channel and np.where(player_of[:, None], second.sent, first.sent), act)

    return _combined(players, combine)


def crossed_team(spec: EnvSpec, speakers: NewPlayer, listeners: NewPlayer) -> NewPlayer:
    """Every message is one player's, and all else that the agents do is the other's."""

    def combine(speaking: Decision, listening: Decision) -> Decision:
        def act(heard: Messages) -> Actions:
            said = read_messages(spec, speaking.act(heard))
            return with_messages(spec, listening.act(heard), said)

        return Decision(speaking.sent, act)

    return _combined((speakers, listeners), combine)


def _combined(players: Sequence[NewPlayer], combine: Callable[..., Decision]) -> NewPlayer:
    def new_player(rng: np.random.Generator) -> Player:
        started = [new(rng) for new in players]
        return lambda view: combine(*(decide(view) for decide in started))

    return new_player


def _call(method: str, policy: JointPolicy | GraphPolicy, *inputs: Any) -> Any:
    return jax.device_get(_compiled(method)(policy, *inputs))


@functools.cache
def _compiled(method: str) -> Callable[..., Any]:
    return compiled(lambda policy, *inputs: getattr(policy, method)(*inputs))
