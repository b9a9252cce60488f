"""What the talking games share: goals that only a partner knows, and a channel to tell them."""

from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field, model_validator

from coterie._internal.options import Options
from coterie.envs.world import World
from coterie.spec import Speaker

ARRIVED = 0.15  # an agent that ends closer than this to its goal has succeeded
COLOURS = {
    "red": (232, 72, 72),
    "green": (38, 170, 96),
    "blue": (52, 120, 232),
    "orange": (244, 146, 36),
    "violet": (142, 92, 222),
    "teal": (22, 172, 184),
    "pink": (238, 108, 176),
    "brown": (150, 104, 70),
}


class TalkOptions(Options):
    landmarks: Annotated[int, Field(ge=1, le=64)] = 3
    """Landmarks, one of which is each listener's goal."""
    symbols: Annotated[int, Field(ge=2, le=256)] | None = None
    """Symbols that a speaker can choose from. Unset: one per landmark."""
    communication: bool = True
    """If false, listeners hear zeros."""
    message_noise: Annotated[float, Field(ge=0)] = 0.0
    """Deviation of the Gaussian noise added to each one-hot message."""
    message_drop: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Chance that a message is lost, and heard as zeros."""
    message_delay: Annotated[int, Field(ge=0, le=24)] = 0
    """Steps that a message takes beyond the usual one."""
    goal_choices: Annotated[int, Field(ge=1)] | None = None
    """Goals are drawn from this many of the landmarks. Unset: all."""
    active_speakers: Annotated[int, Field(ge=1)] | None = None
    """Only this many agents, from the first, are heard, and only their listeners are rewarded."""
    scripted_speakers: Annotated[int, Field(ge=0)] = 0
    """This many agents, from the first, are made to say symbol i for landmark i."""

    @model_validator(mode="after")
    def _goals_exist(self) -> "TalkOptions":
        if (self.goal_choices or 0) > self.landmarks:
            raise ValueError(
                f"env.goal_choices = {self.goal_choices} exceeds env.landmarks = {self.landmarks}."
            )
        return self


class TalkingWorld(World):
    """Speaker i knows where one listener should go. In a ring, that listener is agent i + 1."""

    dials = ("goal_choices", "active_speakers", "scripted_speakers")

    def __init__(self, options: TalkOptions, speakers: int) -> None:
        self.options, self.speakers = options, speakers
        self.symbols = options.symbols or max(options.landmarks, 2)
        unnamed = (f"landmark {i}" for i in range(len(COLOURS), options.landmarks))
        self.goal_names = (*COLOURS, *unnamed)[: options.landmarks]
        self.goal_choices = options.goal_choices or options.landmarks
        self.active_speakers = min(options.active_speakers or speakers, speakers)
        self.scripted_speakers = options.scripted_speakers

    def speaker(self, agent: str, branch: int) -> Speaker:
        return Speaker(agent, branch, self.goal_names, self.options.message_delay)

    def draw_goals(self, key: PRNGKeyArray) -> Int[Array, " speakers"]:
        """The landmark that each speaker has to name."""
        return (jax.random.uniform(key, (self.speakers,)) * self.goal_choices).astype(jnp.int32)

    def silence(self) -> Float[Array, "delay speakers symbols"]:
        """The messages under way at the start. The oldest, `[0]`, is the one heard."""
        return jnp.zeros((self.options.message_delay + 1, self.speakers, self.symbols))

    def send(
        self,
        under_way: Float[Array, "delay speakers symbols"],
        said: Float[Array, "speakers symbols"],
        goals: Int[Array, " speakers"],
        key: PRNGKeyArray,
    ) -> Float[Array, "delay speakers symbols"]:
        options, order = self.options, np.arange(self.speakers)[:, None]
        if not options.communication:
            return under_way
        script = jax.nn.one_hot(goals % self.symbols, self.symbols)
        said = jnp.where(order < self.scripted_speakers, script, said)
        if options.message_noise:
            said += options.message_noise * jax.random.normal(key, said.shape)
        if options.message_drop:
            lost = jax.random.bernoulli(
                jax.random.fold_in(key, 1), options.message_drop, order.shape
            )
            said *= ~lost
        said *= order < self.active_speakers
        return jnp.concatenate([under_way[1:], said[None]])

    def name_goals(self, goals: Int[Array, " speakers"]) -> Float[Array, "speakers landmarks"]:
        return jax.nn.one_hot(goals, self.options.landmarks)

    def hear(self, under_way: Array) -> Float[Array, "agents others symbols"]:
        """In a ring, agent i hears all the others, starting from agent i + 1."""
        return jnp.stack([jnp.roll(under_way[0], -k, 0) for k in range(1, self.speakers)], axis=1)

    def own_goals(self, goals: Array, landmarks: Array) -> Float[Array, "listeners 2"]:
        """Where each listener should go: the landmark that the agent before it knows."""
        return jnp.roll(landmarks[goals], 1, axis=0)

    def shares(self) -> Float[Array, " listeners"]:
        """How much each listener counts: 0 if its speaker is not heard, and 1 on average."""
        told = jnp.roll(np.arange(self.speakers) < self.active_speakers, 1)
        return told * (self.speakers / self.active_speakers)

    def arrival(self, distance: Float[Array, " listeners"]) -> dict[str, Array]:
        shares = self.shares()
        return {
            "success": jnp.mean(shares * (distance < ARRIVED)),
            "distance": jnp.mean(shares * distance),
        }


def ring_credit(agents: int) -> tuple[tuple[int, int], ...]:
    """An agent's move earns its own part of the reward, and its message the next agent's."""
    return tuple((agent, (agent + 1) % agents) for agent in range(agents))
