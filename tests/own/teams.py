"""Saved teams with random weights: acting and exporting need no training."""

import jax
import numpy as np

from coterie.learners.kinds import build_learner
from coterie.learners.settings import KINDS
from coterie.runs.policy import SavedPolicy
from coterie.spec import EnvSpec


def save_team(folder, *groups, kind="actor-critic", **settings):
    spec, rng = EnvSpec(groups), np.random.default_rng(0)
    usual = {"hidden": [8, 8], "last_layer_init": 1.0, "normalise_observations": True}
    settings = KINDS[kind].parse(usual | settings)

    def unlike_the_others(leaf):
        """Statistics start alike for all agents, which would hide a mix-up."""
        return np.float32(
            leaf * rng.uniform(0.5, 1.5, leaf.shape) + rng.uniform(0, 0.02, leaf.shape)
        )

    team = jax.device_get(build_learner(spec, settings).blank_team())
    path = folder / "policy.safetensors"
    SavedPolicy(jax.tree.map(unlike_the_others, team), spec, settings).save(path)
    return path
