"""Finding how many copies a simulator allows: some allow one to a process, or to a licence."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from operator import itemgetter

import numpy as np

from coterie.envs.base import CopyLimits, VectorEnv, random_play
from coterie.envs.vector.arrays import ArrayPacker, map_arrays
from coterie.spec import EnvSpec

MAX_PROCESSES = 4  # not the number of cores, on which no result may depend
COMPARED_STEPS = 16

Opener = Callable[[int, int], VectorEnv]  # takes the numbers of copies and of workers


def find_limits(open_copies: Opener, spec: EnvSpec, wanted: int) -> CopyLimits:
    """For training on `wanted` copies, with as many again for evaluation."""
    if wanted == 1:  # which may be all that it can bear, so no second one is tried
        return CopyLimits(1, None, True)
    here, alone = _in_one_process(open_copies, spec, 2 * wanted)
    if here >= wanted:
        return CopyLimits(wanted, None, here < 2 * wanted)
    for processes in range(min(MAX_PROCESSES, -(-wanted // here)), 1, -1):
        copies = min(wanted, processes * here)
        with suppress(Exception), open_copies(copies, processes - 1) as together:
            if alone in (None, _first_copy(together, spec)):
                return CopyLimits(copies, here, True)
    return CopyLimits(here, None, True)


def _in_one_process(open_copies: Opener, spec: EnvSpec, most: int) -> tuple[int, bytes | None]:
    """How many can run side by side, and how the first plays alone, if it is repeatable."""
    with ExitStack() as stack:
        first = stack.enter_context(open_copies(1, 0))
        try:
            alone = play if (play := _first_copy(first, spec)) == _first_copy(first, spec) else None
        except Exception:  # no matter of limits, and training will report it
            return most, None
        for count in range(1, most):
            try:
                (other := stack.enter_context(open_copies(1, 0))).reset(count)
                if count == 1 and alone not in (None, _first_copy(first, spec, beside=other)):
                    return 1, alone
            except Exception:
                return count, alone
    return most, alone


def _first_copy(env: VectorEnv, spec: EnvSpec, beside: VectorEnv | None = None) -> bytes:
    """What it sees and earns in a few steps, while any other copies play too."""
    view, others, trace = env.reset(0), beside and random_play(beside, spec, seed=1), b""
    for step in range(COMPARED_STEPS):
        if others:
            next(others)
        by_copy = [
            spec.random_actions(
                map_arrays(itemgetter([copy]), view), np.random.default_rng([step, copy])
            )
            for copy in range(len(view.alive))
        ]
        result = env.step(tuple(map(np.concatenate, zip(*by_copy, strict=True))))
        view = result.view
        trace += ArrayPacker(map_arrays(itemgetter([0]), (view, result.reward))).pack()
    return trace
