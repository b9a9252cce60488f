"""The channel's messages beside a video's frames: the step, who says what, and a key."""

import functools
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from coterie._internal.console import symbol_name
from coterie.communication.sources import spell
from coterie.envs.rendering.colours import BACKGROUND, DARK, GREY, WHITE, landmark_colour, tint
from coterie.evaluation.evaluator import PlayedStep
from coterie.evaluation.speech import Speech
from coterie.spec import EnvSpec
from coterie.spec.channel import SILENCE

WIDTH, ROW, MARGIN, NAME_WIDTH, CHIP = 440, 22, 12, 96, 26  # in pixels
MOST_SENDERS, MOST_SYMBOLS = 20, 8  # that there is room for
KEY = "Key: the symbols sent, then what they usually mean. Faded: lost or changed."


class Captions:
    def __init__(self, spec: EnvSpec, speeches: Sequence[Speech]) -> None:
        """`speeches`, from other episodes, tell what each message means."""
        self.spec, self.first = spec, len(spec.speakers)  # the environment draws its own
        self.meanings = {
            s.source.agent: s.message_meanings() for s in speeches if not s.source.speaker
        }
        assert spec.channel
        self.senders = np.flatnonzero(spec.channel.sends).tolist()

    def beside(self, frame: Image.Image, played: PlayedStep) -> Image.Image:
        rows = min(len(self.senders), MOST_SENDERS)
        height = max(frame.height, (rows + 3) * ROW + MARGIN)
        picture = Image.new("RGB", (frame.width + WIDTH, height), BACKGROUND)
        picture.paste(frame, (0, (height - frame.height) // 2))
        draw, left = ImageDraw.Draw(picture), frame.width + MARGIN
        draw.text((left, MARGIN), f"Step {played.time + 1}", DARK, _font(15))
        draw.text((left, height - ROW), KEY, GREY, _font(11))
        said = zip(self.senders, played.said[self.first :], strict=True)
        present = [(agent, message[0]) for agent, message in said if played.scored[0, agent]]
        for row, (agent, message) in enumerate(present[:rows]):
            self._draw_row(draw, (left, (row + 2) * ROW), agent, message, played.heard[0, agent])
        return picture

    def _draw_row(
        self,
        draw: ImageDraw.ImageDraw,
        start: tuple[int, int],
        agent: int,
        said: np.ndarray,
        heard: np.ndarray,
    ) -> None:
        x, y = start
        draw.text((x, y), self.spec.agents[agent][:14], DARK, _font(12), "lm")
        x += NAME_WIDTH
        for symbol, arrived in zip(said[:MOST_SYMBOLS].tolist(), heard, strict=False):
            if symbol != SILENCE:
                colour = tint(landmark_colour(symbol), 1 if symbol == arrived else 0.3)
                draw.rounded_rectangle((x, y - 9, x + CHIP - 3, y + 9), 4, colour)
                draw.text((x + CHIP / 2 - 1, y), symbol_name(symbol), WHITE, _font(12), "mm")
                x += CHIP
        entry = self.meanings.get(agent, {}).get(spell(said))
        meaning = "silent" if said[0] == SILENCE else entry["meaning"] if entry else ""
        draw.text((x + 4, y), meaning.replace("…", "..."), GREY, _font(11), "lm")


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
