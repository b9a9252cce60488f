"""The map in the corner of a robot's picture: the robot is at its centre, facing up."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from coterie.envs.arena.paint import Paint, blend, edge
from coterie.envs.arena.scene import LIMIT, Surroundings
from coterie.envs.talk import COLOURS

# Lengths on the radar are in units of its radius.
BALL_DOT, ROBOT_DOT = 0.135, 0.1
RIM = 0.96
FARTHEST = 2 * np.sqrt(2) * LIMIT  # from one corner of the arena to the other
LENS = 1.5  # the scale halves at this distance, which magnifies the last steps to a goal
SCALE = (RIM - BALL_DOT) * (FARTHEST + LENS) / FARTHEST

SCREEN, MARKINGS, PARTNER = (22, 26, 36), (62, 70, 86), (110, 110, 110)


def place(offset: Float[Array, " 2"]) -> Float[Array, " 2"]:
    """Where something at `offset` from the robot shows on the radar. Its bearing is kept."""
    return offset * SCALE / (LENS + jnp.sqrt(offset[0] ** 2 + offset[1] ** 2))


def draw_radar(around: Surroundings, background: Paint, size: int) -> Paint:
    radius = size / 2
    ticks = 1 - (np.arange(size, dtype=np.float32) + 0.5) / radius
    ahead, left = ticks[:, None], ticks[None]
    from_centre = np.hypot(ahead, left)
    # The robot's own mark and the rim never change, so NumPy draws them once.
    arrow = np.minimum(0.07 - 0.45 * ahead - abs(left), ahead + 0.09)
    marked = np.clip(0.5 + radius * np.maximum(arrow, from_centre - RIM), 0, 1)
    inside = np.clip(0.5 + radius * (1 - from_centre), 0, 1)
    paint = blend(background, blend(SCREEN, MARKINGS, marked), inside)

    dots: list[tuple[Array, float, Paint]] = [(around.partner, ROBOT_DOT, PARTNER)]
    dots += [
        (ball, BALL_DOT, _pure(c)) for ball, c in zip(around.balls, COLOURS.values(), strict=False)
    ]
    for offset, dot_radius, colour in dots:
        x, y = place(offset)
        cover = edge(radius * (dot_radius - jnp.sqrt((ahead - x) ** 2 + (left - y) ** 2)))
        # Dots add their light, so that none hides another.
        paint = [channel + cover * glow for channel, glow in zip(paint, colour, strict=True)]
    return paint


def _pure(colour: Paint) -> Paint:
    """The colour at full saturation, so that red, green and blue nearly have a channel each."""
    return (230 * ((np.array(colour) - min(colour)) / np.ptp(colour)) ** 1.5).tolist()
