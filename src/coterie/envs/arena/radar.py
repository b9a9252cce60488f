"""The map in the corner of a robot's picture: the robot is at its centre, facing up."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie.envs.arena.scene import POSITION_LIMIT, EgocentricScene
from coterie.envs.arena.shading import RGB, blend, coverage
from coterie.envs.geometry import length
from coterie.envs.rendering.colours import LANDMARK_COLOURS

# Lengths on the radar are in units of its radius.
BALL_DOT, ROBOT_DOT = 0.135, 0.1
RIM = 0.96
MAX_DISTANCE = 2 * np.sqrt(2) * POSITION_LIMIT  # from one corner of the arena to the other
HALF_SCALE_AT = 1.5  # the scale halves at this distance, which magnifies the last steps to a goal
SCALE = (RIM - BALL_DOT) * (MAX_DISTANCE + HALF_SCALE_AT) / MAX_DISTANCE

SCREEN, MARKINGS, PARTNER = (22, 26, 36), (62, 70, 86), (110, 110, 110)


def to_radar(offset: Float[Array, " 2"]) -> Float[Array, " 2"]:
    """Where something at `offset` from the robot shows on the radar. Its bearing is kept."""
    return offset * SCALE / (HALF_SCALE_AT + length(offset))


def draw_radar(ego: EgocentricScene, background: RGB, size: int) -> RGB:
    radius = size / 2
    ticks = 1 - (np.arange(size, dtype=np.float32) + 0.5) / radius
    ahead, left = ticks[:, None], ticks[None]
    from_centre = np.hypot(ahead, left)
    # The robot's own mark and the rim never change, so NumPy draws them once.
    arrow = np.minimum(0.07 - 0.45 * ahead - abs(left), ahead + 0.09)
    marked = np.clip(0.5 + radius * np.maximum(arrow, from_centre - RIM), 0, 1)
    inside = np.clip(0.5 + radius * (1 - from_centre), 0, 1)
    rgb = blend(background, blend(SCREEN, MARKINGS, marked), inside)

    dots: list[tuple[Array, float, RGB]] = [(ego.partner, ROBOT_DOT, PARTNER)]
    for ball, landmark_colour in zip(ego.balls, LANDMARK_COLOURS.values(), strict=False):
        dots.append((ball, BALL_DOT, _saturated(landmark_colour)))
    for offset, dot_radius, colour in dots:
        x, y = to_radar(offset)
        alpha = coverage(radius * (dot_radius - jnp.sqrt((ahead - x) ** 2 + (left - y) ** 2)))
        # Dots add their light, so that none hides another.
        rgb = [channel + alpha * added for channel, added in zip(rgb, colour, strict=True)]
    return rgb


def _saturated(colour: RGB) -> RGB:
    """The colour at full saturation, so that red, green and blue nearly have a channel each."""
    return (230 * ((np.array(colour) - min(colour)) / np.ptp(colour)) ** 1.5).tolist()
