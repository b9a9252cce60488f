"""A channel between a team's agents: what it carries, who hears whom, and how it fails."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coterie.spec.timestep import AnyArray

SILENCE = -1  # each symbol of a message that was not sent, or did not arrive

type Messages = AnyArray  # whole numbers, whose last axis is a message's symbols
type Interference = AnyArray  # for each message, numbers that are uniform in [0, 1)


@dataclass(frozen=True)
class Channel:
    """In each step every agent may send one message, which is heard before anyone acts."""

    symbols: int
    length: int
    links: tuple[tuple[int, ...], ...]  # for each agent, those that it hears
    drop: float = 0.0
    noise: float = 0.0
    cost: float = 0.0

    @property
    def bits(self) -> float:
        """In one message."""
        return self.length * math.log2(self.symbols)

    @property
    def random_numbers(self) -> int:
        """That training draws for each message: for `transmit`, and last to explore speaking."""
        return self.length + 2 if self.drop or self.noise or self.cost else 0

    @cached_property
    def hears(self) -> np.ndarray:
        """`hears[listener, sender]`."""
        return np.array([np.isin(np.arange(len(self.links)), heard) for heard in self.links])

    @cached_property
    def sends(self) -> np.ndarray:
        """Which agents have a listener. The others are always silent."""
        return np.asarray(self.hears.any(0))

    def transmit(self, messages: Messages, interference: Interference, xp: Any = np) -> Messages:
        """What arrives. A message is lost for all its listeners, or for none.

        `interference` has a number for that, and one for each symbol.
        """
        loss, chance = interference[..., :1], interference[..., 1:]
        arrived = messages
        if self.noise:
            # Below `noise`, `chance` is still uniform, and so also picks the other symbol.
            shift = (chance / self.noise * (self.symbols - 1)).clip(0, self.symbols - 2)
            other = (messages + 1 + shift.astype(messages.dtype)) % self.symbols
            arrived = xp.where(chance < self.noise, other, messages)
        return xp.where((messages == SILENCE) | (loss < self.drop), SILENCE, arrived)

    def bits_per_step(self, speaking: float) -> float:
        """The most that an agent can tell if it speaks in this share of steps. Silence counts."""
        choice = -sum(p * math.log2(p) for p in (speaking, 1 - speaking) if p > 0)
        return speaking * self.bits + choice

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Channel:
        return cls(**{**data, "links": tuple(map(tuple, data["links"]))})
