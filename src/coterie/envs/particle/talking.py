"""The thesis's two games in the plane: `speaker-listener` and `reference`."""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from coterie.envs.particle import physics
from coterie.envs.particle.physics import Bodies
from coterie.envs.talk import TalkingWorld, TalkOptions, ring_credit
from coterie.envs.vectors import (
    agent_names,
    length,
    move_space,
    offsets,
    readings,
    vector_space,
)
from coterie.spec import Actions, EnvSpec, Group, View


class SpeakerListenerOptions(TalkOptions):
    move_channels: Literal[2, 5] = 2
    """A move is x and y, or the thesis's first form: none, +x, -x, +y, -y."""


class ReferenceOptions(SpeakerListenerOptions):
    agents: Annotated[int, Field(ge=2, le=8)] = 2
    """Agents in the ring."""


class State(NamedTuple):
    bodies: Bodies  # the movers are the listeners
    goals: Int[Array, " speakers"]
    messages: Float[Array, "delay speakers symbols"]


class PlaneGame(TalkingWorld):
    """Listeners steer to the landmarks that their speakers name."""

    horizon = physics.HORIZON
    options: SpeakerListenerOptions

    def reset(self, key: PRNGKeyArray) -> State:
        place, choose = jax.random.split(key)
        bodies = physics.scatter(place, self.speakers, self.options.landmarks)
        return State(bodies, self.draw_goals(choose), self.silence())

    def play(
        self, state: State, move: Array, said: Array, key: PRNGKeyArray
    ) -> tuple[State, Array]:
        if self.options.move_channels == 5:
            move = move[:, 1::2] - move[:, 2::2]
        state = state._replace(
            bodies=physics.push(state.bodies, physics.THRUST * move),
            messages=self.send(state.messages, said, state.goals, key),
        )
        team_reward = -jnp.mean(self.shares() * length(self.to_goal(state)))
        return state, jnp.full(len(self.spec.agents), team_reward)

    def to_goal(self, state: State) -> Float[Array, "listeners 2"]:
        return self.own_goals(state.goals, state.bodies.landmarks) - state.bodies.position

    def senses(self, state: State) -> Float[Array, "listeners size"]:
        bodies = state.bodies
        return readings(bodies.velocity, offsets(bodies.position, bodies.landmarks))

    def measure(self, state: State) -> dict[str, Array]:
        return self.arrival(length(self.to_goal(state)))

    def draw(self, before: State, after: State) -> Iterable[np.ndarray]:
        from coterie.envs.particle.drawing import draw_talk

        return draw_talk(self, before, after)


class SpeakerListener(PlaneGame):
    """A speaker who cannot move tells a listener who cannot speak where to go."""

    def __init__(self, options: SpeakerListenerOptions) -> None:
        super().__init__(options, speakers=1)
        hears = vector_space(2 + 2 * options.landmarks + self.symbols)
        self.spec = EnvSpec(
            (
                Group(("speaker",), vector_space(options.landmarks), spaces.Discrete(self.symbols)),
                Group(("listener",), hears, move_space(options.move_channels)),
            ),
            speakers=(self.speaker("speaker", branch=0),),
        )

    def step(self, state: State, actions: Actions, key: PRNGKeyArray) -> tuple[State, Array]:
        said, move = actions
        return self.play(state, move, said, key)

    def observe(self, state: State) -> View:
        listener = readings(self.senses(state), state.messages[0])
        return View.of(self.name_goals(state.goals), listener, goals=state.goals)


class Reference(PlaneGame):
    """Every agent speaks and listens: each knows the next one's goal, and none its own."""

    def __init__(self, options: ReferenceOptions) -> None:
        super().__init__(options, speakers=options.agents)
        names = agent_names(options.agents)
        sees = vector_space(2 + 3 * options.landmarks + (options.agents - 1) * self.symbols)
        does = spaces.Dict(
            move=move_space(options.move_channels), say=spaces.Discrete(self.symbols)
        )
        self.spec = EnvSpec(
            (Group(names, sees, does),),
            interchangeable=True,
            speakers=tuple(self.speaker(name, branch=1) for name in names),
            credit=ring_credit(options.agents),
            facts_size=4 + 3 * options.landmarks + self.symbols,
        )

    def step(self, state: State, actions: Actions, key: PRNGKeyArray) -> tuple[State, Array]:
        move, said = jnp.split(actions[0], [self.options.move_channels], axis=1)
        return self.play(state, move, said, key)

    def observe(self, state: State) -> View:
        senses, goals = self.senses(state), self.name_goals(state.goals)
        told = jnp.roll(readings(goals, state.messages[0]), 1, axis=0)
        return View.of(
            readings(senses, goals, self.hear(state.messages)),
            facts=readings(senses, self.to_goal(state), told),
            goals=state.goals,
        )

    def reward_parts(self, state: State) -> Float[Array, " agents"]:
        return -self.shares() * length(self.to_goal(state))
