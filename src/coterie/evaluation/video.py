"""From play to an animation."""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from coterie.evaluation.captions import Captions
from coterie.evaluation.evaluator import Evaluator, PlayedStep
from coterie.evaluation.players import NewPlayer
from coterie.runs.files import write_output

MAX_FPS = 50  # browsers slow down any GIF that asks for more
MAX_SIDE = 720


def record_frames(
    evaluator: Evaluator, player: NewPlayer, seed: int, count: int, captions: Captions | None
) -> Iterator[Callable[[], Image.Image]]:
    """About `count` frames, each drawn when called. A short episode is played to its end."""

    def picture(frame: np.ndarray, played: PlayedStep) -> Image.Image:
        image = Image.fromarray(np.asarray(frame, np.uint8)).convert("RGB")
        image.thumbnail((MAX_SIDE, MAX_SIDE))
        return captions.beside(image, played) if captions else image

    total = in_episode = 0
    for played in evaluator.play(player, seed):
        for frame in evaluator.env.frames():
            total, in_episode = total + 1, in_episode + 1
            yield partial(picture, frame, played)
        if played.step.done[0]:
            in_episode = 0
        if total >= count and (in_episode == 0 or in_episode >= count or total >= 1.5 * count):
            return


def save_gif(frames: Iterable[Callable[[], Image.Image]], fps: float, path: Path) -> None:
    stride = math.ceil(fps / MAX_FPS)
    images = [draw() for draw in islice(frames, 0, None, stride)]
    # One palette for all, taken from a few frames, keeps still areas still and the file small.
    samples = [np.asarray(image) for image in images[:: math.ceil(len(images) / 12)]]
    strip = Image.fromarray(np.concatenate([sample.reshape(-1, 1, 3) for sample in samples]))
    palette = strip.quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (p.quantize(palette=palette, dither=Image.Dither.NONE) for p in images)
    data = io.BytesIO()
    milliseconds = 10 * round(100 * stride / fps)
    first.save(data, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    write_output(path, data.getvalue())
