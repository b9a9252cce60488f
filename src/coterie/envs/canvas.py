"""Smooth flat shapes in world coordinates, in few enough colours to suit a GIF."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar

import jax
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, ...]
Point = Any  # x and y, as an array or a tuple
Values = Any  # a NumPy array, though it may come from a state that is typed for JAX
Tree = TypeVar("Tree")

PAPER, GRID, MUTED, INK = (250, 249, 246), (208, 207, 203), (128, 132, 143), (38, 44, 60)
WHITE = (255, 255, 255)
FRAMES_PER_STEP = 3
SUPERSAMPLING = 3  # Pillow does not smooth edges, so shapes are drawn large and then shrunk


def tween(before: Tree, after: Tree) -> Iterator[Tree]:
    """The states to show for one step, evenly spaced and ending on `after`."""
    for frame in range(1, FRAMES_PER_STEP + 1):
        rest = 1 - frame / FRAMES_PER_STEP
        yield jax.tree.map(lambda old, new, rest=rest: new + rest * (old - new), before, after)


def tint(colour: Colour, strength: float, ground: Colour = PAPER) -> Colour:
    return tuple(round(g + strength * (c - g)) for c, g in zip(colour, ground, strict=True))


def direction(angle: Any) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


class Canvas:
    """A square picture of the plane out to `reach` from the origin, with y upwards.

    Lengths are in world units. Multiply by `pixel` for one that should not change with the zoom.
    """

    def __init__(self, size: int, reach: float, ground: Colour = PAPER) -> None:
        self.reach, self.pixel = reach, 2 * reach / size
        self._scale = SUPERSAMPLING / self.pixel
        self._image = Image.new("RGB", (size * SUPERSAMPLING,) * 2, ground)
        self._pen = ImageDraw.Draw(self._image)

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self._pen.circle(self._place(centre), radius * self._scale, colour)

    def ring(self, centre: Point, radius: float, width: float, colour: Colour) -> None:
        thickness = max(round(width * self._scale), 1)
        self._pen.circle(self._place(centre), radius * self._scale, None, colour, thickness)

    def polygon(self, corners: Any, colour: Colour) -> None:
        self._pen.polygon([self._place(corner) for corner in corners], colour)

    def square(self, half_side: float, colour: Colour) -> None:
        self.polygon(half_side * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), colour)

    def tail(self, centre: Point, radius: float, tip: Point, colour: Colour) -> None:
        """The point that turns a disc into a drop."""
        x, y = np.subtract(tip, centre)
        if (distance := np.hypot(x, y)) > radius:
            tangents = np.arctan2(y, x) + np.arccos(radius / distance) * np.array([-1, 1])
            self.polygon([tip, *(centre + radius * direction(tangents))], colour)

    def dotted(self, start: Point, end: Point, colour: Colour) -> None:
        """A line whose dots keep their distance from `start` as `end` moves."""
        span = np.subtract(end, start)
        distance = np.hypot(*span)
        for along in np.arange(0, distance, 9 * self.pixel):
            self.disc(start + span * along / distance, 1.7 * self.pixel, colour)

    def grid(self, colour: Colour = GRID) -> None:
        """Dots that stay put in the world, so that the eye can follow a zoom."""
        spacing = 0.25 * 2 ** max(np.ceil(np.log2(self.reach / 3)), 0)
        count = self.reach // spacing
        ticks = spacing * np.arange(-count, count + 1)
        for x in ticks:
            for y in ticks:
                self.disc((x, y), 1.2 * self.pixel, colour)

    def text(
        self, centre: Point, words: str, size: float, colour: Colour, bold: bool = False
    ) -> None:
        mask = _lettering(words, max(round(size * self._scale), 1), bold)
        x, y = self._place(centre)
        self._image.paste(colour, (round(x - mask.width / 2), round(y - mask.height / 2)), mask)

    def picture(self, pixels: np.ndarray, half_side: float) -> None:
        """An RGB picture, stretched over a square at the centre."""
        side = round(2 * half_side * self._scale)
        corner = (self._image.width - side) // 2
        stretched = Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC)
        self._image.paste(stretched, (corner, corner))

    def caption(self, words: str) -> None:
        """A line of small print on a strip along the bottom."""
        edge, top = self.reach, 28 * self.pixel - self.reach
        self.polygon([(-edge, top), (edge, top), (edge, -edge), (-edge, -edge)], tint(GRID, 0.3))
        self.text((0, top - 14 * self.pixel), words, 13 * self.pixel, tint(INK, 0.75))

    def finish(self) -> np.ndarray:
        return np.asarray(self._image.reduce(SUPERSAMPLING))

    def _place(self, point: Point) -> tuple[float, float]:
        x, y = map(float, point)
        return (self.reach + x) * self._scale, (self.reach - y) * self._scale


@lru_cache(maxsize=256)
def _lettering(words: str, size: int, bold: bool) -> Image.Image:
    """The words' shape, cropped so that its middle is theirs."""
    style: dict[str, Any] = {
        "font": ImageFont.load_default(size),
        "stroke_width": size / 30 if bold else 0,
    }
    mask = Image.new("L", (size * (len(words) + 2), 3 * size))
    ImageDraw.Draw(mask).text((size, size), words, 255, **style)
    return mask.crop(mask.getbbox())
