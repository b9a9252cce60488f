"""The junction from above."""

from collections.abc import Sequence

import numpy as np

from coterie.envs.junction.roads import Cell
from coterie.envs.rendering.canvas import Canvas
from coterie.envs.rendering.colours import BLUE, GREY, GRID, RED, WHITE

SIZE = 432  # pixels
CORNERS = 0.48 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def draw_traffic(
    side: int, roads: Sequence[Cell], places: np.ndarray, present: np.ndarray, braking: np.ndarray
) -> np.ndarray:
    """A car is blue, grey while it brakes, and red while it shares a cell."""
    canvas = Canvas(SIZE, side / 2)

    def centre(cell: Sequence[int]) -> np.ndarray:
        return np.array([cell[1] - (side - 1) / 2, (side - 1) / 2 - cell[0]])

    for cell in roads:
        canvas.polygon(centre(cell) + CORNERS, GRID)
    for car in np.flatnonzero(present):
        crashes = (places[present] == places[car]).all(1).sum() > 1
        canvas.disc(centre(places[car]), 0.42, RED if crashes else GREY if braking[car] else BLUE)
        canvas.text(centre(places[car]), str(car), 0.5, WHITE, bold=True)
    return canvas.to_array()
