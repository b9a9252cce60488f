"""Frames of the arena for `watch`: the view from above, between the two robots' own pictures."""

from collections.abc import Callable
from functools import lru_cache

import jax
import numpy as np

from coterie._internal.compilation import compiled
from coterie._internal.console import symbol_name
from coterie.envs.arena.camera import FOCAL_LENGTH, WALL_COLOUR, Camera
from coterie.envs.arena.scene import WALL, ArenaState, Scene, egocentric
from coterie.envs.base import Frames
from coterie.envs.rendering import talking
from coterie.envs.rendering.canvas import Canvas, interpolate, unit_vector
from coterie.envs.rendering.colours import BACKGROUND, DARK, GREY, tint
from coterie.spec import AnyArray

PANEL = 336  # pixels along a side
PICTURE = 256  # the side at which a robot's picture is shown
MARGIN = (PANEL - PICTURE) // 2


def draw_arena(camera: Camera, before: ArenaState, after: ArenaState) -> Frames:
    heard = after.messages[0, ::-1]
    for scene in interpolate(before.scene, after.scene):
        pictures = np.asarray(compiled_camera(camera)(scene))
        left, right = (robot_panel(i, pictures[i], heard[i]) for i in range(2))
        yield np.hstack([left, overhead_panel(after._replace(scene=scene)), right])


@lru_cache(maxsize=4)
def compiled_camera(camera: Camera) -> Callable[[Scene], jax.Array]:
    return compiled(lambda scene: jax.vmap(camera)(egocentric(scene)))


def robot_panel(robot: int, picture: np.ndarray, heard: AnyArray) -> np.ndarray:
    canvas = Canvas(PANEL, half_width=PANEL / 2)  # its units are pixels
    canvas.square(PICTURE / 2 + 2, DARK)
    canvas.paste(picture, PICTURE / 2)
    text_y = (PICTURE + MARGIN) / 2
    symbol = symbol_name(heard.argmax()) if heard.any() else "nothing"
    canvas.text((0, text_y), f"Robot {robot} sees", 16, DARK)
    canvas.text((0, -text_y), f"and hears {symbol}", 16, DARK)
    return canvas.to_array()[:, MARGIN // 2 : -MARGIN // 2]


def overhead_panel(state: ArenaState) -> np.ndarray:
    scene, own_goals = state.scene, state.goals[::-1]
    canvas = Canvas(PANEL, half_width=WALL + 0.25)
    canvas.square(WALL + 0.05, WALL_COLOUR)
    canvas.square(WALL, BACKGROUND)
    half_view = np.arctan(0.5 / FOCAL_LENGTH)
    for position, heading in zip(scene.position, scene.heading, strict=True):
        view_cone = position + 0.45 * unit_vector(heading + np.linspace(-half_view, half_view, 12))
        canvas.polygon(np.clip([position, *view_cone], -WALL, WALL), tint(GREY, 0.22))
    talking.draw_goals(canvas, scene.balls, scene.position, own_goals)
    for robot, position in enumerate(scene.position):
        talking.draw_agent(canvas, position, str(robot), int(own_goals[robot]))
    talking.draw_messages(canvas, scene.position, state.messages[-1], state.goals)
    return canvas.to_array()
