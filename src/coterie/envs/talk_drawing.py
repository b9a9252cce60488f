"""How the talking games look from above: goals, who should reach them, and what is said."""

import colorsys

import numpy as np

from coterie._internal.console import symbol_name
from coterie.envs.canvas import INK, WHITE, Canvas, Colour, Point, Values, direction, tint
from coterie.envs.talk import ARRIVED, COLOURS

AGENT_RADIUS = 0.1
BUBBLE_RADIUS = 18  # pixels
LEGEND = "Ring: own goal.   Bubble: the word sent, coloured by the partner's goal."


def landmark_colour(index: int) -> Colour:
    if index < len(COLOURS):
        return list(COLOURS.values())[index]
    hue = index * 0.618 % 1  # golden steps keep any number of hues apart
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.6, 0.8))


def draw_goals(canvas: Canvas, landmarks: Values, listeners: Values, own: Values) -> None:
    """Landmarks in the circles that count as arrival, with a tether to each one's listeners."""
    arrived = own[np.linalg.norm(listeners - landmarks[own], axis=1) < ARRIVED]
    for index, landmark in enumerate(landmarks):
        canvas.disc(
            landmark, ARRIVED, tint(landmark_colour(index), 0.4 if index in arrived else 0.16)
        )
    for listener, goal in zip(listeners, own, strict=True):
        canvas.dotted(landmarks[goal], listener, tint(landmark_colour(goal), 0.55))
    for index, landmark in enumerate(landmarks):
        canvas.disc(landmark, 0.055, landmark_colour(index))
        if index in arrived:
            canvas.ring(landmark, ARRIVED, 2 * canvas.pixel, landmark_colour(index))


def draw_agent(canvas: Canvas, centre: Point, label: str, goal: int | None) -> None:
    """An agent, ringed in the colour of its own goal if it has one."""
    canvas.disc(centre, AGENT_RADIUS, INK if goal is None else landmark_colour(goal))
    canvas.disc(centre, 0.72 * AGENT_RADIUS, WHITE)
    canvas.disc(centre, 0.62 * AGENT_RADIUS, INK)
    canvas.text(centre, label, 0.8 * AGENT_RADIUS, WHITE, bold=True)


def draw_messages(canvas: Canvas, speakers: Values, sent: Values, goals: Values) -> None:
    """A bubble for each message that entered the channel."""
    # Each speaker has its own side, so that bubbles stay apart when speakers meet at one goal.
    order = np.arange(len(speakers))
    sides = direction(3 * np.pi / 4 - order * min(np.pi / 2, 2 * np.pi / len(speakers)))
    if len(speakers) == 1:
        sides = direction(np.array([np.pi / 9]))
    radius = BUBBLE_RADIUS * canvas.pixel
    for speaker, side, message, goal in zip(speakers, sides, sent, goals, strict=True):
        if message.any():
            tip = speaker + side * (AGENT_RADIUS + 2 * canvas.pixel)
            centre, word = tip + 1.6 * radius * side, symbol_name(message.argmax())
            for colour, rim in ((WHITE, 1.5 * canvas.pixel), (landmark_colour(goal), 0)):
                canvas.disc(centre, radius + rim, colour)
                canvas.tail(centre, 0.6 * radius + rim, tip - rim * side, colour)
            canvas.text(centre, word, radius * (1.5 - 0.3 * len(word)), WHITE, bold=True)
