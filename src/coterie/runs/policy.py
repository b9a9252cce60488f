"""`load`: a saved policy that acts on PettingZoo's dictionaries of observations."""

import contextlib
import operator
import threading
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from coterie._internal.compilation import compiled
from coterie.errors import InputError, unknown
from coterie.nets.policy import initial_memory, sample_noise
from coterie.runs.folder import Location
from coterie.runs.saved_policy import SavedPolicy
from coterie.spec import Channel, Group
from coterie.spec.channel import SILENCE
from coterie.spec.observations import MASK_KEY
from coterie.spec.spaces import SpaceMismatch


def load(
    run: Location, *, best: bool = False, actions: str | None = None, seed: int | None = None
) -> Policy:
    """The policy in a run's folder, or in a policy file alone.

    `actions` is `greedy` or `sampled`; by default it acts in the way that it records.
    `seed` makes its samples repeatable.
    """
    return Policy(SavedPolicy.load(run, best, actions), seed)


class Policy:
    """Decentralised: each agent's action depends on its own observations and what it hears.

    Passing an array to JAX costs about as much as a small network does. So the weights are
    compiled in, and all else but images is one flat array each way, of which we keep views.
    """

    def __init__(self, saved: SavedPolicy, seed: int | None = None) -> None:
        if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
            raise InputError(f"seed = {seed!r}: give a whole number, 0 or more.")
        self.actions, self._rng = saved.actions, np.random.default_rng(seed)
        self.spec, self.agents = saved.spec, list(saved.spec.agents)
        self._indices = {agent: saved.spec.locate(agent) for agent in self.agents}
        self._seats = {agent: seat for seat, agent in enumerate(self.agents)}
        self._lock = threading.Lock()  # calls share the flat arrays

        policy, zeros = jax.device_put(saved.policy), [group.zeros(1) for group in self.spec.groups]
        numbers = [seen._replace(images=()) for seen in zeros]
        noise = self.spec.zero_actions(1) if self.actions == "sampled" else None
        channel = self.spec.channel
        messages = channel and np.zeros((1, len(self.agents), channel.length))
        layout = (numbers, initial_memory(self.spec, policy.memory_sizes, 1), noise, messages)
        self._images = [seen.images for seen in zeros]

        def unpack(row: Any, images: Any) -> tuple[Any, ...]:
            seen, *rest = _unflatten(row, layout)
            return [s._replace(images=i) for s, i in zip(seen, images, strict=True)], *rest

        def speak(row: Any, images: Any) -> Any:
            return policy.speak(*unpack(row, images)[:2])[0]

        def act(row: Any, images: Any) -> Any:
            return ravel_pytree(policy.act(*unpack(row, images)))[0]

        self._inputs = _flat_zeros(layout)
        self._observations, self._memory, self._noise, self._heard = unpack(
            self._inputs, self._images
        )
        results = ([np.zeros((1, g.size, g.action_size)) for g in self.spec.groups], self._memory)
        self._outputs = _flat_zeros(results)
        self._actions, self._next_memory = _unflatten(self._outputs, results)
        self._act = compiled(act).lower(self._inputs, self._images).compile()
        self._speak = channel and compiled(speak).lower(self._inputs, self._images).compile()

    def reset(self, *agents: Any) -> None:
        """Clear the memory of these agents, or of all. Call it at the start of each episode."""
        for g, index in map(self._locate, agents or self.agents):
            if (memory := self._memory[g]) is not None:
                memory[0, index] = 0

    def speak(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None
    ) -> dict[Any, tuple[int, ...] | None]:
        """What each of these agents sends on the channel, or None for silence.

        It changes no memory, so give the same observations to the call that acts.
        """
        self._require_channel("policy.speak")
        with self._observing(observations, infos, with_masks=False):
            sent = self._sent(observations).tolist()
        own = {agent: sent[self._seats[str(agent)]] for agent in observations}
        return {agent: None if x[0] == SILENCE else tuple(x) for agent, x in own.items()}

    def __call__(
        self,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any] | None = None,
        *,
        messages: Mapping[Any, Any] | None = None,
    ) -> dict[Any, Any]:
        """Actions, in the environment's own spaces, for whichever agents are given.

        With a channel they hear `messages`, by sender, or else each other. Nothing is lost here.
        """
        with self._observing(observations, infos, with_masks=True):
            if messages is not None:
                self._heard[0] = self._read_messages(messages)
            elif self.spec.channel:
                self._heard[0] = self._sent(observations)
            if self._noise:
                for slot, new in zip(
                    self._noise, sample_noise(self.spec, 1, self._rng), strict=True
                ):
                    slot[:] = new
            self._outputs[:] = self._act(self._inputs, self._images)
            return {agent: self._read_action(agent) for agent in observations}

    @contextlib.contextmanager
    def _observing(self, observations: Any, infos: Any, *, with_masks: bool) -> Iterator[None]:
        if not hasattr(observations, "items"):
            raise InputError(
                f"Give a dict of observations by agent, not {type(observations).__name__}. "
                "Note that env.reset() returns two things: observations and infos."
            )
        with self._lock, jax.transfer_guard_host_to_device("allow"):  # it is all on the CPU
            for agent, observation in observations.items():
                self._write_observation(agent, observation, infos, with_masks)
            yield

    def _sent(self, observations: Mapping[Any, Any]) -> np.ndarray:
        """By all agents, of whom those that were not observed are silent."""
        assert self._speak and self.spec.channel
        present = np.zeros(len(self.agents), bool)
        present[[self._seats[str(agent)] for agent in observations]] = True
        speaks = present & self.spec.channel.sends
        return np.where(speaks[:, None], self._speak(self._inputs, self._images), SILENCE)

    def _read_messages(self, messages: Any) -> np.ndarray:
        channel = self._require_channel("messages=")
        if not hasattr(messages, "items"):
            raise InputError(f"messages= takes a dict by sender, not {type(messages).__name__}.")
        heard = np.full((len(self.agents), channel.length), SILENCE)
        for agent, message in messages.items():
            if str(agent) not in self._seats:
                raise unknown("agent in messages:", str(agent), self.agents)
            if message is not None:
                heard[self._seats[str(agent)]] = _symbols(channel, agent, message)
        return heard

    def _require_channel(self, what: str) -> Channel:
        if not self.spec.channel:
            raise InputError(f"{what} needs a policy that was trained with channel.symbols.")
        return self.spec.channel

    def _write_observation(self, agent: Any, observation: Any, infos: Any, with_mask: bool) -> None:
        g, index = self._locate(agent)
        group, seen = self.spec.groups[g], self._observations[g]
        codec = group.observation_codec
        try:
            seen.vector[0, index] = vector = codec.vector(observation)
            codec.require_finite(vector)
            if seen.images:
                for slot, image in zip(seen.images, codec.images(observation), strict=True):
                    slot[0, index] = image
            if group.masks and with_mask:
                seen.mask[0, index] = group.action_codec.legal_mask(
                    _mask(group, agent, observation, infos)
                )
        except SpaceMismatch as mismatch:
            raise InputError(f"Agent '{agent}': {mismatch}.") from None

    def _read_action(self, agent: Any) -> Any:
        """The agent's action. Only an agent that acts has its memory moved on."""
        g, index = self._locate(agent)
        if (memory := self._memory[g]) is not None:
            memory[0, index] = self._next_memory[g][0, index]
        return self.spec.groups[g].action_codec.decode(self._actions[g][0, index])

    def _locate(self, agent: Any) -> tuple[int, int]:
        """An environment's agents may be numbers or tuples; a run knows them by their text."""
        if (found := self._indices.get(str(agent))) is None:
            raise unknown("agent", str(agent), self.agents)
        return found


def _symbols(channel: Channel, agent: Any, message: Any) -> list[int]:
    wanted = f"give {channel.length} whole number{'s' * (channel.length > 1)}"
    wanted += f" from 0 to {channel.symbols - 1} in a tuple, or None for silence"
    with contextlib.suppress(TypeError):
        symbols = [operator.index(symbol) for symbol in message]
        if len(symbols) == channel.length and all(0 <= x < channel.symbols for x in symbols):
            return symbols
    raise InputError(f"The message of agent '{agent}' is {message!r:.80}: {wanted}.")


def _mask(group: Group, agent: Any, observation: Any, infos: Any) -> Any:
    try:
        return (infos[agent] if group.masks == "info" else observation)[MASK_KEY]
    except LookupError, TypeError:
        remedy = "call policy(observations, infos)" if infos is None else "its infos have none"
        remedy = remedy if group.masks == "info" else "its observation has none"
        raise InputError(f"Agent '{agent}' needs its {MASK_KEY}: {remedy}.") from None


def _flat_zeros(tree: Any) -> np.ndarray:
    return np.zeros(sum(leaf.size for leaf in jax.tree.leaves(tree)), np.float32)


def _unflatten(row: Any, like: Any) -> Any:
    """A tree shaped as `like`, whose leaves are views of `row`."""
    leaves, structure = jax.tree.flatten(like)
    ends = zip(leaves, accumulate(leaf.size for leaf in leaves), strict=True)
    return jax.tree.unflatten(
        structure, [row[end - x.size : end].reshape(x.shape) for x, end in ends]
    )
