"""`reference-3d`: the reference game, played from pictures."""

from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from coterie.envs.agents import agent_names, concat_per_agent, vector_space
from coterie.envs.arena.camera import Camera
from coterie.envs.arena.scene import POSITION_LIMIT, ArenaState, Scene, egocentric, heading_vector
from coterie.envs.base import Frames
from coterie.envs.geometry import length
from coterie.envs.rendering.colours import LANDMARK_COLOURS
from coterie.envs.talk import TalkingWorld, TalkOptions
from coterie.spec import Actions, Group, Observation, View

ROBOTS = 2
TOP_SPEED = 0.15  # distance a step
TOP_TURN = 0.5  # radians a step


class Reference3DOptions(TalkOptions):
    landmarks: Annotated[int, Field(ge=1, le=len(LANDMARK_COLOURS))] = 3
    """Balls, one of which is each robot's goal."""
    radar: bool = True
    """Whether a map of the balls and robots fills the picture's upper left corner."""
    image_size: Annotated[int, Field(ge=16, le=512)] = 128
    """The picture's width and height in pixels."""


class Reference3D(TalkingWorld):
    """Two robots, each of which knows the other's goal. Only the walls stop them."""

    horizon = 40
    redraws = True
    eval_copies = 100  # pictures are large

    def __init__(self, options: Reference3DOptions) -> None:
        super().__init__(options, speakers=ROBOTS)
        self.camera = Camera(options.image_size, options.radar)
        names, side, balls = agent_names(ROBOTS), options.image_size, options.landmarks
        vector_size = balls + self.symbols
        image = spaces.Box(0, 255, (side, side, 3), np.uint8)
        observation_space = spaces.Dict(image=image, vector=vector_space(vector_size))
        visible_facts = 2 * balls + 2
        self.spec = self.ring_spec(
            Group(names, observation_space, self.ring_action_space(), max_pixels=side**2),
            state_size=2 * balls + ROBOTS * (4 + vector_size),
            facts_size=visible_facts + 2 + vector_size,
            visible_facts=visible_facts,
        )

    def reset(self, key: PRNGKeyArray) -> ArenaState:
        body_key, goal_key = jax.random.split(key)
        points = jax.random.uniform(body_key, (ROBOTS + self.options.landmarks, 3), minval=-1)
        robots, balls = points[:ROBOTS], points[ROBOTS:]
        scene = Scene(robots[:, :2], jnp.pi * robots[:, 2], balls[:, :2])
        return ArenaState(scene, self.sample_goals(goal_key), self.empty_queue())

    def step(
        self, state: ArenaState, actions: Actions, key: PRNGKeyArray
    ) -> tuple[ArenaState, Array]:
        forward, turn, messages = actions[0][:, :1], actions[0][:, 1], actions[0][:, 2:]
        heading = state.scene.heading + TOP_TURN * turn
        position = state.scene.position + TOP_SPEED * forward * heading_vector(heading)
        state = state._replace(
            scene=Scene(
                jnp.clip(position, -POSITION_LIMIT, POSITION_LIMIT), heading, state.scene.balls
            ),
            messages=self.send(state.messages, messages, state.goals, key),
        )
        return state, self.team_reward(state)

    def observe(self, state: ArenaState) -> View:
        ego, goals = egocentric(state.scene), self.one_hot_goals(state.goals)
        own_goal, heard = goals[::-1], self.heard_messages(state.messages)
        to_goal = (own_goal[..., None] * ego.balls).sum(axis=1)
        robots = concat_per_agent(ego.position, ego.facing, goals, state.messages[0])
        return View(
            (Observation(concat_per_agent(goals, heard), (jax.vmap(self.camera)(ego),)),),
            alive=np.ones(ROBOTS, bool),
            state=jnp.concatenate([state.scene.balls.ravel(), robots.ravel()]),
            facts=concat_per_agent(ego.balls, ego.partner, to_goal, own_goal, heard),
            goals=state.goals,
        )

    def goal_distances(self, state: ArenaState) -> Float[Array, " robots"]:
        return length(self.goal_positions(state.goals, state.scene.balls) - state.scene.position)

    def draw(self, before: ArenaState, after: ArenaState) -> Frames:
        from coterie.envs.arena.drawing import draw_arena

        return draw_arena(self.camera, before, after)
