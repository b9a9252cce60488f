"""From play to an animation."""

import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from coterie.evaluation.evaluator import Evaluator
from coterie.evaluation.players import NewPlayer
from coterie.runs.files import write_output

MAX_FPS = 50  # browsers slow down any GIF that asks for more
MAX_SIDE = 720


def record_frames(
    evaluator: Evaluator, player: NewPlayer, seed: int, count: int
) -> Iterator[np.ndarray]:
    """About `count` frames: a short episode is played to its end, and a long one is cut."""
    total = in_episode = 0
    for played in evaluator.play(player, seed):
        for frame in evaluator.env.frames():
            total, in_episode = total + 1, in_episode + 1
            yield frame
        if played.step.done[0]:
            in_episode = 0
        if total >= count and (in_episode == 0 or in_episode >= count or total >= 1.5 * count):
            return


def save_gif(frames: Iterable[np.ndarray], fps: float, path: Path) -> None:
    stride = math.ceil(fps / MAX_FPS)
    images = [_thumbnail(frame) for index, frame in enumerate(frames) if index % stride == 0]
    # One palette for all, taken from a few frames, keeps still areas still and the file small.
    samples = [np.asarray(image) for image in images[:: math.ceil(len(images) / 12)]]
    strip = Image.fromarray(np.concatenate([sample.reshape(-1, 1, 3) for sample in samples]))
    palette = strip.quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (p.quantize(palette=palette, dither=Image.Dither.NONE) for p in images)
    data = io.BytesIO()
    milliseconds = 10 * round(100 * stride / fps)
    first.save(data, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    write_output(path, data.getvalue())


def _thumbnail(frame: np.ndarray) -> Image.Image:
    image = Image.fromarray(np.asarray(frame, np.uint8)).convert("RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    return image
