"""How the talking games look from above: goals, who should reach them, and what is said."""

import numpy as np

from coterie._internal.console import symbol_name
from coterie.envs.geometry import GOAL_RADIUS
from coterie.envs.rendering.canvas import Canvas, Point, unit_vector
from coterie.envs.rendering.colours import DARK, WHITE, landmark_colour, tint
from coterie.spec import AnyArray

AGENT_RADIUS = 0.1
BUBBLE_RADIUS = 18  # pixels
LEGEND = "Ring: own goal.   Bubble: the word sent, coloured by the partner's goal."


def draw_goals(canvas: Canvas, landmarks: AnyArray, listeners: AnyArray, goals: AnyArray) -> None:
    """Landmarks in the circles that count as arrival, with a line from each to its listeners."""
    arrived = goals[np.linalg.norm(listeners - landmarks[goals], axis=1) < GOAL_RADIUS]
    for index, landmark in enumerate(landmarks):
        strength = 0.4 if index in arrived else 0.16
        canvas.disc(landmark, GOAL_RADIUS, tint(landmark_colour(index), strength))
    for listener, goal in zip(listeners, goals, strict=True):
        canvas.dotted_line(landmarks[goal], listener, tint(landmark_colour(goal), 0.55))
    for index, landmark in enumerate(landmarks):
        canvas.disc(landmark, 0.055, landmark_colour(index))
        if index in arrived:
            canvas.ring(landmark, GOAL_RADIUS, 2 * canvas.pixel, landmark_colour(index))


def draw_agent(canvas: Canvas, centre: Point, label: str, goal: int | None) -> None:
    """An agent, ringed in the colour of its own goal if it has one."""
    canvas.disc(centre, AGENT_RADIUS, DARK if goal is None else landmark_colour(goal))
    canvas.disc(centre, 0.72 * AGENT_RADIUS, WHITE)
    canvas.disc(centre, 0.62 * AGENT_RADIUS, DARK)
    canvas.text(centre, label, 0.8 * AGENT_RADIUS, WHITE, bold=True)


def draw_messages(canvas: Canvas, speakers: AnyArray, sent: AnyArray, goals: AnyArray) -> None:
    """A bubble for each message that entered the channel."""
    # Each speaker has its own side, so that bubbles stay apart when speakers meet at one goal.
    index = np.arange(len(speakers))
    sides = unit_vector(3 * np.pi / 4 - index * min(np.pi / 2, 2 * np.pi / len(speakers)))
    if len(speakers) == 1:
        sides = unit_vector(np.array([np.pi / 9]))
    radius = BUBBLE_RADIUS * canvas.pixel
    for speaker, side, message, goal in zip(speakers, sides, sent, goals, strict=True):
        if message.any():
            tip = speaker + side * (AGENT_RADIUS + 2 * canvas.pixel)
            centre, symbol = tip + 1.6 * radius * side, symbol_name(message.argmax())
            for colour, rim in ((WHITE, 1.5 * canvas.pixel), (landmark_colour(goal), 0)):
                canvas.disc(centre, radius + rim, colour)
                canvas.teardrop(centre, 0.6 * radius + rim, tip - rim * side, colour)
            canvas.text(centre, symbol, radius * (1.5 - 0.3 * len(symbol)), WHITE, bold=True)
