"""Saved teams with random weights: acting and exporting need no training."""

import jax
import numpy as np

from coterie.learners.registry import learner_class
from coterie.nets.policy import JointPolicy
from coterie.runs.saved_policy import SavedPolicy, architecture_of
from coterie.spec import EnvSpec


def save_team(folder, *groups, **settings):
    random_team(*groups, **settings).save(path := folder / "policy.safetensors")
    return path


def random_team(*groups, kind="actor-critic", **settings):
    spec, rng = EnvSpec(groups), np.random.default_rng(0)
    usual = {"hidden": [8, 8], "last_layer_init": 1.0, "normalise_observations": True}
    built = learner_class(kind, settings)
    learner = built(spec, built.Settings.parse(usual | settings))

    def unlike_the_others(leaf):
        """Statistics start alike for all agents, which would hide a mix-up."""
        return np.float32(
            leaf * rng.uniform(0.5, 1.5, leaf.shape) + rng.uniform(0, 0.02, leaf.shape)
        )

    policy = JointPolicy(learner.policy_networks(rng), learner.observation_normalisers())
    policy = jax.tree.map(unlike_the_others, jax.device_get(policy))
    return SavedPolicy(policy, spec, architecture_of(learner, policy))
