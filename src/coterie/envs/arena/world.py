"""`reference-3d`: the reference game, played from pictures."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from coterie.envs.arena.camera import Camera
from coterie.envs.arena.scene import LIMIT, Scene, facing, surroundings
from coterie.envs.talk import COLOURS, TalkingWorld, TalkOptions, ring_credit
from coterie.envs.vectors import agent_names, length, move_space, readings, vector_space
from coterie.spec import Actions, EnvSpec, Group, Observation, View

ROBOTS = 2
TOP_SPEED = 0.15  # a step
TOP_TURN = 0.5  # radians a step


class Reference3DOptions(TalkOptions):
    landmarks: Annotated[int, Field(ge=1, le=len(COLOURS))] = 3
    """Balls, one of which is each robot's goal."""
    radar: bool = True
    """Whether a map of the balls and robots fills the picture's upper left corner."""
    image_size: Annotated[int, Field(ge=16, le=512)] = 128
    """The picture's width and height in pixels."""


class State(NamedTuple):
    scene: Scene
    goals: Int[Array, " robots"]  # goals[i] is the ball that robot i's partner should reach
    messages: Float[Array, "delay robots symbols"]


class Reference3D(TalkingWorld):
    """Two robots, each of which knows the other's goal. Only the walls stop them."""

    horizon = 40
    redraws = True
    eval_copies = 100  # pictures are large

    def __init__(self, options: Reference3DOptions) -> None:
        super().__init__(options, speakers=ROBOTS)
        self.camera = Camera(options.image_size, options.radar)
        names, side, balls = agent_names(ROBOTS), options.image_size, options.landmarks
        told = balls + self.symbols
        sees = spaces.Dict(
            image=spaces.Box(0, 255, (side, side, 3), np.uint8), vector=vector_space(told)
        )
        does = spaces.Dict(move=move_space(), say=spaces.Discrete(self.symbols))
        visible = 2 * balls + 2
        self.spec = EnvSpec(
            (Group(names, sees, does, max_pixels=side**2),),
            state_size=2 * balls + ROBOTS * (4 + told),
            interchangeable=True,
            speakers=tuple(self.speaker(name, branch=1) for name in names),
            credit=ring_credit(ROBOTS),
            facts_size=visible + 2 + told,
            visible_facts=visible,
        )

    def reset(self, key: PRNGKeyArray) -> State:
        place, choose = jax.random.split(key)
        points = jax.random.uniform(place, (ROBOTS + self.options.landmarks, 3), minval=-1)
        robots, balls = points[:ROBOTS], points[ROBOTS:]
        scene = Scene(robots[:, :2], jnp.pi * robots[:, 2], balls[:, :2])
        return State(scene, self.draw_goals(choose), self.silence())

    def step(self, state: State, actions: Actions, key: PRNGKeyArray) -> tuple[State, Array]:
        forward, turn, said = actions[0][:, :1], actions[0][:, 1], actions[0][:, 2:]
        heading = state.scene.heading + TOP_TURN * turn
        position = state.scene.position + TOP_SPEED * forward * facing(heading)
        state = state._replace(
            scene=Scene(jnp.clip(position, -LIMIT, LIMIT), heading, state.scene.balls),
            messages=self.send(state.messages, said, state.goals, key),
        )
        return state, jnp.full(ROBOTS, self.reward_parts(state).mean())

    def observe(self, state: State) -> View:
        around, goals = surroundings(state.scene), self.name_goals(state.goals)
        own_goal, heard = goals[::-1], self.hear(state.messages)
        to_goal = (own_goal[..., None] * around.balls).sum(axis=1)
        robots = readings(around.position, around.facing, goals, state.messages[0])
        return View(
            (Observation(readings(goals, heard), (jax.vmap(self.camera)(around),)),),
            alive=np.ones(ROBOTS, bool),
            state=jnp.concatenate([state.scene.balls.ravel(), robots.ravel()]),
            facts=readings(around.balls, around.partner, to_goal, own_goal, heard),
            goals=state.goals,
        )

    def distances(self, state: State) -> Float[Array, " robots"]:
        return length(self.own_goals(state.goals, state.scene.balls) - state.scene.position)

    def reward_parts(self, state: State) -> Float[Array, " robots"]:
        return -self.shares() * self.distances(state)

    def measure(self, state: State) -> dict[str, Array]:
        return self.arrival(self.distances(state))

    def draw(self, before: State, after: State) -> Iterable[np.ndarray]:
        from coterie.envs.arena.drawing import draw_arena

        return draw_arena(self, before, after)
