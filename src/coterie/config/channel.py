"""The `channel.` settings, and the channel that they make for a team."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, field_validator

from coterie._internal.options import Options
from coterie.errors import InputError, unknown
from coterie.spec import Channel, EnvSpec

MAX_AGENTS = 256  # each listener weighs each sender
LINKS = (
    'give all, ring, lists of agents who hear each other, as in [["a", "b"], ["b", "c"]], or '
    'those that each listener hears, as in {b = ["a"]}'
)


class ChannelSettings(Options):
    symbols: Annotated[int, Field(ge=1, le=4096)] = 1
    """Size of the vocabulary. 2 or more switches the channel on, and 1 is silence."""
    length: Annotated[int, Field(ge=1, le=32)] = 1
    """Symbols in the message that an agent sends in a step."""
    drop: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Chance that a message is lost."""
    noise: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Chance that a symbol arrives as another."""
    cost: Annotated[float, Field(ge=0)] = 0.0
    """What the policy's loss charges for each message. Above 0, agents may stay silent."""
    links: str | list[list[str]] | dict[str, list[str]] = "all"
    """`all`, `ring`, lists of agents who hear each other, or a table of whom each agent hears."""

    @field_validator("links", mode="before")
    @classmethod
    def _links_are_well_formed(cls, links: Any) -> Any:
        if isinstance(links, str) and links.strip().lower() in ("all", "ring"):
            return links.strip().lower()
        rows = [*links.values()] if isinstance(links, Mapping) else links
        if not (isinstance(rows, list | tuple) and all(isinstance(x, list | tuple) for x in rows)):
            raise ValueError(LINKS)
        names = [[str(agent) for agent in row] for row in rows]  # agents may be numbers
        return (
            dict(zip(map(str, links), names, strict=True)) if isinstance(links, Mapping) else names
        )

    def added_to(self, spec: EnvSpec) -> EnvSpec:
        count = len(spec.agents)
        if self.symbols == 1:
            return replace(spec, channel=None)
        if not 2 <= count <= MAX_AGENTS:
            has = f"only agent '{spec.agents[0]}'" if count == 1 else f"{count:,}"
            raise InputError(
                f"channel.symbols = {self.symbols}: a channel needs 2 to {MAX_AGENTS} agents, and "
                f"this environment has {has}."
            )
        heard = enumerate(self._heard_by_each(spec.agents))
        links = tuple(tuple(sorted(senders - {listener})) for listener, senders in heard)
        if not any(links):
            raise InputError(f"With channel.links = {self.links} no agent hears another: {LINKS}.")
        channel = Channel(self.symbols, self.length, links, self.drop, self.noise, self.cost)
        return replace(spec, channel=channel)

    def _heard_by_each(self, agents: tuple[str, ...]) -> list[set[int]]:
        count = len(agents)
        if self.links == "ring":
            return [{(agent - 1) % count, (agent + 1) % count} for agent in range(count)]
        if isinstance(self.links, str):
            return [set(range(count))] * count

        def index(name: str) -> int:
            if name not in agents:
                raise unknown("agent in channel.links:", name, agents)
            return agents.index(name)

        heard: list[set[int]] = [set() for _ in agents]
        if isinstance(self.links, dict):
            for listener, senders in self.links.items():
                heard[index(listener)] |= {*map(index, senders)}
            return heard
        for members in ({*map(index, names)} for names in self.links):
            for member in members:
                heard[member] |= members
        return heard
