"""Keeping users' environments apart from each other, and from the process that hosts them."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


@contextmanager
def hosting() -> Iterator[None]:
    """Run users' code with its prints sent to stderr, and put the global generators back after."""
    python, numpy = random.getstate(), get_bit_generator()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        random.setstate(python)
        set_bit_generator(numpy)


class Luck:
    """One copy's source of randomness. Enter it, inside `hosting`, around each call of the copy.

    It stands in for the global `random` and `np.random`, so that even an environment that draws
    from those behaves the same whichever copies share its process.
    """

    def __init__(self, *entropy: int) -> None:
        self._seeds = np.random.default_rng(entropy)
        self._numpy = np.random.MT19937(self.seed())
        python = random.Random(self.seed())
        self._python, self._next_draw = python.getstate(), python.random()

    def seed(self) -> int:
        return int(self._seeds.integers(2**31))

    def __enter__(self) -> None:
        set_bit_generator(self._numpy)
        random.setstate(self._python)

    def __exit__(self, *_: object) -> None:
        # Saving Python's state is slow, and one draw shows whether the copy has moved it.
        if random.random() != self._next_draw:
            self._python, self._next_draw = random.getstate(), random.random()
