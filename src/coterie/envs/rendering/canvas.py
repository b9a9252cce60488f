"""Smooth flat shapes in world coordinates, in few enough colours to suit a GIF.

Worlds import this only when they draw, which keeps Pillow out of training's start-up.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import jax
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from coterie.envs.rendering.colours import BACKGROUND, DARK, GRID, Colour, tint
from coterie.spec import AnyArray

Point = AnyArray | tuple[float, float]

FRAMES_PER_STEP = 3
SUPERSAMPLING = 3  # Pillow does not smooth edges, so shapes are drawn large and then shrunk


def interpolate[Tree](before: Tree, after: Tree) -> Iterator[Tree]:
    """The states to show for one step, evenly spaced and ending on `after`."""
    for frame in range(1, FRAMES_PER_STEP + 1):
        remaining = 1 - frame / FRAMES_PER_STEP
        yield jax.tree.map(lambda old, new, t=remaining: new + t * (old - new), before, after)


def unit_vector(angle: AnyArray) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


class Canvas:
    """A square picture of the plane out to `half_width` from the origin, with y upwards.

    Lengths are in world units. Multiply by `pixel` for one that should not change with the zoom.
    """

    def __init__(self, size: int, half_width: float, background: Colour = BACKGROUND) -> None:
        self.half_width, self.pixel = half_width, 2 * half_width / size
        self._scale = SUPERSAMPLING / self.pixel
        self._image = Image.new("RGB", (size * SUPERSAMPLING,) * 2, background)
        self._draw = ImageDraw.Draw(self._image)

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self._draw.circle(self._to_pixels(centre), radius * self._scale, colour)

    def ring(self, centre: Point, radius: float, width: float, colour: Colour) -> None:
        thickness = max(round(width * self._scale), 1)
        self._draw.circle(self._to_pixels(centre), radius * self._scale, None, colour, thickness)

    def polygon(self, corners: Iterable[Point], colour: Colour) -> None:
        self._draw.polygon([self._to_pixels(corner) for corner in corners], colour)

    def square(self, half_side: float, colour: Colour) -> None:
        self.polygon(half_side * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), colour)

    def teardrop(self, centre: Point, radius: float, tip: Point, colour: Colour) -> None:
        """The triangle that extends a disc to a point at `tip`."""
        x, y = np.subtract(tip, centre)
        if (distance := np.hypot(x, y)) > radius:
            tangents = np.arctan2(y, x) + np.arccos(radius / distance) * np.array([-1, 1])
            self.polygon([tip, *(centre + radius * unit_vector(tangents))], colour)

    def dotted_line(self, start: Point, end: Point, colour: Colour) -> None:
        """A line whose dots keep their distance from `start` as `end` moves."""
        span = np.subtract(end, start)
        distance = np.hypot(*span)
        for along in np.arange(0, distance, 9 * self.pixel):
            self.disc(start + span * along / distance, 1.7 * self.pixel, colour)

    def grid(self) -> None:
        """Dots at fixed positions in the world, which make a zoom visible."""
        spacing = 0.25 * 2 ** max(np.ceil(np.log2(self.half_width / 3)), 0)
        count = self.half_width // spacing
        ticks = spacing * np.arange(-count, count + 1)
        for x in ticks:
            for y in ticks:
                self.disc((x, y), 1.2 * self.pixel, GRID)

    def text(
        self, centre: Point, text: str, size: float, colour: Colour, bold: bool = False
    ) -> None:
        mask = _text_mask(text, max(round(size * self._scale), 1), bold)
        x, y = self._to_pixels(centre)
        self._image.paste(colour, (round(x - mask.width / 2), round(y - mask.height / 2)), mask)

    def paste(self, pixels: np.ndarray, half_side: float) -> None:
        """An RGB picture, stretched over a square at the centre."""
        side = round(2 * half_side * self._scale)
        corner = (self._image.width - side) // 2
        stretched = Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC)
        self._image.paste(stretched, (corner, corner))

    def caption(self, text: str) -> None:
        """A line of small print on a strip along the bottom."""
        x, top = self.half_width, 28 * self.pixel - self.half_width
        self.polygon([(-x, top), (x, top), (x, -x), (-x, -x)], tint(GRID, 0.3))
        self.text((0, top - 14 * self.pixel), text, 13 * self.pixel, tint(DARK, 0.75))

    def to_array(self) -> np.ndarray:
        return np.asarray(self._image.reduce(SUPERSAMPLING))

    def _to_pixels(self, point: Point) -> tuple[float, float]:
        x, y = map(float, point)
        return (self.half_width + x) * self._scale, (self.half_width - y) * self._scale


@lru_cache(maxsize=256)
def _text_mask(text: str, size: int, bold: bool) -> Image.Image:
    """The text as a mask, cropped tightly so that it can be centred."""
    font, stroke = ImageFont.load_default(size), size / 30 if bold else 0
    mask = Image.new("L", (size * (len(text) + 2), 3 * size))
    ImageDraw.Draw(mask).text((size, size), text, 255, font, stroke_width=stroke)
    return mask.crop(mask.getbbox())
