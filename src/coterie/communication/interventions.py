"""Changing messages between speaker and listener, to find out what they do."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from coterie.spec import Actions, EnvSpec

Messages = Float[np.ndarray, "copies symbols"]  # one-hot
Intervention = Callable[[int, int, Messages], Messages]
"""From the time, a speaker's index and what it said, to what is sent instead."""

INTERVENTIONS: dict[str, Intervention | None] = {
    "normal": None,
    "mute": lambda time, speaker, said: np.zeros_like(said),
    # Episodes are independent, so the neighbouring copy's is as good as a random one.
    "shuffle": lambda time, speaker, said: np.roll(said, 1, axis=0),
}


def intervene(spec: EnvSpec, actions: Actions, time: int, intervention: Intervention) -> Actions:
    actions = tuple(np.array(group) for group in actions)
    for index, speaker in enumerate(spec.speakers):
        group, row, branch = spec.locate_message(speaker)
        said = actions[group][:, row, branch.columns]
        said[:] = intervention(time, index, said)
    return actions


def swap_symbol(when: int, who: int) -> Intervention:
    """One speaker's message at one time becomes another symbol, a different one in each copy."""

    def swap(time: int, speaker: int, said: Messages) -> Messages:
        if (time, speaker) != (when, who):
            return said
        shifts = 1 + np.arange(len(said)) % max(said.shape[1] - 1, 1)
        return np.stack([np.roll(row, shift) for row, shift in zip(said, shifts, strict=True)])

    return swap


def relabel(permutations: Sequence[Float[np.ndarray, "symbols symbols"]]) -> Intervention:
    """Each speaker's symbols pass through its permutation matrix."""
    return lambda time, speaker, said: said @ permutations[speaker]
