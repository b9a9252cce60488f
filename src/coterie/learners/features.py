"""Running feature extractors over a training batch."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from coterie.learners.replay import Batch
from coterie.nets.actor import Actor
from coterie.nets.critics.base import CriticInputs, CriticNetwork
from coterie.nets.distributions import Action, ActionDistribution
from coterie.nets.encoders.extractor import FeatureExtractor, Features
from coterie.nets.policy import PolicyNetwork
from coterie.spec import View


class BatchFeatures(NamedTuple):
    """Each group's features. The compiler drops whichever of the two goes unused."""

    now: list[Features]  # of `batch.view`
    next: list[Features]  # of `batch.next_view`


def policy_features(networks: Sequence[PolicyNetwork], batch: Batch) -> BatchFeatures:
    """Any memory starts from what the agents remembered when they acted."""
    return _extract([network.extractor for network in networks], batch)


def critic_inputs(
    critic: CriticNetwork, batch: Batch, actions: Sequence[Action], *, at_next: bool = False
) -> CriticInputs:
    """For `batch.view`, or for `batch.next_view`. Any memory starts from zeros."""
    features = _extract(critic.extractors, batch._replace(memory=None))
    if at_next:
        return CriticInputs.of(batch.next_view, features.next, actions)
    return CriticInputs.of(batch.view, features.now, actions)


def distributions(
    actors: Sequence[Actor], features: Sequence[Features], view: View
) -> list[ActionDistribution]:
    groups = zip(actors, features, view.observations, strict=True)
    return [actor(x, observation.mask) for actor, x, observation in groups]


def _extract(extractors: Sequence[FeatureExtractor], batch: Batch) -> BatchFeatures:
    features, keep = BatchFeatures([], []), batch.view.alive & ~batch.done
    for g, extractor in enumerate(extractors):
        observation, memory = batch.view.observations[g], batch.memory[g] if batch.memory else None
        own_keep, keep = jnp.split(keep, [len(observation.vector)])
        now, memory = extractor.unroll(observation, memory, own_keep)
        features.now.append(now)
        features.next.append(extractor.step(batch.next_view.observations[g], memory)[0])
    return features
