"""A short fixed game, to tell whether two processes run the same environment.

They may not: a worker imports modules afresh, without whatever a notebook has changed in them.
"""

import hashlib
from contextlib import closing

import numpy as np

from coterie.envs.adapters.pettingzoo.arrays import Parcel, arrays_in
from coterie.envs.adapters.pettingzoo.batch import Batch
from coterie.envs.adapters.pettingzoo.blueprint import Blueprint
from coterie.envs.adapters.pettingzoo.play import random_actions

STEPS = 3


def rehearse(blueprint: Blueprint) -> bytes:
    """A digest of what a new copy shows and pays in its first steps."""
    out, rng, digest = blueprint.blank_step(1), np.random.default_rng(0), hashlib.sha256()
    shown = Parcel(arrays_in((out.next_view, out.reward)))
    with closing(Batch(blueprint, range(1), out, STEPS + 1)) as batch:
        batch.reset(0)
        for _ in range(STEPS):
            batch.step(random_actions(blueprint.spec, out.view, rng))
            digest.update(shown.pack())
    return digest.digest()
