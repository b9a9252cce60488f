"""Changing messages between speaker and listener, to find out what they do."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Int

from coterie.spec.channel import SILENCE

Said = Int[np.ndarray, "copies length"]
Intervention = Callable[[int, int, Said], Said]
"""From the time, a source's index and what it said, to what is sent instead."""


def unchanged(time: int, source: int, said: Said) -> Said:
    return said


INTERVENTIONS: dict[str, Intervention] = {
    "normal": unchanged,
    "mute": lambda time, source, said: np.full_like(said, SILENCE),
    # Episodes are independent, so the neighbouring copy's is as good as a random one.
    "shuffle": lambda time, source, said: np.roll(said, 1, axis=0),
}


def other_symbols(said: Said, symbols: int) -> Said:
    """Each symbol becomes another, a different one in each copy."""
    shifts = 1 + np.arange(len(said))[:, None] % max(symbols - 1, 1)
    return np.where(said == SILENCE, SILENCE, (said + shifts) % symbols)


def swap_message(when: int, who: int, symbols: int) -> Intervention:
    """One source's message at one time becomes another."""
    return lambda time, source, said: (
        other_symbols(said, symbols) if (time, source) == (when, who) else said
    )


def relabel(translations: Sequence[Int[np.ndarray, "length symbols"]]) -> Intervention:
    """Each source's symbols become those that its table gives for their position."""

    def translate(time: int, source: int, said: Said) -> Said:
        translated = translations[source][np.arange(said.shape[1]), said]
        return np.where(said == SILENCE, SILENCE, translated)

    return translate
