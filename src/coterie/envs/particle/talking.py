"""The thesis's two games in the plane: `speaker-listener` and `reference`."""

from itertools import product
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from coterie._internal.console import symbol_name
from coterie.envs.agents import agent_names, concat_per_agent, move_space, vector_space
from coterie.envs.base import Frames
from coterie.envs.geometry import length, offsets
from coterie.envs.particle import physics
from coterie.envs.particle.physics import Bodies
from coterie.envs.talk import MessageQueue, TalkingWorld, TalkOptions
from coterie.spec import Actions, EnvSpec, Group, View


class SpeakerListenerOptions(TalkOptions):
    move_channels: Literal[2, 5] = 2
    """A move is x and y, or the thesis's first form: none, +x, -x, +y, -y."""


class ReferenceOptions(SpeakerListenerOptions):
    agents: Annotated[int, Field(ge=2, le=8)] = 2
    """Agents in the ring."""


class TalkingState(NamedTuple):
    bodies: Bodies  # only listeners have bodies
    goals: Int[Array, " speakers"]
    messages: MessageQueue


class ParticleTalkingWorld(TalkingWorld):
    """Listeners steer to the landmarks that their speakers name."""

    horizon = physics.HORIZON
    options: SpeakerListenerOptions

    def reset(self, key: PRNGKeyArray) -> TalkingState:
        body_key, goal_key = jax.random.split(key)
        bodies = physics.random_bodies(body_key, self.speaker_count, self.options.landmarks)
        return TalkingState(bodies, self.sample_goals(goal_key), self.empty_queue())

    def step(
        self, state: TalkingState, actions: Actions, key: PRNGKeyArray
    ) -> tuple[TalkingState, Array]:
        # Speakers are the first group and listeners the last; in a ring these are the same.
        messages = actions[0][:, -self.symbols :]
        move = actions[-1][:, : self.options.move_channels]
        if self.options.move_channels == 5:
            move = move[:, 1::2] - move[:, 2::2]
        state = state._replace(
            bodies=physics.integrate(state.bodies, physics.THRUST * move),
            messages=self.send(state.messages, messages, state.goals, key),
        )
        return state, self.team_reward(state)

    def to_goal(self, state: TalkingState) -> Float[Array, "listeners 2"]:
        return self.goal_positions(state.goals, state.bodies.landmarks) - state.bodies.position

    def velocity_and_landmarks(self, state: TalkingState) -> Float[Array, "listeners size"]:
        bodies = state.bodies
        return concat_per_agent(bodies.velocity, offsets(bodies.position, bodies.landmarks))

    def names_of_own(self) -> list[str]:
        """For `velocity_and_landmarks`."""
        return [f"{name} {axis}" for name in ("velocity", *self.goal_names) for axis in "xy"]

    def names_of_goals(self) -> list[str]:
        return [f"goal is {name}" for name in self.goal_names]

    def goal_distances(self, state: TalkingState) -> Float[Array, " listeners"]:
        return length(self.to_goal(state))

    def draw(self, before: TalkingState, after: TalkingState) -> Frames:
        from coterie.envs.particle.drawing import draw_talking

        return draw_talking(before.bodies, after.bodies, after.goals, after.messages[-1])


class SpeakerListener(ParticleTalkingWorld):
    """A speaker who cannot move tells a listener who cannot speak where to go."""

    def __init__(self, options: SpeakerListenerOptions) -> None:
        super().__init__(options, speakers=1)
        listener_space = vector_space(2 + 2 * options.landmarks + self.symbols)
        goal_space = vector_space(options.landmarks)
        speaker = Group(("speaker",), goal_space, spaces.Discrete(self.symbols))
        listener = Group(("listener",), listener_space, move_space(options.move_channels))
        self.spec = EnvSpec((speaker, listener), speakers=(self.speaker("speaker", branch=0),))
        heard = [f"hears {symbol_name(symbol)}" for symbol in range(self.symbols)]
        self.observation_names = {
            "speaker": self.names_of_goals(),
            "listener": self.names_of_own() + heard,
        }

    def observe(self, state: TalkingState) -> View:
        listener = concat_per_agent(self.velocity_and_landmarks(state), state.messages[0])
        return View.of(self.one_hot_goals(state.goals), listener, goals=state.goals)


class Reference(ParticleTalkingWorld):
    """Every agent speaks and listens: each knows the next one's goal, and none its own."""

    def __init__(self, options: ReferenceOptions) -> None:
        super().__init__(options, speakers=options.agents)
        names, heard = agent_names(options.agents), (options.agents - 1) * self.symbols
        observation_space = vector_space(2 + 3 * options.landmarks + heard)
        group = Group(names, observation_space, self.ring_action_space(options.move_channels))
        self.spec = self.ring_spec(group, facts_size=4 + 3 * options.landmarks + self.symbols)
        others = product(range(1, options.agents), map(symbol_name, range(self.symbols)))
        hears = [f"hears {symbol} from {k} ahead" for k, symbol in others]
        seen = self.names_of_own() + self.names_of_goals() + hears
        self.observation_names = dict.fromkeys(names, seen)

    def observe(self, state: TalkingState) -> View:
        own, goals = self.velocity_and_landmarks(state), self.one_hot_goals(state.goals)
        from_speaker = jnp.roll(concat_per_agent(goals, state.messages[0]), 1, axis=0)
        return View.of(
            concat_per_agent(own, goals, self.heard_messages(state.messages)),
            facts=concat_per_agent(own, self.to_goal(state), from_speaker),
            goals=state.goals,
        )
