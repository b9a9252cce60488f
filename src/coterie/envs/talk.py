"""What the talking games share: goals that only a partner knows, and a channel to tell them."""

from abc import abstractmethod
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from pydantic import Field, model_validator

from coterie._internal.options import Options
from coterie.envs.agents import move_space
from coterie.envs.geometry import GOAL_RADIUS
from coterie.envs.rendering.colours import LANDMARK_COLOURS
from coterie.envs.world import World
from coterie.spec import EnvSpec, Group, Speaker

# The messages in transit, oldest first. Listeners hear `[0]`, and `[-1]` has just been sent.
MessageQueue = Float[Array, "delay speakers symbols"]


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
    def _goals_exist(self) -> TalkOptions:
        if (self.goal_choices or 0) > self.landmarks:
            raise ValueError(
                f"env.goal_choices = {self.goal_choices} exceeds env.landmarks = {self.landmarks}."
            )
        return self


class TalkingWorld(World):
    """Speaker i knows where one listener should go. In a ring, that listener is agent i + 1."""

    dials = ("goal_choices", "active_speakers", "scripted_speakers")

    def __init__(self, options: TalkOptions, speakers: int) -> None:
        self.options, self.speaker_count = options, speakers
        self.symbols = options.symbols or max(options.landmarks, 2)
        unnamed = (f"landmark {i}" for i in range(len(LANDMARK_COLOURS), options.landmarks))
        self.goal_names = (*LANDMARK_COLOURS, *unnamed)[: options.landmarks]
        self.goal_choices = options.goal_choices or options.landmarks
        self.active_speakers = min(options.active_speakers or speakers, speakers)
        self.scripted_speakers = options.scripted_speakers

    @abstractmethod
    def goal_distances(self, state: PyTree) -> Float[Array, " listeners"]:
        """How far each listener is from its goal."""

    def ring_action_space(self, channels: int = 2) -> spaces.Dict:
        return spaces.Dict(move=move_space(channels), say=spaces.Discrete(self.symbols))

    def ring_spec(self, group: Group, **sizes: Any) -> EnvSpec:
        """The spec of a ring. A move earns the agent's own reward, and a message the next one's."""
        return EnvSpec(
            (group,),
            interchangeable=True,
            speakers=tuple(self.speaker(name, branch=1) for name in group.agents),
            credit=tuple((agent, (agent + 1) % group.size) for agent in range(group.size)),
            **sizes,
        )

    def speaker(self, agent: str, branch: int) -> Speaker:
        return Speaker(agent, branch, self.goal_names, self.options.message_delay)

    def sample_goals(self, key: PRNGKeyArray) -> Int[Array, " speakers"]:
        """The landmark that each speaker has to name."""
        uniform = jax.random.uniform(key, (self.speaker_count,))
        return (uniform * self.goal_choices).astype(jnp.int32)

    def empty_queue(self) -> MessageQueue:
        return jnp.zeros((self.options.message_delay + 1, self.speaker_count, self.symbols))

    def send(
        self, queue: MessageQueue, messages: Array, goals: Array, key: PRNGKeyArray
    ) -> MessageQueue:
        """Add the speakers' one-hot messages to the queue, after any script, noise and loss."""
        options, index = self.options, np.arange(self.speaker_count)[:, None]
        if not options.communication:
            return queue
        scripted = jax.nn.one_hot(goals % self.symbols, self.symbols)
        messages = jnp.where(index < self.scripted_speakers, scripted, messages)
        if options.message_noise:
            messages += options.message_noise * jax.random.normal(key, messages.shape)
        if options.message_drop:
            drop_key = jax.random.fold_in(key, 1)
            messages *= ~jax.random.bernoulli(drop_key, options.message_drop, index.shape)
        messages *= index < self.active_speakers
        return jnp.concatenate([queue[1:], messages[None]])

    def one_hot_goals(self, goals: Int[Array, " speakers"]) -> Float[Array, "speakers landmarks"]:
        return jax.nn.one_hot(goals, self.options.landmarks)

    def heard_messages(self, queue: MessageQueue) -> Float[Array, "agents others symbols"]:
        """In a ring, agent i hears all the others, starting from agent i + 1."""
        return jnp.stack([jnp.roll(queue[0], -k, 0) for k in range(1, self.speaker_count)], axis=1)

    def goal_positions(self, goals: Array, landmarks: Array) -> Float[Array, "listeners 2"]:
        """Where each listener should go: the landmark that the agent before it knows."""
        return jnp.roll(landmarks[goals], 1, axis=0)

    def listener_weights(self) -> Float[Array, " listeners"]:
        """How much each listener counts: 0 if its speaker is not heard, and 1 on average."""
        is_told = jnp.roll(np.arange(self.speaker_count) < self.active_speakers, 1)
        return is_told * (self.speaker_count / self.active_speakers)

    def listener_rewards(self, state: PyTree) -> Float[Array, " listeners"]:
        return -self.listener_weights() * self.goal_distances(state)

    def team_reward(self, state: PyTree) -> Float[Array, " agents"]:
        return jnp.full(len(self.spec.agents), self.listener_rewards(state).mean())

    def reward_parts(self, state: PyTree) -> Float[Array, " listeners"] | None:
        return self.listener_rewards(state) if self.spec.credit else None

    def measure(self, state: PyTree) -> dict[str, Array]:
        weights, distance = self.listener_weights(), self.goal_distances(state)
        success = jnp.mean(weights * (distance < GOAL_RADIUS))
        return {"success": success, "distance": jnp.mean(weights * distance)}
