"""Frames of the arena for `watch`: the view from above, between the two robots' own pictures."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from coterie._internal.compilation import compiled
from coterie._internal.console import symbol_name
from coterie.envs import talk_drawing
from coterie.envs.arena.camera import FOCAL_LENGTH, WALLS, Camera
from coterie.envs.arena.scene import WALL, Scene, surroundings
from coterie.envs.arena.world import Reference3D, State
from coterie.envs.canvas import INK, MUTED, PAPER, Canvas, Values, direction, tint, tween

PANEL = 336
PICTURE = 256  # the side at which a robot's picture is shown
MARGIN = (PANEL - PICTURE) // 2


def draw_arena(world: Reference3D, before: State, after: State) -> Iterator[np.ndarray]:
    heard = after.messages[0, ::-1]
    for scene in tween(before.scene, after.scene):
        pictures = np.asarray(photographer(world.camera)(scene))
        left, right = (robot_panel(i, pictures[i], heard[i]) for i in range(2))
        yield np.hstack([left, overhead_panel(after._replace(scene=scene)), right])


@lru_cache(maxsize=4)
def photographer(camera: Camera) -> Callable[[Scene], Any]:
    return compiled(lambda scene: jax.vmap(camera)(surroundings(scene)))


def robot_panel(robot: int, picture: np.ndarray, heard: Values) -> np.ndarray:
    canvas = Canvas(PANEL, reach=PANEL / 2)  # its units are pixels
    canvas.square(PICTURE / 2 + 2, INK)
    canvas.picture(picture, PICTURE / 2)
    line = (PICTURE + MARGIN) / 2
    word = symbol_name(heard.argmax()) if heard.any() else "nothing"
    canvas.text((0, line), f"Robot {robot} sees", 16, INK)
    canvas.text((0, -line), f"and hears {word}", 16, INK)
    return canvas.finish()[:, MARGIN // 2 : -MARGIN // 2]


def overhead_panel(state: State) -> np.ndarray:
    scene, own = state.scene, state.goals[::-1]
    canvas = Canvas(PANEL, reach=WALL + 0.25)
    canvas.square(WALL + 0.05, WALLS)
    canvas.square(WALL, PAPER)
    half_view = np.arctan(0.5 / FOCAL_LENGTH)
    for position, heading in zip(scene.position, scene.heading, strict=True):
        fan = position + 0.45 * direction(heading + np.linspace(-half_view, half_view, 12))
        canvas.polygon(np.clip([position, *fan], -WALL, WALL), tint(MUTED, 0.22))
    talk_drawing.draw_goals(canvas, scene.balls, scene.position, own)
    for robot, position in enumerate(scene.position):
        talk_drawing.draw_agent(canvas, position, str(robot), int(own[robot]))
    talk_drawing.draw_messages(canvas, scene.position, state.messages[-1], state.goals)
    return canvas.finish()
