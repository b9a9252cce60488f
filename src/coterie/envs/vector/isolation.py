"""Keeping users' environments apart from each other, and from the process that hosts them."""

import io
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


@contextmanager
def running_user_code() -> Iterator[None]:
    """Run users' code with its prints sent to stderr, and put the global generators back after."""
    python, numpy = random.getstate(), get_bit_generator()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        random.setstate(python)
        set_bit_generator(numpy)


class IsolatedRandomState:
    """One copy's own state for the global `random` and `np.random`.

    Enter it, inside `running_user_code`, around each call of the copy. Even an environment that
    uses the global generators then behaves the same whichever copies share its process.
    """

    def __init__(self, *entropy: int) -> None:
        self._seeds = np.random.default_rng(entropy)
        self._numpy = np.random.MT19937(self.next_seed())
        python = random.Random(self.next_seed())
        self._python, self._next_sample = python.getstate(), python.random()

    def next_seed(self) -> int:
        return int(self._seeds.integers(2**31))

    def __enter__(self) -> None:
        set_bit_generator(self._numpy)
        random.setstate(self._python)

    def __exit__(self, *_: object) -> None:
        # Saving Python's state is slow, and one sample shows whether the copy has changed it.
        if random.random() != self._next_sample:
            self._python, self._next_sample = random.getstate(), random.random()


@contextmanager
def keeping_streams() -> Iterator[None]:
    """Importing JaxMARL points stdout and stderr at `sys.__stdout__` and so on, and then prints."""
    original = {name: vars(sys)[name] for name in ("stdout", "stderr", "__stdout__", "__stderr__")}
    vars(sys).update(__stdout__=io.StringIO(), __stderr__=sys.stderr)
    try:
        yield
    finally:
        vars(sys).update(original)


def hide_banners() -> None:
    """Keep pygame from printing on stdout as it is imported."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "hide")


@contextmanager
def without_mujoco_warnings() -> Iterator[None]:
    """MuJoCo would repeat for every copy the warnings of the first, and log them to a file."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is None:
        yield
        return
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)
