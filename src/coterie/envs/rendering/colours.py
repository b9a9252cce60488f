"""The colours of the JAX worlds, as red, green and blue from 0 to 255."""

import colorsys

Colour = tuple[int, ...]

WHITE, BACKGROUND, GRID = (255, 255, 255), (250, 249, 246), (208, 207, 203)
GREY, DARK, GOLD = (128, 132, 143), (38, 44, 60), (255, 208, 84)
LANDMARK_COLOURS = {
    "red": (232, 72, 72),
    "green": (38, 170, 96),
    "blue": (52, 120, 232),
    "orange": (244, 146, 36),
    "violet": (142, 92, 222),
    "teal": (22, 172, 184),
    "pink": (238, 108, 176),
    "brown": (150, 104, 70),
}
RED, GREEN, BLUE, *_ = LANDMARK_COLOURS.values()


def tint(colour: Colour, strength: float) -> Colour:
    """The colour, faded towards the background as `strength` falls from 1 to 0."""
    return tuple(round(b + strength * (c - b)) for c, b in zip(colour, BACKGROUND, strict=True))


def landmark_colour(index: int) -> Colour:
    if index < len(LANDMARK_COLOURS):
        return list(LANDMARK_COLOURS.values())[index]
    hue = index * 0.618 % 1  # steps of the golden ratio keep any number of hues apart
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.6, 0.8))
